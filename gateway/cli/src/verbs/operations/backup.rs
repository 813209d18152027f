//! `backup` and `restore`. They work on the state folder itself, and so also where no gateway can open it.

use std::path::{Path, PathBuf};

use serde_json::json;
use superagent_backup::{FOLDER, State};
use superagent_server::{Code, StateDir, StoreChoice, now};
use superagent_tunnels::Folder;

use super::restart;
use crate::args::Restart;
use crate::failure::{Failure, Result};
use crate::report::{Report, items, plain, time};
use crate::verbs::{absolute, as_owner};

impl From<superagent_backup::Error> for Failure {
    fn from(error: superagent_backup::Error) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

/// Only PostgreSQL's address is kept in a file, so that is the store even if the file can't be read.
fn files_of(state: &StateDir) -> State<'_> {
    State { path: state.path(), holds_store: matches!(state.store_choice(), Ok(StoreChoice::Sqlite)) }
}

pub async fn back_up(file: Option<&Path>, force: bool) -> Result<Report> {
    let (state, now) = (StateDir::from_environment()?, now());
    let name = format!("superagent-{}-{:03}.tar.gz", time(&json!(now)).replace([':', '-'], ""), now % 1000);
    let path = match file.map(absolute).transpose()?.map(PathBuf::from) {
        None => state.folder(FOLDER)?.join(name),
        Some(folder) if folder.is_dir() => folder.join(name),
        Some(path) => path,
    };
    if file.is_some() && !force {
        check_place(&state, &path).await?;
    }
    let manifest = files_of(&state).back_up(&path, now)?;
    let mut notices = vec!["Whoever can read it can act as any of your clients. Keep it private."];
    if !files_of(&state).holds_store {
        notices.push("The control store is in PostgreSQL, and not in this file. Back that up with pg_dump.");
    }
    let text = format!("Saved {} files in {}.\n{}", manifest.files.len(), path.display(), notices.join("\n"));
    let (bytes, files) = (path.metadata()?.len(), manifest.files.keys().collect::<Vec<_>>());
    Ok(Report::new(json!({ "path": path.to_string_lossy(), "bytes": bytes, "files": files, "notices": notices }), text))
}

async fn check_place(state: &StateDir, path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        let why = format!("{} exists. Name another file, or pass --force.", path.display());
        return Err(Failure::new(Code::AlreadyExists, why));
    }
    let Some(folder) = path.parent().and_then(|it| it.canonicalize().ok()).filter(|it| !it.starts_with(state.path()))
    else {
        return Ok(());
    };
    let outside_projects = as_owner(async |client| {
        let listed = client.record("list_projects", json!({})).await?;
        let holds_it = |project: &&serde_json::Value| project["root"].as_str().is_some_and(|it| folder.starts_with(it));
        let Some(project) = items(&listed["projects"]).iter().find(holds_it) else { return Ok(Report::default()) };
        Err(Failure::usage(format!(
            "That is in the project {}, whose clients could read the key in it. Name another place, or pass --force.",
            plain(&project["id"])
        )))
    });
    outside_projects.await.map(drop)
}

pub async fn restore(file: &Path, dry_run: bool) -> Result<Report> {
    let (state, file) = (StateDir::from_environment()?, PathBuf::from(absolute(file)?));
    if !file.is_file() {
        return Err(Failure::new(Code::NotFound, format!("{} is not a file. Name a backup.", file.display())));
    }
    let backup = files_of(&state).unpack(&file).await?;
    let (made_at, changes_key) = (json!(backup.manifest.created_at), backup.changes_key());
    if dry_run {
        let files: Vec<_> = backup.manifest.files.keys().collect();
        let text = format!("The backup of {} is whole, with {} files.", time(&made_at), files.len());
        return Ok(Report::new(json!({ "createdAt": made_at, "files": files, "changesKey": changes_key }), text));
    }
    if changes_key && Folder::all(&state.tunnels()).iter().any(Folder::is_running) {
        let why = "The backup has another key than the running tunnel. Run `superagent mcp tunnel stop` first.";
        return Err(Failure::new("already_running", why));
    }
    if changes_key && state.store_choice().is_ok_and(|store| store != StoreChoice::Sqlite) {
        let why = "The backup has another key than this folder's PostgreSQL store. Restore it into a new state folder.";
        return Err(Failure::usage(why));
    }
    let mut notices = Vec::new();
    if !files_of(&state).holds_store || !backup.has_store() {
        notices.push(
            "The control store was left as it is. Restore one in PostgreSQL from its pg_dump, and name it with --store."
                .to_owned(),
        );
    }
    let ports = restart::ports(&state).await?;
    let done = backup.restore(!ports.is_empty(), now()).await?;
    for port in ports.into_iter().filter(|_| changes_key) {
        notices.push(match restart::restart(Restart { port: Some(port), ..Restart::default() }).await {
            Ok(_) => format!("The server on port {port} was restarted, to take up the key."),
            Err(failure) => format!("The key needs `superagent core restart --port {port}`. {failure}"),
        });
    }
    if !done.revived.is_empty() {
        let ids = done.revived.join(", ");
        notices.push(format!("No longer revoked: {ids}. `superagent mcp connections revoke ID` ends one again."));
    }
    if !done.set_aside.is_empty() {
        notices.push(format!("Set aside: {}. Restart any IDE's Superagent.", done.set_aside.join(", ")));
    }
    notices.extend(done.previous.iter().map(|path| format!("To go back, restore {path}.")));
    let text = format!("Restored {} files, as of {}.\n{}", done.restored.len(), time(&made_at), notices.join("\n"));
    let mut fields = json!(done);
    (fields["createdAt"], fields["notices"]) = (made_at, json!(notices));
    Ok(Report::new(fields, text))
}
