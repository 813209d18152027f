//! The browser that the owner started, with a debug port.

use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::support::{Home, eventually};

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
}

impl Drop for OwnersChrome {
    fn drop(&mut self) {
        let _ = Command::new("sh").args(["-c", &format!("kill -s KILL -- -{}", self.process.id())]).status();
        let _ = self.process.wait();
    }
}
