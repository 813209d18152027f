//! The browser that the owner started, with a debug port.

use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::{Home, eventually, http};

pub struct OwnersChrome {
    process: Child,
    pub port: u16,
    profile: tempfile::TempDir,
}

impl OwnersChrome {
    pub fn start(home: &Home, port: u16, url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = home.program("chromium");
        command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
        command.args(["--disable-background-networking", "--disable-component-update"]);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.args((profile.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        command
            .arg(format!("--remote-debugging-port={port}"))
            .arg(format!("--user-data-dir={}", profile.path().display()));
        let process = command.arg(url).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap();
        let mut chrome = Self { process, port, profile };
        // Chrome writes the file only for a port that it chose.
        if port == 0 {
            let announced = chrome.profile.path().join("DevToolsActivePort");
            chrome.port = eventually(|| std::fs::read_to_string(&announced).ok()?.split_once('\n')?.0.parse().ok());
        }
        eventually(|| TcpStream::connect(("127.0.0.1", chrome.port)).ok());
        chrome
    }

    pub fn pages(&self) -> Vec<Value> {
        let listed = http().get(format!("http://127.0.0.1:{}/json/list", self.port)).send().unwrap();
        listed.json::<Vec<Value>>().unwrap().into_iter().filter(|target| target["type"] == "page").collect()
    }

    /// In a new tab, as the owner would.
    pub fn open(&self, url: &str) {
        http().put(format!("http://127.0.0.1:{}/json/new?{url}", self.port)).send().unwrap();
    }

    /// How many are connected to the debug port.
    pub fn debuggers(&self) -> usize {
        let (sockets, own) = (std::fs::read_to_string("/proc/net/tcp").unwrap(), format!("0100007F:{:04X}", self.port));
        let is_established = |row: &&str| matches!(row.split_whitespace().collect::<Vec<_>>()[..], [_, local, _, "01", ..] if local == own);
        sockets.lines().filter(is_established).count()
    }
}

impl Drop for OwnersChrome {
    fn drop(&mut self) {
        let _ = Command::new("sh").args(["-c", &format!("kill -s KILL -- -{}", self.process.id())]).status();
        let _ = self.process.wait();
    }
}
