//! A cheap look at a message: where it goes, and whether it is sound enough for rmcp's errors to make sense.

use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// A request or a notification.
#[derive(Deserialize)]
pub(super) struct Envelope<'a> {
    jsonrpc: &'a str,
    pub id: Option<RequestId>,
    method: String,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    pub fn of(body: &'a [u8]) -> Option<Self> {
        let is_sound = |it: &Self| it.jsonrpc == "2.0" && it.params.is_none_or(|params| params.get().starts_with('{'));
        body.trim_ascii_start().starts_with(b"{").then(|| serde_json::from_slice(body).ok().filter(is_sound))?
    }

    /// Its parameters, if it calls a tool.
    pub fn tool_call(&self) -> Option<&str> {
        self.params.filter(|_| self.method == "tools/call").map(RawValue::get)
    }

    pub fn cancels(&self) -> Option<RequestId> {
        let params = self.params.filter(|_| self.method == "notifications/cancelled")?;
        serde_json::from_value(serde_json::from_str::<serde_json::Value>(params.get()).ok()?["requestId"].take()).ok()
    }

    /// Whether the message itself says that it is of a revision without sessions.
    pub fn is_stateless(&self) -> bool {
        #[derive(Deserialize)]
        struct Params {
            _meta: Meta,
        }
        #[derive(Deserialize)]
        struct Meta {
            #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
            _version: IgnoredAny,
        }
        self.method == "server/discover"
            || self.params.is_some_and(|params| serde_json::from_str::<Params>(params.get()).is_ok())
    }
}

/// Whether it is a client's answer to a request of the server's.
pub(super) fn is_response(body: &[u8]) -> bool {
    let message = serde_json::from_slice::<ClientJsonRpcMessage>(body);
    matches!(message, Ok(JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)))
}
