//! `service install` and `service uninstall`.

mod definition;
mod launchd;
mod systemd;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use superagent_server::{AuthMode, Code, StateDir};

use self::definition::Definition;
use super::restart;
use crate::args::{Install, Managed, Manager};
use crate::failure::{Failure, Result};
use crate::report::{Report, plain};

/// In each file that we write, so that we never replace or remove another.
const MARK: &str = "Written by `superagent service install`, which replaces it.";
/// More than a manager gives a server to stop.
const MANAGER_TIME: Duration = Duration::from_secs(90);
const START_TIME: Duration = Duration::from_secs(30);

impl Managed {
    fn manager(&self) -> Manager {
        self.manager.unwrap_or(if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd })
    }

    /// The file's path, and whether it is there.
    fn file(&self) -> Result<(PathBuf, bool)> {
        let home = std::env::home_dir().ok_or_else(|| Failure::usage("There is no home folder. Set HOME."))?;
        let path = match self.manager() {
            Manager::Systemd => systemd::path(&home),
            Manager::Launchd => launchd::path(&home),
        };
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok((path, false)),
            Ok(text) if !String::from_utf8_lossy(&text).contains(MARK) => Err(Failure::new(
                Code::AlreadyExists,
                format!("{} was not written by this command, and was left alone. Move it away.", path.display()),
            )),
            read => read.map(|_| (path, true)).map_err(Into::into),
        }
    }
}

pub async fn install(Install { serve, managed, dry_run }: Install) -> Result<Report> {
    let (state, manager) = (StateDir::from_environment()?, managed.manager());
    let definition = Definition::of(&serve, &state).await?;
    let text = match manager {
        Manager::Systemd => systemd::unit(&definition)?,
        Manager::Launchd => launchd::agent(&definition),
    };
    let (path, was_installed) = managed.file()?;
    let mut fields = json!({ "path": path.to_string_lossy(), "started": false });
    if dry_run {
        fields["content"] = text.as_str().into();
        return Ok(Report::new(fields, text));
    }
    let before = restart::status_of(serve.port).await.unwrap_or_default();
    let would_clash = !managed.file_only && !before.is_null();
    if would_clash && !(was_installed && is_active(manager).await) {
        let why = format!("A server already runs on port {0}. Run `superagent stop --port {0}` first.", serve.port);
        return Err(Failure::new("port_in_use", why));
    }
    state.folder("logs")?;
    write(&path, &text)?;
    if managed.file_only {
        return Ok(Report::new(fields, format!("Wrote {}.", path.display())));
    }
    let log = match manager {
        Manager::Systemd => systemd::start().await.map(|()| systemd::LOG.to_owned())?,
        Manager::Launchd => launchd::start(&path).await.map(|()| launchd::log(&definition))?,
    };
    let status = until_serving(serve.port, &before, &log).await?;
    let credential = match serve.mcp_auth {
        AuthMode::Oauth => "`superagent mcp code` gives a client's approval code.",
        AuthMode::StaticBearer => "`superagent mcp token create NAME` gives a client's token.",
    };
    let mut text =
        format!("Wrote {}. It serves {}.\n{credential}\nIts log: {log}\n", path.display(), plain(&status["url"]));
    if manager == Manager::Systemd {
        text += "To keep it running while you are logged out, run `loginctl enable-linger`.";
    }
    (fields["started"], fields["url"], fields["pid"]) = (true.into(), status["url"].clone(), status["pid"].clone());
    Ok(Report::new(fields, text))
}

pub async fn uninstall(managed: Managed) -> Result<Report> {
    let (path, was_installed) = managed.file()?;
    let fields = json!({ "path": path.to_string_lossy(), "removed": was_installed });
    if !was_installed {
        return Ok(Report::new(fields, "No service is installed."));
    }
    let manager = (!managed.file_only).then(|| managed.manager());
    match manager {
        Some(Manager::Systemd) => systemd::stop().await?,
        Some(Manager::Launchd) => launchd::stop().await?,
        None => {}
    }
    std::fs::remove_file(&path)?;
    if manager == Some(Manager::Systemd) {
        systemd::reload().await?;
    }
    Ok(Report::new(fields, format!("Removed {}. The state folder and terminal sessions stay.", path.display())))
}

async fn is_active(manager: Manager) -> bool {
    match manager {
        Manager::Systemd => systemd::is_active().await,
        Manager::Launchd => launchd::is_loaded().await,
    }
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}

async fn until_serving(port: u16, before: &Value, log: &str) -> Result<Value> {
    let follow = async {
        loop {
            match restart::status_of(port).await {
                Ok(status) if status["startedAt"] != before["startedAt"] => return status,
                _ => tokio::time::sleep(restart::POLL).await,
            }
        }
    };
    let late = format!("The service is installed, but did not answer within {} s. See {log}", START_TIME.as_secs());
    tokio::time::timeout(START_TIME, follow).await.map_err(|_| Failure::new("start_failed", late))
}

async fn tell(program: &str, arguments: &[&str]) -> Result<()> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let why = match tokio::time::timeout(MANAGER_TIME, command.output()).await {
        Ok(Ok(output)) if output.status.success() => return Ok(()),
        Ok(Ok(output)) => String::from_utf8_lossy(&output.stderr).trim().trim_end_matches('.').to_owned(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it did not answer".to_owned(),
    };
    let typed = arguments.join(" ");
    Err(Failure::new(
        Code::CommandFailed,
        format!("`{program} {typed}` failed: {why}. Run this in a login session, or pass --file-only."),
    ))
}
