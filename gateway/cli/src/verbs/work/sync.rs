//! `sync`.

use serde_json::json;

use super::Route;
use crate::args::SyncWork;
use crate::client::Client;
use crate::failure::Result;
use crate::report::{Report, items, plain};

pub async fn run(client: &Client, SyncWork { status, force, remote, place }: SyncWork) -> Result<Report> {
    let arguments = Route::of(client, place).await?.with(json!({ "status": status, "force": force, "remote": remote }));
    Ok(Report::of(client.record("owner_sync", arguments).await?, |sync| {
        let there = format!("{} on {}", plain(&sync["ref"]).trim_start_matches("refs/heads/"), plain(&sync["remote"]));
        let mut text = match sync["state"].as_str() {
            _ if sync["pushed"] == true => format!("Pushed {} to {there}.\n", plain(&sync["commit"])),
            Some("synced") => format!("{there} is up to date.\n"),
            Some("changed") => format!("The work has changed since it was pushed to {there}.\n"),
            Some("foreign") => format!("{there} holds work from another checkout.\n"),
            _ => format!("There is no {there} yet.\n"),
        };
        for (heading, key) in [
            ("Uncommitted:\n", "files"),
            ("Not in the snapshot (secret, blocked, filtered, or inside another repository):\n", "leftOut"),
        ] {
            text.extend(items(&sync[key]).first().map(|_| heading));
            text.extend(items(&sync[key]).iter().map(|path| format!("  {}\n", plain(path))));
        }
        text
    }))
}
