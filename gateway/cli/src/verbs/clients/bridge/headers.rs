//! The headers of a message, which depend on earlier ones.

use std::collections::HashMap;

use reqwest::header::{HeaderMap, HeaderValue};
use superagent_upstream::headers::{self, Mirrored, VERSION_KEY};

use super::message::Message;
use crate::report::{items, plain};

const REMEMBERED_TOOLS: usize = 4096;

/// What earlier messages settled.
#[derive(Default)]
pub struct Context {
    /// A 2025 client's `initialize`, to open a session again with.
    pub hello: Option<Message>,
    pub session: Option<HeaderValue>,
    version: Option<String>,
    mirrored: HashMap<String, Mirrored>,
}

impl Context {
    pub fn learn(&mut self, request: &Message, response: &Message, session: Option<&HeaderValue>) {
        let Some(result) = response.json.get("result") else { return };
        if request.method() == "initialize" {
            self.hello = Some(request.clone());
            self.session = session.cloned();
            self.version = result["protocolVersion"].as_str().map(str::to_owned);
        }
        for tool in items(&result["tools"]).iter().filter(|_| request.method() == "tools/list") {
            let (name, mirrored) = (plain(&tool["name"]), Mirrored::of(tool));
            self.mirrored.remove(&name);
            if !mirrored.is_empty() && self.mirrored.len() < REMEMBERED_TOOLS {
                self.mirrored.insert(name, mirrored);
            }
        }
    }

    pub fn headers(&self, message: &Message) -> HeaderMap {
        let (method, params) = (message.method(), &message.json["params"]);
        match params["_meta"][VERSION_KEY].as_str() {
            _ if method == "initialize" => HeaderMap::new(),
            Some(version) => headers::routing(version, method, params, self.mirrored.get(&plain(&params["name"]))),
            None => self.of_session(),
        }
    }

    pub fn of_session(&self) -> HeaderMap {
        headers::of_session(self.version.as_deref(), self.session.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_repeats_its_name_and_marked_arguments() {
        let schema = json!({ "properties": { "a/b": { "properties": { "city": { "x-mcp-header": "City" } } } } });
        let listed = json!({ "result": { "tools": [{ "name": "go", "inputSchema": schema }] } });
        let mut context = Context::default();
        context.learn(&Message::of(json!({ "method": "tools/list" })), &Message::of(listed), None);

        let arguments = json!({ "a/b": { "city": "Köln" } });
        let params = json!({ "name": "go", "arguments": arguments, "_meta": { VERSION_KEY: "2026-07-28" } });
        let headers = context.headers(&Message::of(json!({ "method": "tools/call", "params": params })));
        let sent =
            [headers::VERSION, "mcp-method", "mcp-name", "mcp-param-city"].map(|name| headers[name].to_str().unwrap());
        assert_eq!(sent, ["2026-07-28", "tools/call", "go", "=?base64?S8O2bG4=?="]);
    }
}
