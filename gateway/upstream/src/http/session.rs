//! The sessions of revisions before 2026-07-28.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::Value;
use superagent_core::{Result, ToolError};
use tokio::time::timeout;

use crate::exchange::RpcError;
use crate::inventory::Listed;
use crate::link::{Link, Wire, fresh_id};
use crate::switchboard::Purpose;

const REOPEN_TIME: Duration = Duration::from_secs(20);
const GOODBYE_TIME: Duration = Duration::from_secs(1);

/// How the SDKs and their examples begin the refusal of a session.
const REFUSALS: [&str; 7] = [
    "session not found",
    "session has been terminated",
    "session expired",
    "no valid session",
    "invalid session id",
    "invalid or missing session id",
    "server not initialized",
];

/// The standard says 404, and servers that follow the TypeScript SDK's examples say 400. The request is
/// then sent again, so an error that answers it by its id has to say plainly that it is about the session.
pub fn has_expired(status: StatusCode, body: &[u8]) -> bool {
    let reply = serde_json::from_slice::<Value>(body).unwrap_or_default();
    let said =
        reply["error"]["message"].as_str().map_or_else(|| String::from_utf8_lossy(body), Into::into).to_lowercase();
    let said = said.trim().trim_start_matches("bad request: ").trim_start_matches("not found: ");
    let refuses_session = REFUSALS.iter().any(|refusal| said.starts_with(refusal));
    match status {
        StatusCode::NOT_FOUND => {
            refuses_session || !reply["id"].is_number() && reply["error"]["code"] != RpcError::METHOD_NOT_FOUND
        }
        StatusCode::BAD_REQUEST => refuses_session,
        _ => false,
    }
}

impl Link {
    /// Replaces the session that had the id `expired`, unless another request has seen to that.
    pub(super) async fn reopen(self: &Arc<Self>, expired: u64) -> Result<()> {
        let link = Arc::clone(self);
        // In a task of its own, so that a cancelled call leaves no session half open.
        let reopen = tokio::spawn(async move {
            let Wire::Http(endpoint) = &link.wire else { return Ok(()) };
            let _turn = endpoint.reopening.lock().await;
            if link.id.load(Ordering::Relaxed) != expired {
                return Ok(());
            }
            let late = || link.home.unavailable("did not open a new session in time. Try again.");
            timeout(REOPEN_TIME, link.initialize()).await.map_err(|_| late())??;
            link.id.store(fresh_id(), Ordering::Relaxed);
            link.listen_afresh().await;
            link.restore_subscriptions().await;
            Ok(())
        });
        reopen.await.map_err(ToolError::internal)?
    }

    /// A call was cleared for the tool as the old session listed it, and the server may have been replaced since.
    pub(super) async fn check_unchanged(self: &Arc<Self>, message: &Value) -> Result<()> {
        let name = message["params"]["name"].as_str().filter(|_| message["method"] == "tools/call");
        let Some(before) = name.and_then(|name| Some(self.tools.lock().get(name)?.fingerprint)) else { return Ok(()) };
        let tools = self.list(Purpose::Upkeep, "tools/list", "tools").await?;
        if tools.iter().any(|tool| tool["name"].as_str() == name && Listed::of(tool).fingerprint == before) {
            return Ok(());
        }
        self.notice("notifications/tools/list_changed", &Value::Null);
        Err(self.home.unavailable("has changed this tool, so the call was not sent. The owner can review the change."))
    }

    pub async fn end_session(&self) {
        let Wire::Http(endpoint) = &self.wire else { return };
        if endpoint.session.lock().is_some() {
            let goodbye = self.deliver(endpoint, Method::DELETE, self.session_headers(endpoint), None);
            let _ = timeout(GOODBYE_TIME, goodbye).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_of_the_session_counts_as_its_expiry() {
        let expired = |status, code: i64, message: &str| {
            let body = serde_json::json!({ "id": 7, "error": { "code": code, "message": message } }).to_string();
            has_expired(StatusCode::from_u16(status).unwrap(), body.as_bytes())
        };
        assert!(expired(404, -32001, "Session not found"));
        assert!(expired(400, -32000, "Bad Request: No valid session ID provided"));
        assert!(!expired(400, -32602, "`session` must be a string"));
        assert!(!expired(404, -32601, "Method not found"));
        assert!(!expired(404, -32004, "Order 7 not found"));
        assert!(!expired(404, -32000, "Checkout session not found"));
        assert!(!expired(400, -32000, "Checkout session was declined"));
        assert!(has_expired(StatusCode::NOT_FOUND, b""));
        assert!(!expired(500, -32000, "The session store failed"));
    }
}
