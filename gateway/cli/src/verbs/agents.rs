//! `superagent agents`, and the process that keeps a terminal session.

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;

use serde_json::{Value, json};
use superagent_server::{Code, Options};

use crate::args::Agents;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Report, items, plain, table, time};

pub async fn run(action: Agents) -> Result<Report> {
    match action {
        Agents::List => super::as_owner(list).await,
        Agents::Attach { name } => attach(&name).await,
        Agents::Stop { name } => super::as_owner(async |client| stop(client, &name).await).await,
        Agents::Profiles => super::as_owner(profiles).await,
    }
}

async fn list(client: &Client) -> Result<Report> {
    let sessions = client.record("cli_bridge", json!({ "action": "session.list" })).await?;
    let jobs = client.record("cli_bridge", json!({ "action": "delegate.jobs" })).await?;
    let with_id = |row: &Value| {
        let mut row = row.clone();
        row["id"] = row.get("jobId").unwrap_or(&row["sessionId"]).clone();
        row
    };
    let agents: Value = items(&sessions["sessions"]).iter().chain(items(&jobs["jobs"])).map(with_id).collect();
    Ok(Report::of(json!({ "agents": agents }), |listed| {
        let heading = ["ID", "NAME", "WHO", "PROJECT", "PROGRAM", "STATUS", "STARTED"];
        table(heading, &listed["agents"], "There are no terminal sessions or jobs.", |row| {
            let [id, name, who, project, program, status] =
                ["id", "name", "connection", "projectId", "cliAlias", "status"].map(|key| plain(&row[key]));
            [id, name, who, project, program, status, time(&row["startedAt"])]
        })
    }))
}

async fn stop(client: &Client, name: &str) -> Result<Report> {
    let arguments = match name.starts_with("clj_") {
        true => json!({ "action": "delegate.cancel", "jobId": name }),
        false => json!({ "action": "session.kill", "sessionId": name }),
    };
    Ok(Report::of(client.record("cli_bridge", arguments).await?, |run| format!("{name} is {}.", plain(&run["status"]))))
}

async fn profiles(client: &Client) -> Result<Report> {
    Ok(Report::of(client.record("cli_bridge", json!({ "action": "profile.list" })).await?, |listed| {
        let row = |it: &Value| [plain(&it["name"]), if it["installed"] == true { "yes" } else { "no" }.to_owned()];
        table(["NAME", "INSTALLED"], &listed["profiles"], "", row)
            + "\nTo allow one: superagent mcp grant CONNECTION delegate:NAME"
    }))
}

async fn attach(name: &str) -> Result<Report> {
    let client = Client::owner().await?;
    let session = client.record("cli_bridge", json!({ "action": "session.get", "sessionId": name })).await;
    client.close().await;
    let session = session?;
    if session["status"] != "running" {
        return Err(Failure::new(
            Code::NotFound,
            format!("{name} is {}, and has no terminal.", plain(&session["status"])),
        ));
    }
    if !std::io::stdin().is_terminal() {
        return Err(Failure::usage("Attaching needs a terminal."));
    }
    let folder = superagent_server::StateDir::from_environment()?
        .path()
        .join("delegate/runs")
        .join(plain(&session["sessionId"]));
    let mut tmux = std::process::Command::new("tmux");
    Err(tmux.args(["-S", "./tmux", "attach-session"]).current_dir(folder).env_remove("TMUX").exec().into())
}

pub async fn keep(id: &str, allow_dangerous: bool) -> Result<Report> {
    let gateway = super::serve::open(Options { allow_dangerous, ..Options::default() }).await?;
    let kept = gateway.keep_terminal(id).await;
    gateway.close().await;
    kept.map(|()| Report::default()).map_err(|error| Failure::new(error.code, error.message))
}
