//! The launchd agent.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{Definition, MANAGER_TIME, MARK, restart, tell};
use crate::failure::Result;

const LABEL: &str = "superagent";

pub fn path(home: &Path) -> PathBuf {
    home.join(format!("Library/LaunchAgents/{LABEL}.plist"))
}

pub(super) fn log(definition: &Definition) -> String {
    format!("{}/logs/service.log", definition.state)
}

fn string(text: &str) -> String {
    format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

pub(super) fn agent(definition: &Definition) -> String {
    let Definition { binary, arguments, folder, environment, .. } = definition;
    let arguments: String = [binary].into_iter().chain(arguments).map(|it| format!("    {}\n", string(it))).collect();
    let environment: String =
        environment.iter().map(|(name, value)| format!("    <key>{name}</key>{}\n", string(value))).collect();
    let (folder, log) = (string(folder), string(&log(definition)));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!-- {MARK} -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array>
{arguments}  </array>
  <key>WorkingDirectory</key>{folder}
  <key>EnvironmentVariables</key>
  <dict>
{environment}  </dict>
  <key>StandardOutPath</key>{log}
  <key>StandardErrorPath</key>{log}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>60</integer>
  <key>AbandonProcessGroup</key><true/>
</dict>
</plist>
"#
    )
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

pub async fn is_loaded() -> bool {
    tell("launchctl", &["print", &format!("{}/{LABEL}", domain())]).await.is_ok()
}

pub async fn start(path: &Path) -> Result<()> {
    stop().await?;
    tell("launchctl", &["bootstrap", &domain(), &path.to_string_lossy()]).await
}

pub async fn stop() -> Result<()> {
    if !is_loaded().await {
        return Ok(());
    }
    tell("launchctl", &["bootout", &format!("{}/{LABEL}", domain())]).await?;
    // That can return before the agent is gone, and until then it can't be loaded again.
    let give_up = Instant::now() + MANAGER_TIME;
    while Instant::now() < give_up && is_loaded().await {
        tokio::time::sleep(restart::POLL).await;
    }
    Ok(())
}
