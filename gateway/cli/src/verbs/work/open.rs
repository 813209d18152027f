//! `open`. Only the clone runs here, where Git can prompt and take its time: no client has touched it yet.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::SystemTime;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use superagent_server::Code;
use tokio::process::Command;
use url::Url;

use super::utf8;
use crate::args::OpenRepository;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Report, plain};
use crate::verbs::absolute;

const CREDENTIALS_FROM_ENVIRONMENT: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$SUPERAGENT_GIT_USER" "$SUPERAGENT_GIT_PASSWORD"; }; f"#;
/// A fetch goes on between calls, for 30 minutes at most.
const FETCH_CALLS: usize = 45;

pub async fn run(
    client: &Client,
    OpenRepository { url, revision, branch, project, dir }: OpenRepository,
) -> Result<Report> {
    let (from, folder) = (utf8(&std::env::current_dir()?)?, dir.as_deref().map(absolute).transpose()?);
    let asked = json!({ "url": url, "from": from, "projectId": project, "folder": folder });
    let checkout = client.record("owner_find_checkout", asked).await?;
    let [found, id, folder, clean_url, remote] =
        ["found", "projectId", "folder", "url", "remote"].map(|key| plain(&checkout[key]));
    let clones = found == "nothing";
    if clones {
        clone(&url, &clean_url, &folder).await?;
    }
    if found != "project" {
        client.record("register_project", json!({ "name": id, "projectId": id, "root": folder })).await?;
    }
    let stays = |failure: Failure| {
        if found == "project" {
            return failure;
        }
        let message = format!("{}\nThe clone in {folder} stays, registered as the project {id}.", failure.message);
        Failure { message, ..failure }.with("projectId", json!(id)).with("root", json!(folder))
    };
    if !clones {
        fetch(client, &id, &remote).await.map_err(stays)?;
    }
    let branch = branch.unwrap_or_else(|| {
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        format!("superagent/{}", now.replace(['-', ':', 'Z'], "").replace(['T', '.'], "-"))
    });
    // The remote's branch comes first: a local one of that name may be stale.
    let on_remote = format!("refs/remotes/{remote}/{}", revision.as_deref().unwrap_or("HEAD"));
    let switch = |start: Option<&str>| {
        git(client, json!({ "projectId": id, "action": "switch", "op": "create", "branch": branch, "ref": start }))
    };
    let switched = match switch(Some(&on_remote)).await {
        Err(failure) if failure.code == Code::NotFound.to_string() => switch(revision.as_deref()).await,
        switched => switched,
    };
    switched.map_err(stays)?;
    let did = if clones { "Cloned into" } else { "Reused" };
    let text = format!("{did} {folder}.\nIt is the project {id}, on the new branch {branch}.");
    Ok(Report::new(
        json!({ "projectId": id, "root": folder, "url": clean_url, "branch": branch, "cloned": clones }),
        text,
    ))
}

async fn git(client: &Client, arguments: Value) -> Result<()> {
    let result = client.call("superagent_git_action", arguments).await;
    result.map(drop).map_err(|failure| Failure::new(failure.code, failure.message))
}

async fn fetch(client: &Client, project: &str, remote: &str) -> Result<()> {
    let once = || git(client, json!({ "projectId": project, "action": "fetch", "remote": remote }));
    for _ in 1..FETCH_CALLS {
        match once().await {
            Err(failure) if failure.code == Code::Timeout.to_string() => {}
            ended => return ended,
        }
    }
    once().await
}

/// Git gets the URL without its credentials, so that they reach no command line, configuration or helper's store.
async fn clone(typed_url: &str, url: &str, folder: &str) -> Result<()> {
    let mut git = Command::new("git");
    let typed = Url::parse(typed_url).ok().filter(|typed| matches!(typed.scheme(), "http" | "https"));
    let keeps_user = |typed: &Url| Url::parse(url).is_ok_and(|kept| kept.username() == typed.username());
    if let Some(typed) = typed.filter(|typed| typed.password().is_some() || !keeps_user(typed)) {
        // For this host alone, wherever it may redirect.
        let helper = format!("credential.{}.helper", typed.origin().ascii_serialization());
        git.args(["-c", "credential.helper=", "-c", &format!("{helper}={CREDENTIALS_FROM_ENVIRONMENT}")]);
        git.env("SUPERAGENT_GIT_USER", &*percent_decode_str(typed.username()).decode_utf8_lossy());
        let password = percent_decode_str(typed.password().unwrap_or_default());
        git.env("SUPERAGENT_GIT_PASSWORD", &*password.decode_utf8_lossy());
    }
    git.args(["clone", "--origin=origin", "--no-hardlinks", "--no-recurse-submodules"]);
    git.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.stderr(Stdio::inherit());
    if !std::io::stderr().is_terminal() {
        git.arg("--quiet").env("GIT_TERMINAL_PROMPT", "0").stderr(Stdio::piped());
    }
    let started = git.args(["--", url, folder]).spawn().map_err(|error| {
        Failure::new(Code::ProviderUnavailable, format!("Git can't be started: {error}. Install it."))
    })?;
    let ended = started.wait_with_output().await?;
    if ended.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&ended.stderr);
    Err(Failure::new(Code::CommandFailed, format!("{url} could not be cloned.\n{said}").trim_end()))
}
