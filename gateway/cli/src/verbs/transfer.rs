//! `push` and `pull`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::args::{Pull, Push, TransferTerms};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Format, Report, items, plain};

const BAR_WIDTH: u64 = 30;
/// Each look is a call, and so a row of the audit log. They get rarer as a transfer goes on.
const FIRST_WAIT_MS: u64 = 250;
const LONGEST_WAIT_MS: u64 = 2000;
const WAIT_WITHOUT_BAR_MS: u64 = 30_000;

pub async fn push(client: &Client, Push { local, remote, terms }: Push, format: Format) -> Result<Report> {
    let remote = remote.unwrap_or_else(|| last_name(&local));
    let (path, project) = local_end(client, &local).await?;
    let ends = json!({
        "from": path, "fromLocal": project.is_none(), "fromProjectId": project,
        "to": remote, "toProjectId": terms.project,
    });
    run(client, ends, terms, format).await
}

pub async fn pull(client: &Client, Pull { remote, local, terms }: Pull, format: Format) -> Result<Report> {
    let local = local.unwrap_or_else(|| Path::new(".").join(last_name(Path::new(&remote))));
    let (path, project) = local_end(client, &local).await?;
    let ends = json!({
        "from": remote, "fromProjectId": terms.project,
        "to": path, "toLocal": project.is_none(), "toProjectId": project,
    });
    run(client, ends, terms, format).await
}

/// The comma-separated list that tools take. It is not split inside braces, so a glob's own comma goes into some.
pub(super) fn glob_list<'g>(globs: impl Iterator<Item = &'g str>) -> String {
    let whole = |glob: &str| {
        let (mut kept, mut depth) = (String::new(), 0_i32);
        for c in glob.chars() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if c == ',' && depth == 0 {
                kept = kept.strip_suffix('\\').unwrap_or(&kept).to_owned() + r"{\,}";
            } else {
                kept.push(c);
            }
        }
        kept
    };
    globs.map(whole).collect::<Vec<_>>().join(",")
}

fn last_name(path: &Path) -> String {
    path.file_name().map_or_else(|| ".".to_owned(), |name| name.to_string_lossy().into_owned())
}

/// `typed` with its folders resolved, and the project that it is in: there, a pull can be undone.
async fn local_end(client: &Client, typed: &Path) -> Result<(String, Option<String>)> {
    let typed = super::absolute(typed)?;
    let (path, names_folder) = (Path::new(&typed), typed.ends_with('/'));
    let resolve = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    let kept_as_it_is = usize::from(!names_folder && path.file_name().is_some());
    let path = path.ancestors().skip(kept_as_it_is).find_map(resolve).unwrap_or_else(|| path.to_owned());

    let listed = client.record("list_projects", json!({})).await?;
    let around = items(&listed["projects"]).iter().filter(|project| project["enabled"] != false);
    let around = around.filter_map(|project| Some((PathBuf::from(project["root"].as_str()?), plain(&project["id"]))));
    let project = around.filter(|(root, _)| path.starts_with(root)).max().map(|(_, id)| id);
    Ok((super::absolute(&path)? + if names_folder { "/" } else { "" }, project))
}

async fn run(client: &Client, mut arguments: Value, terms: TransferTerms, format: Format) -> Result<Report> {
    let shows_bar = format == Format::Text && std::io::stderr().is_terminal();
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut wait_ms = FIRST_WAIT_MS;
    (arguments["delete"], arguments["dryRun"]) = (terms.delete.into(), terms.dry_run.into());
    (arguments["exclude"], arguments["waitMs"]) =
        (glob_list(terms.exclude.iter().map(String::as_str)).into(), wait_ms.into());
    let mut state = call(client, arguments).await;
    while let Some(running) = state.as_ref().ok().filter(|it| it["state"] == "running") {
        if shows_bar {
            let _ = write!(std::io::stderr(), "\r{}\x1b[K", bar(running));
        }
        wait_ms = if shows_bar { (wait_ms + wait_ms / 8).min(LONGEST_WAIT_MS) } else { WAIT_WITHOUT_BAR_MS };
        let id = running["transferId"].clone();
        // A server would go on without us.
        let cancel = call(client, json!({ "transferId": id, "cancel": true }));
        state = tokio::select! {
            state = call(client, json!({ "transferId": id, "waitMs": wait_ms })) => state,
            _ = interrupt.recv() => cancel.await,
            _ = terminate.recv() => cancel.await,
            _ = hang_up.recv() => cancel.await,
        };
    }
    if shows_bar {
        let _ = write!(std::io::stderr(), "\r\x1b[K");
    }
    Ok(Report::of(state?, describe))
}

async fn call(client: &Client, arguments: Value) -> Result<Value> {
    let result = client.call("superagent_transfer", arguments).await.map_err(|failure| {
        let known = failure.detail.get("result").map(|result| result["_meta"]["superagent"]["transfer"].clone());
        Failure::new(failure.code, failure.message).with("transfer", known.unwrap_or_default())
    })?;
    Ok(result.structured_content.unwrap_or_default())
}

fn number(record: &Value, key: &str) -> u64 {
    record[key].as_u64().unwrap_or_default()
}

fn size(bytes: u64) -> String {
    let unit = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")].into_iter().find(|(scale, _)| bytes as f64 >= *scale);
    unit.map_or_else(|| format!("{bytes} B"), |(scale, name)| format!("{:.1} {name}", bytes as f64 / scale))
}

pub(super) fn bar(running: &Value) -> String {
    let [sent, total] = ["bytes", "totalBytes"].map(|key| number(running, key));
    let Some(percent) = sent.min(total).saturating_mul(100).checked_div(total) else {
        return "Comparing…".to_owned();
    };
    let (filled, width) = ("#".repeat((percent * BAR_WIDTH / 100) as usize), BAR_WIDTH as usize);
    format!("[{filled:-<width$}] {percent:>3}%  {} of {}", size(sent), size(total))
}

fn describe(done: &Value) -> String {
    let [created, changed, deleted, unchanged, skipped] =
        ["created", "changed", "deleted", "unchanged", "skippedCount"].map(|key| number(done, key));
    let mut lines: Vec<_> = items(&done["changes"]).iter().map(plain).collect();
    let more = (created + changed + deleted).saturating_sub(lines.len() as u64);
    lines.extend((more > 0).then(|| format!("And {more} more.")));
    lines.extend(
        items(&done["skipped"])
            .iter()
            .map(|skip| format!("Skipped: {} ({})", skip["path"].as_str().unwrap_or("a path"), plain(&skip["reason"]))),
    );
    lines.extend(items(&done["beyondUndo"]).iter().map(|path| format!("Beyond undo: {}", plain(path))));
    lines.push(format!(
        "{created} created, {changed} changed, {deleted} deleted, {unchanged} unchanged, {skipped} skipped; {}.",
        size(number(done, "totalBytes"))
    ));
    lines.push(plain(&done["note"]));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_shows_the_share_that_is_sent() {
        let bar = |sent: u64, total: u64| bar(&json!({ "bytes": sent, "totalBytes": total }));
        assert_eq!(bar(2_500_000, 5_000_000), "[###############---------------]  50%  2.5 MB of 5.0 MB");
        assert_eq!(bar(0, 0), "Comparing…");
    }
}
