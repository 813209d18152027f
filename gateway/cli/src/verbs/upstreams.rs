//! Adding, showing and removing upstream servers.

mod add;
mod import;
mod refresh;
mod transport;
mod variables;

use serde_json::{Value, json};
use superagent_server::Code;

use super::as_owner;
use crate::args::{Configure, Upstreams};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Format, Report, items, plain, table};

const NONE_YET: &str = "There are no upstream servers. `superagent mcp add`, `add-http` and `import` add them.";

pub async fn run(verb: Upstreams, format: Format) -> Result<Report> {
    match verb {
        Upstreams::Add(options) => add::program(options).await,
        Upstreams::AddHttp(options) => add::http(options).await,
        Upstreams::Import(options) => as_owner(async |client| import::run(client, &options).await).await,
        Upstreams::List => as_owner(list).await,
        Upstreams::Remove { name } => remove(&name).await,
        Upstreams::Configure(options) => as_owner(async |client| configure(client, options).await).await,
        Upstreams::Refresh { name, accept, digest } => {
            let answer = refresh::Answer::new(accept, digest, format);
            as_owner(async |client| refresh::run(client, name, &answer).await).await
        }
        Upstreams::Reconnect { name } => reconnect(&name).await,
        Upstreams::Stats { name } => stats(name.as_deref()).await,
    }
}

async fn names(client: &Client) -> Result<Vec<String>> {
    let listed = client.record("owner_list_upstreams", json!({})).await?;
    Ok(items(&listed["upstreams"]).iter().map(|upstream| plain(&upstream["id"])).collect())
}

async fn list(client: &Client) -> Result<Report> {
    Ok(Report::of(client.record("owner_list_upstreams", json!({})).await?, |listed| {
        let heading = ["NAME", "TYPE", "TARGET", "OFFERS", "SETTINGS"];
        let rows = table(heading, &listed["upstreams"], NONE_YET, |it| {
            [plain(&it["id"]), plain(&it["type"]), plain(&it["target"]), offers(it), settings(it)]
        });
        format!("{rows}\n{}", items(&listed["upstreams"]).iter().map(remarks).collect::<String>())
    }))
}

/// `3 tools, 1 prompt`
fn offers(upstream: &Value) -> String {
    let counted = ["tool", "prompt", "resource", "template"].into_iter().filter_map(|kind| {
        match upstream[format!("{kind}s")].as_u64()? {
            0 => None,
            1 => Some(format!("1 {kind}")),
            count => Some(format!("{count} {kind}s")),
        }
    });
    counted.reduce(|all, next| format!("{all}, {next}")).unwrap_or_else(|| "nothing".to_owned())
}

fn settings(upstream: &Value) -> String {
    let flags = [
        ("prefix", false, "no-prefix"),
        ("trustAnnotations", true, "trust-annotations"),
        ("interactive", true, "interactive"),
    ];
    flags.iter().filter(|(key, on, _)| upstream[key] == *on).map(|(.., flag)| *flag).collect::<Vec<_>>().join(",")
}

/// A line for each thing that a client would otherwise miss.
fn remarks(upstream: &Value) -> String {
    let name = plain(&upstream["id"]);
    let renamed =
        items(&upstream["renamed"]).iter().map(|it| format!("{name}: {} is offered as {}.\n", it["name"], it["as"]));
    let held = upstream["held"].as_u64().filter(|count| *count > 0);
    let held = held.map(|count| format!("{name}: {count} held back. To review: superagent mcp refresh {name}\n"));
    renamed.chain(held).collect()
}

async fn configure(client: &Client, options: Configure) -> Result<Report> {
    let switch = |on: bool, off: bool| (on || off).then_some(on);
    let arguments = json!({
        "name": options.name,
        "trustAnnotations": switch(options.trust_annotations, options.no_trust_annotations),
        "interactive": switch(options.interactive, options.no_interactive),
    });
    let configured = client.record("owner_configure_upstream", arguments).await?;
    Ok(Report::new(configured, format!("Changed {}. That holds from the next call.", options.name)))
}

/// Each gateway has upstream processes of its own. One that fails doesn't keep the call from the others.
async fn on_each_server(tool: &str, arguments: Value) -> Result<Vec<(Option<u16>, Result<Value>)>> {
    let mut servers: Vec<_> = Client::servers().await?.into_iter().map(|(port, client)| (Some(port), client)).collect();
    if servers.is_empty() {
        servers.push((None, Client::owner().await?));
    }
    let mut replies = Vec::new();
    for (port, client) in servers {
        replies.push((port, client.record(tool, arguments.clone()).await));
        client.close().await;
    }
    Ok(replies)
}

async fn remove(name: &str) -> Result<Report> {
    let replies = on_each_server("owner_remove_upstream", json!({ "name": name })).await?;
    // The first to answer takes it out of the store that they share. The others only stop their processes.
    let removed = replies.into_iter().map(|(_, reply)| reply).reduce(Result::or).transpose()?;
    Ok(Report::new(removed.unwrap_or_default(), format!("Removed {name} and its grants.")))
}

async fn reconnect(name: &str) -> Result<Report> {
    let (mut ports, mut record) = (Vec::new(), json!({}));
    for (port, reply) in on_each_server("owner_reconnect_upstream", json!({ "name": name })).await? {
        record = reply?;
        ports.extend(port);
    }
    record["ports"] = json!(ports);
    let text = match ports[..] {
        [] => format!("{name} answers. No gateway is running, so it is stopped again."),
        _ => format!("Reconnected {name} on port {}.", plain(&record["ports"])),
    };
    Ok(Report::new(record, text))
}

async fn stats(name: Option<&str>) -> Result<Report> {
    let mut rows = Vec::new();
    for (port, reply) in on_each_server("owner_list_upstreams", json!({})).await? {
        let listed = reply?;
        let wanted = items(&listed["upstreams"]).iter().filter(|it| name.is_none_or(|name| it["id"] == name));
        rows.extend(wanted.map(|it| json!({ "id": it["id"], "port": port, "stats": it["stats"] })));
    }
    if let Some(name) = name.filter(|_| rows.is_empty()) {
        let why = format!("There is no upstream `{name}`. `superagent mcp list` shows them.");
        return Err(Failure::new(Code::NotFound, why));
    }
    Ok(Report::of(json!({ "upstreams": rows }), |all| {
        table(["NAME", "PORT", "STATS"], &all["upstreams"], NONE_YET, |it| {
            let figures = it["stats"].as_object().into_iter().flatten().map(|(key, value)| (key, plain(value)));
            let figures = figures.filter(|(_, value)| !value.is_empty()).map(|(key, value)| format!("{key}={value}"));
            [plain(&it["id"]), plain(&it["port"]), figures.collect::<Vec<_>>().join(" ")]
        })
    }))
}
