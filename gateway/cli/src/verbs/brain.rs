//! `superagent brain`.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use superagent_server::Code;

use crate::args::{Brain, BrainAction};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Report, items, plain, table, time};

/// The owner's calls on one Brain.
struct Visit<'a> {
    client: &'a Client,
    connection: Option<String>,
    session: Option<String>,
}

pub async fn run(client: &Client, Brain { connection, session, action }: Brain) -> Result<Report> {
    let known = client.record("owner_list_connections", json!({ "all": true })).await?["connections"].take();
    let visit = Visit { client, connection: connection.map(|word| id_of(&word, &known)).transpose()?, session };
    let files = |listed: &Value, key: &str, empty: &str| {
        table(["SESSION", "PATH", "BYTES", "CHANGED", "TAGS", "SUMMARY"], &listed[key], empty, |file| {
            let [session, path, bytes, tags, summary] =
                cells(file, ["sessionId", "filePath", "totalBytes", "tags", "summary"]);
            [session, path, bytes, time(&file["updatedAt"]), tags, summary]
        })
    };
    Ok(match action.unwrap_or(if visit.connection.is_some() { BrainAction::Storage } else { BrainAction::List }) {
        BrainAction::List => list(client, &known).await?,
        BrainAction::Storage => Report::of(visit.call("brain", json!({ "action": "storage" })).await?, storage),
        BrainAction::Sessions => {
            Report::of(visit.all("sessions", "sessionId", json!({ "action": "list" })).await?, |listed| {
                table(["ID", "CURRENT", "FILES", "BYTES", "TASKS", "TITLE"], &listed["sessions"], "", |session| {
                    cells(session, ["id", "current", "files", "bytes", "tasks", "title"])
                })
            })
        }
        BrainAction::Files { folder } => {
            let listed = visit.all("files", "filePath", json!({ "action": "files", "filePath": folder })).await?;
            Report::of(listed, |listed| files(listed, "files", "The session has no such files."))
        }
        BrainAction::Search { words } => {
            let found = visit
                .all("matches", "filePath", json!({ "action": "artifact.search", "query": words.join(" ") }))
                .await?;
            Report::of(found, |found| files(found, "matches", "No file has all of those words."))
        }
        BrainAction::Tasks { id: None } => {
            Report::of(visit.all("tasks", "taskId", json!({ "action": "task.list" })).await?, |listed| {
                let row = |task: &Value| cells(task, ["id", "status", "owner", "title"]);
                table(["ID", "STATUS", "OWNER", "TITLE"], &listed["tasks"], "There are no tasks.", row)
            })
        }
        BrainAction::Tasks { id } => {
            Report::of(visit.call("brain", json!({ "action": "task.get", "taskId": id })).await?, task)
        }
        BrainAction::Read { path, output } => visit.read(&path, output.as_deref()).await?,
        BrainAction::Publish { path, destination, project } => visit.publish(&path, &destination, project).await?,
        BrainAction::Clean { confirm: None, days, all } => visit.preview_cleanup(days, all).await?,
        BrainAction::Clean { confirm, .. } => {
            let deleted = visit.call("brain", json!({ "action": "cleanup.confirm", "challenge": confirm })).await?;
            Report::of(deleted, |deleted| format!("Deleted {}.", amount(deleted)))
        }
    })
}

/// A name means the live connection that has it, or else the revoked one. Anything else is taken for an id.
fn id_of(word: &str, known: &Value) -> Result<String> {
    let with =
        |key: &'static str| items(known).iter().filter(move |it| plain(&it[key]).eq_ignore_ascii_case(word.trim()));
    let live = with("name").filter(|it| it.get("revokedAt").is_none());
    let meant: [Vec<_>; 3] = [with("id").collect(), live.collect(), with("name").collect()];
    let ids: Vec<_> =
        meant.iter().find(|found| !found.is_empty()).into_iter().flatten().map(|it| plain(&it["id"])).collect();
    match &ids[..] {
        [] => Ok(word.to_owned()),
        [only] => Ok(only.clone()),
        _ => Err(Failure::usage(format!("Several connections have that name. Use an id: {}.", ids.join(", ")))),
    }
}

fn cells<const N: usize>(row: &Value, keys: [&str; N]) -> [String; N] {
    keys.map(|key| plain(&row[key]))
}

async fn list(client: &Client, known: &Value) -> Result<Report> {
    let row = |brain: &Value| {
        let connection = items(known).iter().find(|it| it["id"] == brain["connection"]).unwrap_or(&Value::Null);
        let revoked = connection.get("revokedAt").is_some();
        json!({ "id": brain["connection"], "name": connection["name"], "revoked": revoked, "diskBytes": brain["diskBytes"] })
    };
    let brains: Value =
        items(&client.record("brain", json!({ "action": "storage" })).await?["brains"]).iter().map(row).collect();
    Ok(Report::of(json!({ "brains": brains }), |listed| {
        table(["ID", "NAME", "REVOKED", "BYTES"], &listed["brains"], "", |it| {
            cells(it, ["id", "name", "revoked", "diskBytes"])
        })
    }))
}

