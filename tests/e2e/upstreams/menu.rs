//! An upstream whose tools a test writes down.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Client, Home, Reply, column};

pub struct Menu {
    pub file: PathBuf,
}

impl Menu {
    /// Each tool calls itself read-only if its name starts with `get`.
    pub fn new(home: &Home, name: &str, tools: &[&str]) -> Self {
        let menu = Self { file: home.path.join(format!("{name}.json")) };
        menu.offer(&tools.iter().map(|tool| (*tool, "Forecast the weather.")).collect::<Vec<_>>());
        menu
    }

    #[track_caller]
    pub fn added(home: &Home, name: &str, flags: &str, tools: &[&str]) -> Self {
        let menu = Self::new(home, name, tools);
        home.ok(&format!("mcp add {name} {flags} {} {}", Self::program().display(), menu.file.display()));
        menu
    }

    pub fn program() -> PathBuf {
        PathBuf::from(env!("CARGO_MANIFEST_DIR"))
            .ancestors()
            .map(|it| it.join("tests/stand-ins/menu-server"))
            .find(|it| it.exists())
            .unwrap()
    }

    pub fn offer(&self, tools: &[(&str, &str)]) {
        let tools = tools.iter().map(|(name, description)| {
            let annotations = json!({ "readOnlyHint": name.starts_with("get") });
            json!({ "name": name, "description": description, "inputSchema": { "type": "object" }, "annotations": annotations })
        });
        std::fs::write(&self.file, tools.collect::<Value>().to_string()).unwrap();
    }

    /// The process ids.
    pub fn starts(&self) -> Vec<Value> {
        self.lines("starts").iter().map(|pid| pid.parse().unwrap()).collect()
    }

    pub fn calls(&self) -> Vec<String> {
        self.lines("calls")
    }

    fn lines(&self, log: &str) -> Vec<String> {
        std::fs::read_to_string(self.file.with_extension(log)).unwrap_or_default().lines().map(str::to_owned).collect()
    }
}

/// `ok`, or the code of a refusal, be that a result or a protocol error.
#[track_caller]
pub fn outcome(client: &impl Client, tool: &str) -> String {
    let response = client.request("tools/call", json!({ "name": tool, "arguments": {} }));
    match response["error"]["data"]["superagent"]["code"].as_str() {
        Some(code) => code.to_owned(),
        None if response["result"].is_object() => Reply(response["result"].clone()).code().to_owned(),
        None => panic!("{response}"),
    }
}

#[track_caller]
pub fn call(client: &impl Client, tool: &str) -> Reply {
    let response = client.request("tools/call", json!({ "name": tool, "arguments": {} }));
    assert!(response["result"].is_object(), "{response}");
    Reply(response["result"].clone())
}

/// What the server says of itself in a call's result.
#[track_caller]
pub fn facts(client: &impl Client, tool: &str) -> Value {
    serde_json::from_str(&call(client, tool).text()).unwrap()
}

/// Whether the full list, search and describe show `tool`. They must agree.
#[track_caller]
pub fn is_shown(client: &impl Client, tool: &str) -> bool {
    let listed = client.tools().iter().any(|name| name == tool);
    let found = column(&client.call("tool_search", json!({ "query": tool, "limit": 20 })).record()["tools"], "name");
    assert_eq!(found.iter().any(|name| name == tool), listed, "search for {tool}");
    assert_eq!(client.call("tool_describe", json!({ "name": tool })).code() == "ok", listed, "describe {tool}");
    listed
}
