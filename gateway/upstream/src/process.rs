//! A server's process, which ends with all that it started, however the gateway ends.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

use crate::link::fresh_id;
use crate::pace::Pace;
use crate::transport::Transport;

const INHERITED: [&str; 10] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE"];
/// Marks the descendants, so that one that leaves the process group can be found where there is a `/proc`.
const MARK: &str = "SUPERAGENT_UPSTREAM_RUN";
/// Leads the group. Its input closes however the gateway ends.
const WATCHER: &str = r#"trap '' TERM; read -r _; kill -s TERM 0; sleep 1
for file in $(grep -lsF -e "$1" /proc/[0-9]*/environ); do file=${file#/proc/}; kill -s KILL "${file%/*}"; done
kill -s KILL 0"#;
/// To end by itself, once its input is closed.
const GRACE: Duration = Duration::from_millis(500);
const KILL_TIME: Duration = Duration::from_secs(3);
/// A full log replaces the one before it.
const LOG_BYTES: u64 = 1 << 20;
const TAIL_BYTES: usize = 2048;

pub struct Process {
    pub child: Child,
    watcher: Child,
}

impl Process {
    pub fn start(
        program: &str,
        args: &[String],
        env: &BTreeMap<String, String>,
        cwd: Option<&Path>,
    ) -> io::Result<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let mark = format!("{}-{}-{now}", std::process::id(), fresh_id());
        let mut watcher = Command::new("/bin/sh");
        watcher.args(["-c", WATCHER, "sh", &format!("{MARK}={mark}")]).env_clear().current_dir("/");
        watcher.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let watcher =
            watcher.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        let group = watcher.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;

        let mut command = Command::new(program);
        command.args(args).env_clear().envs(std::env::vars_os().filter(|(name, _)| is_inherited(name)));
        // Never the folder that the gateway happens to run in, which may be a project that clients write to.
        command.envs(env).env(MARK, mark).current_dir(cwd.unwrap_or(Path::new("/")));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(Self { child: command.process_group(group).spawn()?, watcher })
    }

    /// Returns when the server itself has ended. What it left behind has a second more.
    pub async fn end(mut self) {
        let _ = timeout(GRACE, self.child.wait()).await;
        drop(self.watcher.stdin.take());
        if timeout(KILL_TIME, self.child.wait()).await.is_err() {
            let _ = self.child.start_kill();
        }
        tokio::spawn(async move { self.watcher.wait().await });
    }
}

fn is_inherited(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| INHERITED.contains(&name) || name.starts_with("LC_"))
}

/// Reads to the end even if the log can't be written, since a full pipe would stop the server.
pub async fn keep_log(mut stderr: ChildStderr, path: PathBuf, transport: &Transport, tail: &Mutex<Vec<u8>>) {
    let (mut buffer, mut pace) = (vec![0; 32 << 10], Pace::default());
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        {
            let mut tail = tail.lock();
            tail.extend_from_slice(&buffer[..count]);
            let surplus = tail.len().saturating_sub(TAIL_BYTES);
            tail.drain(..surplus);
        }
        let (path, bytes) = (path.clone(), transport.redact(&String::from_utf8_lossy(&buffer[..count])).into_bytes());
        let _ = tokio::task::spawn_blocking(move || append(&path, &bytes)).await;
        pace.spend(count).await;
    }
}

/// Opens the file each time, since several processes may share it.
fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match path.metadata() {
        Ok(found) if found.len() + bytes.len() as u64 > LOG_BYTES => {
            std::fs::rename(path, path.with_extension("log.1"))?
        }
        Ok(_) => {}
        Err(_) => std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?,
    }
    io::Write::write_all(&mut std::fs::File::options().create(true).append(true).mode(0o600).open(path)?, bytes)
}
