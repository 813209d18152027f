//! Commands to one session's tmux server.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use superagent_core::{Code, Result, ToolError};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{COLUMNS, ROWS};
use crate::Keeper;
use crate::runs::Run;

/// From the session's folder, whose whole path may be too long for a socket's.
const SOCKET: &str = "./tmux";
const REPLY_TIME: Duration = Duration::from_secs(10);
/// The program writes to the owner's terminal through tmux, and must not get past it.
const SETTINGS: &str = "\
set -s set-clipboard off
set -s escape-time 0
set -gq allow-passthrough off
set -g history-limit 2000
set -g status-left 'Ctrl-b d detaches'
set -g status-left-length 20
set -g status-right ''
set -g window-status-current-format ''
";

pub struct Tmux<'a>(&'a Path);

impl<'a> Tmux<'a> {
    pub fn of(run: &'a Run) -> Self {
        Self(&run.folder)
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join(SOCKET)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("tmux");
        command.args(["-u", "-f", "tmux.conf", "-S", SOCKET]).args(arguments).current_dir(self.0);
        // The keeper finds the store through the state folder, and tmux has no use for its password.
        command.env_remove("TMUX").env_remove("SUPERAGENT_STORE");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    pub async fn start(&self, keeper: Keeper) -> Result<()> {
        std::fs::write(self.0.join("tmux.conf"), SETTINGS).map_err(ToolError::internal)?;
        // That of an earlier run, whose server may still be on its way out.
        let _ = std::fs::remove_file(self.socket());
        let size = ["-x", &COLUMNS.to_string(), "-y", &ROWS.to_string()].map(String::from);
        let mut command = self.command(&["new-session", "-d"]);
        // Once resized, a window keeps its size whoever attaches.
        command.args(&size).arg("--").args(keeper.argv).args([";", "resize-window"]).args(&size);
        command.envs(keeper.environment);
        run(command, b"").await.map(drop)
    }

    pub async fn is_running(&self) -> bool {
        run(self.command(&["has-session"]), b"").await.is_ok()
    }

    pub async fn screen(&self) -> Result<String> {
        Ok(run(self.command(&["capture-pane", "-p"]), b"").await?.trim_end().to_owned())
    }

    /// `as_paste` marks it as one, for a program that asks for that.
    pub async fn write(&self, bytes: &[u8], as_paste: bool) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let paste = if as_paste { "-drp" } else { "-dr" };
        run(self.command(&["load-buffer", "-b", "input", "-", ";", "paste-buffer", "-b", "input", paste]), bytes)
            .await
            .map(drop)
    }

    /// `keys` are tmux's names.
    pub async fn press(&self, keys: &[String]) -> Result<()> {
        // They would go to the owner's scrolling, if that is on.
        let mut command = self.command(&["copy-mode", "-q", ";", "send-keys", "--"]);
        command.args(keys);
        run(command, b"").await.map(drop)
    }

    pub async fn detach_viewers(&self) {
        let _ = run(self.command(&["detach-client", "-s", "0"]), b"").await;
    }
}

async fn run(mut command: Command, input: &[u8]) -> Result<String> {
    let unavailable = |why: String| Code::ProviderUnavailable.because(why);
    let mut child = command.spawn().map_err(|error| {
        unavailable(format!("tmux could not be run: {error}. Terminal sessions need it: the owner can install tmux."))
    })?;
    let talk = async {
        if let Some(mut stdin) = child.stdin.take() {
            let _ = stdin.write_all(input).await;
        }
        child.wait_with_output().await.map_err(ToolError::internal)
    };
    let late = |_| Code::Timeout.because("The session's terminal did not answer. Try again, or stop it.");
    let output = tokio::time::timeout(REPLY_TIME, talk).await.map_err(late)??;
    if !output.status.success() {
        tracing::debug!("tmux: {}", String::from_utf8_lossy(&output.stderr));
        return Err(unavailable(
            "The session's terminal is gone, or tmux failed. Look at the session's status.".into(),
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
