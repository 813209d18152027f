//! The systemd user unit.

use std::path::{Path, PathBuf};

use super::{Definition, MARK, tell};
use crate::failure::{Failure, Result};

const UNIT: &str = "superagent.service";
pub const LOG: &str = "`journalctl --user -u superagent`";

pub fn path(home: &Path) -> PathBuf {
    let settings = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    settings.unwrap_or_else(|| home.join(".config")).join("systemd/user").join(UNIT)
}

/// For a setting that takes the rest of its line.
fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

/// For a setting that is split into words.
fn word(text: &str) -> String {
    format!("\"{}\"", literal(text).replace('\\', "\\\\").replace('"', "\\\""))
}

pub(super) fn unit(Definition { binary, arguments, port, folder, state, environment }: &Definition) -> Result<String> {
    if binary.contains(['"', '\'', '\\']) {
        let why = format!("systemd runs no program with a quote or backslash in its path. Move {binary}.");
        return Err(Failure::usage(why));
    }
    // The colon keeps a dollar sign from naming a variable.
    let program = word(&format!(":{binary}"));
    let arguments = arguments.iter().map(|argument| word(argument)).collect::<Vec<_>>().join(" ");
    let environment: String =
        environment.iter().map(|(name, value)| format!("Environment={}\n", word(&format!("{name}={value}")))).collect();
    // The slash keeps a space or backslash from ending the line.
    let folder = literal(folder.trim_end_matches('/')) + "/";
    let unglobbed = ['\\', '*', '?', '['].iter().fold(literal(state), |text, c| text.replace(*c, &format!("\\{c}")));
    Ok(format!(
        "# {MARK}
[Unit]
Description=Superagent MCP gateway
Documentation=man:superagent(1)

[Service]
ExecStart={program} {arguments}
ExecReload={program} core restart --force --port={port}
WorkingDirectory={folder}
{environment}EnvironmentFile=-{unglobbed}/service.env
Restart=on-failure
RestartSec=2
TimeoutSec=150
TimeoutStopSec=60
# The server ends its own commands. Terminal sessions and tunnels are meant to outlive it.
KillMode=process

[Install]
WantedBy=default.target
"
    ))
}

pub async fn reload() -> Result<()> {
    tell("systemctl", &["--user", "daemon-reload"]).await
}

pub async fn start() -> Result<()> {
    reload().await?;
    tell("systemctl", &["--user", "enable", UNIT]).await?;
    tell("systemctl", &["--user", "restart", UNIT]).await
}

pub async fn stop() -> Result<()> {
    tell("systemctl", &["--user", "disable", "--now", UNIT]).await
}

pub async fn is_active() -> bool {
    tell("systemctl", &["--user", "is-active", UNIT]).await.is_ok()
}
