//! `console`, `pause` and `resume`.

use std::io::{IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::json;
use superagent_server::{ConsolePort, ConsoleServer, StateDir};

use crate::args::{self, DEFAULT_CONSOLE_PORT};
use crate::client::Client;
use crate::failure::Result;
use crate::report::{Format, Report, plain};

/// With no server running, this process serves the console until it is interrupted.
pub async fn console(only_print: bool, format: Format) -> Result<Report> {
    let show = |link: &str, more: &str| {
        if !only_print && format == Format::Text && std::io::stdout().is_terminal() {
            open_in_browser(link).unwrap_or_else(|error| tracing::debug!("no browser was opened: {}", error.message));
        }
        Report::new(
            json!({ "consoleUrl": link }),
            format!("{link}\n\nThe link signs you in once, within 10 minutes. {more}"),
        )
    };
    if let Some((_, client)) = Client::servers().await?.into_iter().next() {
        let issued = client.record("owner_console_link", json!({})).await;
        client.close().await;
        return Ok(show(&plain(&issued?["consoleUrl"]), ""));
    }
    let gateway = super::serve::open(args::options_from_environment()?).await?;
    let console = ConsoleServer::bind(Arc::clone(&gateway), ConsolePort::IfFree(DEFAULT_CONSOLE_PORT)).await?;
    format.print(&show(&console.link()?, "No server is running, so the console lasts until you press Ctrl-C."));
    console.run().await;
    gateway.close().await;
    Ok(Report::default())
}

/// By way of a private file, since other users can see a program's arguments.
fn open_in_browser(link: &str) -> Result<()> {
    let is_mac = cfg!(target_os = "macos");
    if !is_mac && ["DISPLAY", "WAYLAND_DISPLAY"].iter().all(|name| std::env::var_os(name).is_none()) {
        return Ok(());
    }
    let path = StateDir::from_environment()?.path().join("console.html");
    let mut file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
    write!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={link}">"#)?;
    let mut opener = Command::new(if is_mac { "open" } else { "xdg-open" });
    Ok(opener.arg(path).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)?)
}

pub async fn pause(client: &Client, paused: bool) -> Result<Report> {
    let text = match paused {
        true => {
            "Paused. Remote connections are refused, and their processes are stopped. `superagent resume` ends that."
        }
        false => "Remote connections are served again.",
    };
    Ok(Report::new(client.record("owner_pause", json!({ "paused": paused })).await?, text))
}
