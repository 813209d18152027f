//! Debian's HAProxy, with the configuration that the manual gives.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command};

/// Dropping it kills it.
pub struct Haproxy(Child);

impl Haproxy {
    /// It is handed its socket, since the replicas have to know its port before it starts.
    pub fn start(folder: &Path, listener: TcpListener, replicas: [u16; 2]) -> Self {
        let address = listener.local_addr().unwrap();
        let manual = include_str!("../../../docs/replicas.md");
        let mut settings = manual.split_once("```haproxy\n").unwrap().1.split_once("```").unwrap().0.to_owned();
        for (documented, here) in [
            (":443 ssl crt /etc/haproxy/mcp.pem", "fd@0".to_owned()),
            ("mcp.example.com", address.to_string()),
            ("127.0.0.1:9301", format!("127.0.0.1:{}", replicas[0])),
            ("127.0.0.1:9302", format!("127.0.0.1:{}", replicas[1])),
        ] {
            assert!(settings.contains(documented), "{documented}");
            settings = settings.replace(documented, &here);
        }
        let file = folder.join("haproxy.cfg");
        std::fs::write(&file, settings).unwrap();
        let mut command = Command::new("/usr/sbin/haproxy");
        command.env_clear().args(["-db", "-n", "200", "-f"]).arg(file).stdin(OwnedFd::from(listener));
        Self(command.stderr(std::fs::File::create(folder.join("haproxy.log")).unwrap()).spawn().unwrap())
    }
}

impl Drop for Haproxy {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
