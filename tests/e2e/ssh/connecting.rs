//! Reaching an SSH host: settings, keys, host keys, registering and health.

mod host_keys;
mod keys;
mod registering;
mod settings;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Home, Sshd};

/// A home that knows nothing yet of the host beside it.
struct Site {
    sshd: Sshd,
    home: Home,
}

impl Site {
    fn new() -> Self {
        Self::with(|_| String::new())
    }

    /// `config` gives more lines of sshd_config.
    fn with(config: impl FnOnce(&Home) -> String) -> Self {
        let home = Home::new();
        fs::create_dir(home.path.join(".ssh")).unwrap();
        Self { sshd: start_sshd(&home, "host", &config(&home)), home }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.home.path.join(".ssh").join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        self.home.write(self.file(name), text);
    }

    /// The project's URL, with no key.
    fn url(&self) -> String {
        format!("ssh://127.0.0.1:{}{}", self.sshd.port, self.home.demo.display())
    }

    fn keyed_url(&self) -> String {
        format!("{}?key={}", self.url(), self.sshd.key.display())
    }

    /// The host as known_hosts spells it.
    fn name(&self) -> String {
        format!("[127.0.0.1]:{}", self.sshd.port)
    }

    /// `TYPE BASE64`.
    fn host_key(&self, kind: &str) -> String {
        let scanned = run(&self.home, &format!("ssh-keyscan -t {kind} -p {} 127.0.0.1", self.sshd.port));
        scanned.lines().find(|line| !line.starts_with('#')).unwrap().split_once(' ').unwrap().1.to_owned()
    }

    /// Makes the host known, and its key the user's default one.
    fn acquainted(self) -> Self {
        self.write("known_hosts", format!("{} {}\n", self.name(), self.host_key("ed25519")));
        fs::copy(&self.sshd.key, self.file("id_ed25519")).unwrap();
        self
    }

    /// `ok`, or the message with which adding is refused. The project doesn't stay.
    #[track_caller]
    fn try_add(&self, target: &str, flags: &str) -> String {
        let (code, line) = self.home.json(&format!("mcp project add trial '{target}' {flags}"));
        if code != 0 {
            return line.to_string();
        }
        self.home.ok("mcp project remove trial");
        line.get("warning").map_or("ok".to_owned(), Value::to_string)
    }
}

fn start_sshd(home: &Home, name: &str, config: &str) -> Sshd {
    Sshd::with(home.path.with_file_name(name), config)
}

#[track_caller]
fn run(home: &Home, command: &str) -> String {
    let words = shlex::split(command).unwrap();
    let output = home.program(&words[0]).args(&words[1..]).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Makes `~/.ssh/NAME` and `NAME.pub`.
fn keygen(home: &Home, name: &str, options: &str) -> PathBuf {
    let path = home.path.join(".ssh").join(name);
    run(home, &format!("ssh-keygen -q -C '' -N '' {options} -f '{}'", path.display()));
    path
}

fn public(key: &Path) -> String {
    fs::read_to_string(format!("{}.pub", key.display())).unwrap().trim().to_owned()
}
