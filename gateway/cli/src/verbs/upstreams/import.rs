//! `mcp import`: the servers in an IDE's settings file.

mod entry;
mod settings;

use serde_json::{Value, json};
use superagent_server::Code;

use self::entry::SKIPPED;
use self::settings::{Server, Settings};
use super::add::{add, writable_by_clients};
use super::transport::Transport;
use super::variables::UNRESOLVED;
use super::{names, offers};
use crate::args::Import;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Report, plain, table};

const NAME_BYTES: usize = 32;

pub async fn run(client: &Client, options: &Import) -> Result<Report> {
    let settings = Settings::read(&options.file)?;
    // Named before any is left out, so that --only doesn't change a name.
    let servers: Vec<_> = valid_names(&settings.servers).into_iter().zip(&settings.servers).collect();
    let is_meant = |typed: &String, (id, server): &(String, &Server)| {
        [id, &server.name].iter().any(|name| name.eq_ignore_ascii_case(typed.trim()))
    };
    if let Some(unknown) = options.only.iter().find(|typed| !servers.iter().any(|it| is_meant(typed, it))) {
        let why = format!("The file has no server `{unknown}`. --dry-run shows the ones that it has.");
        return Err(Failure::new(Code::NotFound, why));
    }
    let wanted =
        servers.iter().filter(|it| options.only.is_empty() || options.only.iter().any(|typed| is_meant(typed, it)));

    let (present, mut rows) = (names(client).await?, Vec::new());
    for (id, server) in wanted {
        let outcome = match present.contains(id) {
            true => Err(Failure::new(SKIPPED, "There is an upstream of that name already.")),
            false => import(client, id, server, &settings, options).await,
        };
        let (status, note) = match outcome {
            Ok(note) => (if options.dry_run { "ready" } else { "added" }, note),
            Err(failure) if [SKIPPED, UNRESOLVED].contains(&failure.code.as_str()) => ("skipped", failure.message),
            Err(failure) => ("failed", failure.message),
        };
        rows.push(json!({ "name": server.name, "id": id, "status": status, "target": server.target(), "note": note }));
    }
    report(&rows)
}

/// Gives what the owner should know of it.
async fn import(client: &Client, id: &str, server: &Server, settings: &Settings, options: &Import) -> Result<String> {
    let transport = server.transport(settings)?;
    let mut notes = Vec::new();
    if !options.dry_run {
        let added = add(client, id, &transport, &options.treatment).await.map_err(|mut failure| {
            if matches!(&transport, Transport::Http { headers, .. } if headers.is_empty()) {
                failure.message += &format!(" If it has a sign-in: superagent mcp add-http {id} URL --oauth");
            }
            failure
        })?;
        notes.push(format!("It offers {}.", offers(&added["upstream"])));
    }
    notes.extend(server.filters_tools().then(|| "The IDE's list of tools to hide does not apply here.".to_owned()));
    notes.extend(writable_by_clients(client, &transport).await);
    Ok(notes.join(" "))
}

fn report(rows: &[Value]) -> Result<Report> {
    let (any, servers) = (|status| rows.iter().any(|row| row["status"] == status), json!(rows));
    let mut text = table(["NAME", "STATUS", "TARGET", ""], &servers, "The file names no MCP server.", |row| {
        ["id", "status", "target", "note"].map(|key| plain(&row[key]))
    });
    if any("added") {
        text += "\nNo client sees them until you run: superagent mcp grant CONNECTION upstream:NAME";
    }
    if any("failed") {
        return Err(Failure::new("import_failed", format!("Some servers failed.\n{text}")).with("servers", servers));
    }
    Ok(Report::new(json!({ "servers": servers }), text))
}

/// A name that is valid as it stands keeps its place, and any other that comes out the same gets a number.
fn valid_names(servers: &[Server]) -> Vec<String> {
    let mut chosen: Vec<String> = Vec::new();
    for Server { name, .. } in servers {
        let stem = valid_name(name);
        let numbered = (2..).map(|number| format!("{}-{number}", &stem[..stem.len().min(NAME_BYTES - 6)]));
        let is_free =
            |id: &String| !chosen.contains(id) && (id == name || servers.iter().all(|other| other.name != *id));
        let id = std::iter::once(stem.clone()).chain(numbered).find(is_free).unwrap_or_default();
        chosen.push(id);
    }
    chosen
}

fn valid_name(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let words =
        name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        name.insert_str(0, if name.is_empty() { "mcp" } else { "mcp-" });
    }
    name.truncate(NAME_BYTES);
    name
}

#[cfg(test)]
mod tests {
    use superagent_server::Service;

    use super::*;

    #[test]
    fn any_names_become_valid_and_distinct() {
        let long = "x".repeat(40);
        let typed = ["My Server", "my-server", "@scope/pkg", "21st.dev", "天气", "", &long, &format!("{long}y")];
        let ids = valid_names(&typed.map(|name| Server { name: name.to_owned(), fields: Value::Null }));
        assert_eq!(ids[..6], ["my-server-2", "my-server", "scope-pkg", "mcp-21st-dev", "mcp", "mcp-2"]);
        assert_ne!(ids[6], ids[7]);
        assert!(ids.iter().all(|id| format!("upstream:{id}").parse::<Service>().is_ok()));
    }
}
