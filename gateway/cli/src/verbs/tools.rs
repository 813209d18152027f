//! `mcp tools`, `search`, `describe` and `call`.

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::client::{Client, text_of};
use crate::failure::{Failure, Result};
use crate::report::{Report, items, plain, table};

const ARGUMENT_BYTES: u64 = 16 << 20;

pub async fn list(client: &Client) -> Result<Report> {
    let summary = |tool: &Value| plain(&tool["description"]).lines().next().unwrap_or_default().to_owned();
    Ok(Report::of(with_ids(json!({ "tools": client.tools().await? })), |found| {
        table(["TOOL", "WHAT IT DOES"], &found["tools"], "No tools are listed.", |tool| {
            [plain(&tool["name"]), summary(tool)]
        })
    }))
}

pub async fn search(client: &Client, text: &str, limit: Option<u32>) -> Result<Report> {
    let found = with_ids(client.record("tool_search", json!({ "intent": text, "limit": limit })).await?);
    Ok(Report::of(found, |found| {
        let hit = |tool: &Value| {
            format!("{}\n    {}\n", plain(tool.get("signature").unwrap_or(&tool["name"])), plain(&tool["description"]))
        };
        match items(&found["tools"]) {
            [] => "No tool matches.".to_owned(),
            tools => tools.iter().map(hit).collect(),
        }
    }))
}

fn with_ids(mut found: Value) -> Value {
    for tool in found["tools"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        tool.insert("id".to_owned(), tool.get("name").cloned().unwrap_or_default());
    }
    found
}

pub async fn describe(client: &Client, name: &str) -> Result<Report> {
    Ok(Report::of(client.record("tool_describe", json!({ "name": name })).await?, |tool| {
        let schema = &tool["inputSchema"];
        let names: Value =
            schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned()).collect();
        let arguments = table(["ARGUMENT", "TYPE", ""], &names, "It takes no arguments.", |name| {
            let property = &schema["properties"][plain(name)];
            let required = if items(&schema["required"]).contains(name) { " (required)" } else { "" };
            let kind = plain(property.get("enum").unwrap_or(&property["type"]));
            [format!("{}{required}", plain(name)), kind, plain(&property["description"])]
        });
        format!(
            "{} ({})\n\n{}\n\n{arguments}\n\nExample: {}",
            plain(&tool["name"]),
            plain(&tool["effect"]),
            plain(&tool["description"]),
            tool["example"]
        )
    }))
}

pub async fn call(client: &Client, name: &str, arguments: &str) -> Result<Report> {
    let mut piped = String::new();
    if arguments == "-" {
        tokio::io::stdin().take(ARGUMENT_BYTES).read_to_string(&mut piped).await?;
    }
    let json = if arguments == "-" { piped.trim_start_matches('\u{feff}') } else { arguments };
    let arguments =
        serde_json::from_str(json).map_err(|error| Failure::usage(format!("--args is not JSON: {error}.")))?;
    let result = client.call(name, arguments).await?;
    let text = result.structured_content.as_ref().map_or_else(|| text_of(&result), |record| format!("{record:#}"));
    Ok(Report::new(json!({ "result": result }), text))
}
