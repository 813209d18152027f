//! `core status` and `core restart`.

use std::time::Duration;

use serde_json::{Value, json};
use superagent_server::{Code, StateDir, connect_owner, presence};
use superagent_tunnels::Presence;

use crate::args::Restart;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Report, items, plain, table, time};
use crate::verbs::absolute;

/// The longest drain, the longest shutdown, and a start.
const SWITCH_TIME: Duration = Duration::from_secs(120);
pub(super) const POLL: Duration = Duration::from_millis(50);

pub(super) async fn ports(state: &StateDir) -> Result<Vec<u16>> {
    Ok(connect_owner(state).await?.into_iter().map(|(port, _)| port).collect())
}

async fn choose(state: &StateDir, asked: Option<u16>) -> Result<Option<u16>> {
    let mut ports = ports(state).await?;
    ports.retain(|port| asked.is_none_or(|asked| asked == *port));
    match ports[..] {
        [] | [_] => Ok(ports.pop()),
        _ => Err(Failure::usage(format!("Servers run on the ports {}. Pass --port.", plain(&json!(ports))))),
    }
}

fn none_running() -> Failure {
    Failure::new(Code::NotFound, "No such server is running. `superagent serve` starts one.")
}

async fn ask(port: u16, tool: &str, arguments: Value) -> Result<Value> {
    let (_, client) = Client::servers().await?.into_iter().find(|(its, _)| *its == port).ok_or_else(none_running)?;
    let record = client.record(tool, arguments).await;
    client.close().await;
    record
}

pub(super) async fn status_of(port: u16) -> Result<Value> {
    ask(port, "owner_core_status", json!({})).await
}

fn describe_work(heading: &str, work: &Value) -> String {
    if items(work).is_empty() {
        return String::new();
    }
    let rows = table(["KIND", "ID", "CONNECTION", "WHAT", ""], work, "", |it| {
        let fate = match (it["needsForce"] == true, it["kind"] == "upstream") {
            (true, _) => "",
            (false, true) => "starts again when it is needed",
            (false, false) => "its call is waited for",
        };
        [plain(&it["kind"]), plain(&it["id"]), plain(&it["connection"]), plain(&it["what"]), fate.to_owned()]
    });
    format!("\n{heading}\n{rows}")
}

pub async fn status(port: Option<u16>) -> Result<Report> {
    let Some(port) = choose(&StateDir::from_environment()?, port).await? else {
        return Ok(Report::new(json!({ "running": false }), none_running().message));
    };
    let mut status = status_of(port).await?;
    status["running"] = true.into();
    Ok(Report::of(status, |status| {
        let field = |key| plain(&status[key]);
        let draining = if status["draining"] == true { ", which a restart is waiting for" } else { "" };
        let rows = [
            ("Server", field("url")),
            ("Process", format!("{}, since {}", field("pid"), time(&status["startedAt"]))),
            ("Binary", format!("{} ({})", field("binary"), field("version"))),
            ("Calls", format!("{} running{draining}", field("runningCalls"))),
        ];
        let rows: String = rows.iter().map(|(label, value)| format!("{label:9}{value}\n")).collect();
        rows + &describe_work("A restart would end:", &status["wouldEnd"])
    }))
}

pub async fn restart(options: Restart) -> Result<Report> {
    let state = StateDir::from_environment()?;
    let port = choose(&state, options.port).await?.ok_or_else(none_running)?;
    let before = status_of(port).await?;
    let arguments = json!({
        "binary": options.binary.as_deref().map(absolute).transpose()?,
        "force": options.force,
        "dryRun": options.dry_run,
        "drainMs": options.drain.map(|drain| drain.as_millis() as u64),
    });
    let mut ordered = ask(port, "owner_restart", arguments).await.map_err(|failure| match failure.code.parse() {
        Ok(Code::ServerBusy) => failure.with("wouldEnd", before["wouldEnd"].clone()),
        _ => failure,
    })?;
    if options.dry_run {
        return Ok(Report::of(ordered, |it| {
            let fit = format!("{} ({}) can take over.\n", plain(&it["binary"]), plain(&it["version"]));
            fit + &describe_work("A restart would end:", &it["wouldEnd"])
        }));
    }
    let mut after = successor(&state, port, &before["startedAt"]).await?;
    after["ended"] = ordered["wouldEnd"].take();
    Ok(Report::of(after, |it| {
        let [url, pid, version] = ["url", "pid", "version"].map(|key| plain(&it[key]));
        format!("Restarted {url} (process {pid}, version {version}).\n") + &describe_work("It ended:", &it["ended"])
    }))
}

/// The status of the server that follows the one which started at `started_at`.
async fn successor(state: &StateDir, port: u16, started_at: &Value) -> Result<Value> {
    let follow = async {
        loop {
            match status_of(port).await {
                Ok(status) if status["startedAt"] != *started_at => return Ok(status),
                Err(_) if presence(state, port).await != Presence::Ours => {
                    let why = "The server ended instead of restarting. Its log says why; start it again.";
                    return Err(Failure::new("start_failed", why));
                }
                _ => tokio::time::sleep(POLL).await,
            }
        }
    };
    let late = format!("The server was not back within {} s. Look at its log.", SWITCH_TIME.as_secs());
    tokio::time::timeout(SWITCH_TIME, follow).await.map_err(|_| Failure::new(Code::Timeout, late))?
}