fn storage(figures: &Value) -> String {
    let areas = figures["areas"].as_object().into_iter().flatten();
    let areas: Value = areas.map(|(name, area)| json!([name, area["count"], area["bytes"]])).collect();
    let [used, quota, disk] = cells(figures, ["usedBytes", "quotaBytes", "diskBytes"]);
    let areas = table(["WHAT", "COUNT", "BYTES"], &areas, "", |area| [0, 1, 2].map(|column| plain(&area[column])));
    format!("{areas}\n{used} of {quota} bytes are used, and take {disk} on disk.")
}

fn task(task: &Value) -> String {
    let ([title, status], checkpoint) = (cells(task, ["title", "status"]), &task["checkpoint"]);
    let facts = [
        ("Owner", &task["owner"]),
        ("Job", &task["launch"]["jobId"]),
        ("So far", &checkpoint["note"]),
        ("Next", &checkpoint["nextStep"]),
    ];
    let facts: String =
        facts.iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| format!("{name}: {}\n", plain(it))).collect();
    let history = table(["WHEN", "AGENT", "EVENT", "NOTE"], &task["history"], "", |event| {
        let [agent, what, note] = cells(event, ["agentId", "event", "note"]);
        [time(&event["at"]), agent, what, note]
    });
    format!("{title} ({status})\n{facts}\n{history}")
}

fn amount(cleanup: &Value) -> String {
    let [files, bytes, tasks] = cells(cleanup, ["fileCount", "bytes", "taskCount"]);
    format!("files: {files} ({bytes} bytes), tasks: {tasks}, sessions: {}", items(&cleanup["sessions"]).len())
}

impl Visit<'_> {
    async fn call(&self, tool: &str, mut arguments: Value) -> Result<Value> {
        (arguments["connection"], arguments["sessionId"]) = (json!(self.connection), json!(self.session));
        self.client.record(tool, arguments).await
    }

    async fn pages(&self, mut arguments: Value) -> Result<Vec<Value>> {
        let mut pages = Vec::new();
        loop {
            let page = self.call("brain", arguments.clone()).await?;
            arguments["offset"] = page["nextOffset"].clone();
            pages.push(page);
            if arguments["offset"].is_null() {
                return Ok(pages);
            }
        }
    }

    /// The whole list `name`, each row with its `key` as `id`.
    async fn all(&self, name: &str, key: &str, arguments: Value) -> Result<Value> {
        let mut rows: Vec<_> =
            self.pages(arguments).await?.iter().flat_map(|page| items(&page[name])).cloned().collect();
        rows.iter_mut().for_each(|row| row["id"] = row[key].clone());
        Ok(json!({ name: rows }))
    }

    async fn read(&self, path: &str, output: Option<&Path>) -> Result<Report> {
        let pages = self.pages(json!({ "action": "artifact.read", "filePath": path })).await?;
        let first = pages.first().unwrap_or(&Value::Null);
        if pages.iter().any(|page| page["sha256"] != first["sha256"]) {
            return Err(Failure::new(Code::FileChanged, "The file changed while it was read. Try again."));
        }
        let encoded: String = pages.iter().map(|page| plain(&page["base64"])).collect();
        let bytes = data_encoding::BASE64
            .decode(encoded.as_bytes())
            .map_err(|error| Failure::new("protocol_error", error.to_string()))?;
        let mut fields = json!({ "filePath": first["filePath"], "totalBytes": bytes.len(), "sha256": first["sha256"] });
        if let Some(output) = output {
            let saved = std::fs::File::create_new(output).and_then(|mut file| file.write_all(&bytes));
            saved.map_err(|error| {
                Failure::new(Code::IoError, format!("{} was not saved: {error}.", output.display()))
            })?;
            return Ok(Report::new(fields, format!("Saved {} bytes as {}.", bytes.len(), output.display())));
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| Failure::usage("The file is not text. Save it with --output FILE."))?;
        fields["content"] = json!(text);
        Ok(Report::new(fields, text.replace("\r\n", "\n")))
    }

    async fn publish(&self, path: &str, destination: &str, project: Option<String>) -> Result<Report> {
        let mut arguments =
            json!({ "action": "prepare", "filePath": path, "destinationPath": destination, "projectId": project });
        arguments["challenge"] = self.call("brain_publish", arguments.clone()).await?["challenge"].take();
        arguments["action"] = json!("confirm");
        Ok(Report::of(self.call("brain_publish", arguments).await?, |published| {
            format!("Created {destination} in {}. `superagent undo` takes it back.", plain(&published["projectId"]))
        }))
    }

    async fn preview_cleanup(&self, days: Option<u16>, all: bool) -> Result<Report> {
        let preview =
            self.call("brain", json!({ "action": "cleanup.prepare", "days": days, "everything": all })).await?;
        Ok(Report::of(preview, |preview| {
            let files = table(["SESSION", "PATH", "BYTES"], &preview["files"], "", |it| {
                cells(it, ["sessionId", "filePath", "totalBytes"])
            });
            let tasks = table(["TASK", "STATUS", "TITLE"], &preview["tasks"], "", |it| {
                cells(it, ["taskId", "status", "title"])
            });
            let whose = self.connection.as_ref().map(|id| format!(" --connection {id}")).unwrap_or_default();
            let command = format!("superagent brain clean{whose} --confirm {}", plain(&preview["challenge"]));
            let advice = format!("This would delete {}.\nTo do it, within 60 seconds: {command}", amount(preview));
            [files, tasks, advice].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
        }))
    }
}
