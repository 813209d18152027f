//! `mcp audit`.

use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};

use crate::args::Audit;
use crate::client::Client;
use crate::failure::Result;
use crate::report::{Format, Report, items, plain, table, time, visible};

const PAGE: usize = 1000;
const POLL: Duration = Duration::from_millis(250);
/// A call that has not ended this long after it started never will.
const LONGEST_CALL_MS: i64 = 50_000;
const HEADING: [&str; 9] = ["ID", "TIME", "WHO", "TOOL", "PROJECT", "DECISION", "REASON", "MS", "SUBJECT"];

pub async fn run(client: &Client, options: Audit, format: Format) -> Result<Report> {
    let Audit { limit, connection, project, tool, grep, denied, before, follow, export, keep_days, keep_entries } =
        options;
    if keep_days.is_some() || keep_entries.is_some() {
        let set = client.record("owner_set_retention", json!({ "days": keep_days, "entries": keep_entries })).await?;
        return Ok(Report::of(set, |set| format!("The audit log keeps {}.", describe_retention(&set["retention"]))));
    }
    let mut filter = json!({ "limit": limit, "connection": connection, "projectId": project, "tool": tool, "text": grep, "denied": denied, "before": before });
    let read = async |filter: &Value| client.record("owner_read_audit", filter.clone()).await;
    if !follow && !export {
        let table = |read: &Value| table(HEADING, &read["audit"], "No calls are on record.", cells);
        return Ok(Report::of(read(&filter).await?, table));
    }

    let as_json = export || format == Format::Json;
    let mut unfinished = Vec::new();
    if export {
        (filter["fromOldest"], filter["limit"]) = (true.into(), PAGE.into());
    }
    loop {
        let page = read(&filter).await?;
        let entries = items(&page["audit"]);
        let is_full = entries.len() == PAGE && filter["fromOldest"] == true;
        let mut due = entries.to_vec();
        for id in std::mem::take(&mut unfinished) {
            let again = read(&json!({ "after": id - 1, "before": id + 1 })).await?;
            let again = items(&again["audit"]).iter().cloned();
            let (running, ended): (Vec<_>, Vec<_>) = again.partition(is_running);
            unfinished.extend(running.iter().filter_map(|entry| entry["id"].as_i64()));
            due.extend(ended.into_iter().filter(|entry| entry["reason"] != "started"));
        }
        unfinished.extend(
            entries.iter().filter(|entry| follow && is_running(entry)).filter_map(|entry| entry["id"].as_i64()),
        );
        due.retain(|entry| !denied || entry["decision"] == "denied");
        let is_read = due.iter().all(|entry| writeln!(std::io::stdout(), "{}", line(entry, as_json)).is_ok());
        if !is_read || !is_full && !follow {
            return Ok(Report::default());
        }
        filter["after"] = entries.last().filter(|_| is_full).map_or(&page["latest"], |entry| &entry["id"]).clone();
        (filter["fromOldest"], filter["limit"]) = (true.into(), PAGE.into());
        if !is_full {
            // A call may be refused after it has started, so from now on all are read.
            filter["denied"] = false.into();
            tokio::time::sleep(POLL).await;
        }
    }
}

pub fn describe_retention(retention: &Value) -> String {
    format!("{} days, and {} entries", retention["days"], retention["entries"])
}

fn is_running(entry: &Value) -> bool {
    entry["reason"] == "started"
        && entry["at"].as_i64().is_some_and(|at| superagent_server::now() - at < LONGEST_CALL_MS)
}

fn line(entry: &Value, as_json: bool) -> String {
    if as_json {
        return entry.to_string();
    }
    let [id, at, who, tool, project, decision, reason, ms, subject] = cells(entry);
    visible(
        format!("{id:6} {at}  {who:12} {tool:20} {project:10} {decision:8} {reason:18} {ms:>7}  {subject}").trim_end(),
    )
    .replace('\n', "\\n")
}

fn cells(entry: &Value) -> [String; 9] {
    [
        plain(&entry["id"]),
        time(&entry["at"]),
        entry["connectionName"].as_str().unwrap_or("unknown").to_owned(),
        plain(&entry["tool"]).trim_start_matches("superagent_").to_owned(),
        plain(&entry["projectId"]),
        plain(&entry["decision"]),
        plain(&entry["reason"]),
        entry["durationMs"].as_f64().map(|ms| format!("{ms:.1}")).unwrap_or_default(),
        plain(&entry["subject"]),
    ]
}
