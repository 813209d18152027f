//! Git outside the sandbox, with the owner's own configuration and credentials. It never prompts.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use superagent_core::{Call, Code, Result, ToolError};
use superagent_host::Finished;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use super::repository::OUTPUT_BYTES;
use super::settings::Settings;

/// Git's other variables would point it at some repository that the gateway was started from.
const INHERITED: [&str; 6] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_SSH", "GIT_SSL_", "GIT_EXEC_PATH"];

/// Stands for a repository that is not on this machine.
pub(super) const NO_REPOSITORY: &str = "/dev/null";

/// Its input closes however the gateway ends. The first signal lets Git remove its lock files.
const WATCHER: &str = "trap '' TERM; read -r _; kill -s TERM 0; sleep 2; kill -s KILL 0";

pub(super) fn git() -> std::process::Command {
    prepared("git")
}

/// `program` is Git, or starts it.
pub(super) fn prepared(program: &str) -> std::process::Command {
    let mut command = std::process::Command::new(program);
    for (name, _) in std::env::vars_os() {
        let starts = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if starts("SUPERAGENT_") || starts("GIT_") && !INHERITED.into_iter().any(starts) {
            command.env_remove(name);
        }
    }
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).envs([
        ("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file"),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_ASKPASS", ""),
        ("SSH_ASKPASS_REQUIRE", "never"),
        ("GCM_INTERACTIVE", "never"),
        ("LC_ALL", "C"),
    ]);
    command
}

/// Ends Git along with the ssh or helper that it started.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

pub(super) async fn finish(call: &Call, command: std::process::Command) -> Result<Finished> {
    let child = start(command, 0)?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let work = collect(child);
    let patience = call.patience();
    let ended = patience.cancelled.run_until_cancelled(tokio::time::timeout_at(patience.deadline.into(), work)).await;
    let finished = ended.ok_or_else(|| Code::Cancelled.because("The call was cancelled."))?.map_err(|_| {
        Code::Timeout.because("Git ran out of time, and was stopped. Fetch to see where things stand.")
    })??;
    group.0 = None;
    Ok(finished)
}

/// Runs Git apart from any call, until `limit` or the gateway's end.
pub(super) async fn finish_within(limit: Duration, command: std::process::Command) -> Result<Finished> {
    let mut watcher = Command::new("/bin/sh");
    watcher.args(["-c", WATCHER]).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    watcher.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut watcher = watcher.process_group(0).spawn().map_err(ToolError::internal)?;
    let group = watcher.id().and_then(|id| id.try_into().ok());
    let child = start(command, group.ok_or_else(|| ToolError::internal("Git's watcher has no id"))?)?;
    let finished = tokio::time::timeout(limit, collect(child)).await.map_err(|_| {
        let limit = humantime::format_duration(limit);
        Code::Timeout.because(format!("Git was stopped after {limit}. The owner can run it in the project."))
    })??;
    // Spares what Git means to leave running, such as its credential cache.
    watcher.kill().await.map_err(ToolError::internal)?;
    Ok(finished)
}

fn start(command: std::process::Command, group: i32) -> Result<Child> {
    Command::from(command).process_group(group).spawn().map_err(|error| {
        Code::ProviderUnavailable.because(format!("Git can't be started: {error}. The owner can install it."))
    })
}

async fn collect(mut child: Child) -> Result<Finished> {
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (stdout, stderr, status) =
        tokio::try_join!(bounded(stdout), bounded(stderr), child.wait()).map_err(ToolError::internal)?;
    Ok(Finished { code: status.code().unwrap_or(-1), cut: stdout.len() >= OUTPUT_BYTES, stdout, stderr })
}

async fn bounded(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(OUTPUT_BYTES as u64).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

/// The owner's global configuration. The repository is named for the sake of their `includeIf` rules.
pub(super) async fn owners_settings(call: &Call, repository: &Path) -> Result<Settings> {
    settings(call, "--global", repository).await
}

/// What Git in `mirror` has to be told, to reach a remote as the owner's own Git would from the project.
pub(super) async fn access_from(call: &Call, repository: &Path, global: &Settings, mirror: &Path) -> Result<Settings> {
    if settings(call, "--global", mirror).await?.for_access().eq(global.for_access()) {
        return Ok(Settings::default());
    }
    Ok(settings(call, "--system", repository).await?.overridden_by(global.clone()).access_afresh())
}

async fn settings(call: &Call, scope: &str, repository: &Path) -> Result<Settings> {
    let mut command = git();
    // `--system` alone would read the file that this variable turns off.
    let is_off = |value: String| !["", "0", "false", "no", "off"].contains(&&*value.to_ascii_lowercase());
    if std::env::var("GIT_CONFIG_NOSYSTEM").is_ok_and(is_off) && scope == "--system" {
        return Ok(Settings::default());
    }
    command.env("GIT_DIR", repository).args(["config", scope, "--includes", "--list", "-z"]);
    Ok(Settings::parse(&finish(call, command).await?.stdout))
}
