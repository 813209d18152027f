//! What Streamable HTTP carries in headers, and stdio leaves out.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const ENCODED: (&str, &str) = ("=?base64?", "?=");

/// The arguments of a tool that go in a header too: its name, and their JSON pointer.
pub struct Mirrored(Vec<(String, String)>);

impl Mirrored {
    pub fn of(tool: &Value) -> Self {
        Self(mirrored(&tool["inputSchema"], ""))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Of a revision before 2026-07-28.
pub fn of_session(version: Option<&str>, session: Option<&HeaderValue>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(version) = version {
        put(&mut headers, VERSION, version);
    }
    if let Some(session) = session {
        headers.insert(SESSION, session.clone());
    }
    headers
}

/// From 2026-07-28, a server refuses a request whose headers don't repeat these parts of its body.
pub fn routing(version: &str, method: &str, params: &Value, tool: Option<&Mirrored>) -> HeaderMap {
    let mut headers = of_session(Some(version), None);
    put(&mut headers, "mcp-method", method);
    let name = match method {
        "tools/call" | "prompts/get" => params["name"].as_str(),
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => params["uri"].as_str(),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params["taskId"].as_str(),
        _ => None,
    };
    let Some(name) = name else { return headers };
    put(&mut headers, "mcp-name", name);
    for (header, pointer) in tool.filter(|_| method == "tools/call").into_iter().flat_map(|tool| &tool.0) {
        if let Some(value) = params["arguments"].pointer(pointer).filter(|value| !value.is_null()) {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            put(&mut headers, &format!("mcp-param-{header}"), &text);
        }
    }
    headers
}

fn mirrored(schema: &Value, pointer: &str) -> Vec<(String, String)> {
    let own = schema["x-mcp-header"].as_str().map(|header| (header.to_owned(), pointer.to_owned()));
    let below = schema["properties"].as_object().into_iter().flatten().flat_map(|(name, property)| {
        mirrored(property, &format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")))
    });
    own.into_iter().chain(below).collect()
}

fn put(headers: &mut HeaderMap, name: &str, value: &str) {
    let (start, end) = ENCODED;
    let is_plain = value.trim() == value
        && value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && !(value.starts_with(start) && value.ends_with(end));
    let encoded = || format!("{start}{}{end}", data_encoding::BASE64.encode(value.as_bytes()));
    let value = if is_plain { value.to_owned() } else { encoded() };
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        headers.insert(name, value);
    }
}
