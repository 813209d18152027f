//! Finds out which revision a server speaks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};
use superagent_core::{Object, Result};
use tokio::time::timeout;

use crate::VERSION;
use crate::exchange::Wishes;
use crate::headers::VERSION_KEY;
use crate::link::{Link, Reply, Wire};
use crate::switchboard::Purpose::Handshake;

pub const STATELESS: &str = "2026-07-28";
const WITH_SESSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const DISCOVER: &str = "server/discover";
/// After this, a silent program is either slow to start or ignores what it doesn't know.
const PROBE_TIME: Duration = Duration::from_secs(2);
/// By how much the second reply may overtake the first.
const OVERTAKING: Duration = Duration::from_millis(200);

fn client_info() -> Value {
    json!({ "name": "superagent", "version": VERSION })
}

fn capabilities(interactive: bool, caller: Option<&Wishes>) -> Value {
    let relayed = ["elicitation", "sampling", "roots"].into_iter().filter(|_| interactive);
    let declared = |name| caller.map_or(Some(json!({})), |wishes| wishes.client_capabilities.get(name).cloned());
    relayed.filter_map(|name| Some((name, declared(name)?))).collect()
}

/// What a stateless server needs in each request's `_meta`.
pub fn describe_client(meta: &mut Object, interactive: bool, caller: Option<&Wishes>) {
    meta.insert(VERSION_KEY.into(), STATELESS.into());
    meta.insert("io.modelcontextprotocol/clientInfo".into(), client_info());
    meta.insert("io.modelcontextprotocol/clientCapabilities".into(), capabilities(interactive, caller));
    if let Some(level) = caller.and_then(|wishes| wishes.log_level.clone()) {
        meta.insert("io.modelcontextprotocol/logLevel".into(), level.into());
    }
}

impl Link {
    /// Gives the server's capabilities.
    pub async fn greet(self: &Arc<Self>) -> Result<Value> {
        if self.home.skips_discovery.load(Ordering::Relaxed) {
            return self.initialize().await;
        }
        let mut probe = self.open(Handshake, DISCOVER, json!({}), Wishes::default())?;
        let is_http = matches!(self.wire, Wire::Http(_));
        let patience = if is_http { Duration::MAX } else { PROBE_TIME };
        if let Ok(reply) = timeout(patience, probe.reply()).await {
            // An old server's refusal over HTTP need not be JSON-RPC.
            let reply = if is_http { reply.ok() } else { Some(reply?) };
            return match reply.and_then(|reply| self.adopt(reply)) {
                Some(capabilities) => Ok(capabilities),
                None => self.initialize().await,
            };
        }
        let initialized = self.initialize().await;
        if timeout(OVERTAKING, probe.reply()).await.is_err() {
            self.home.skips_discovery.store(initialized.is_ok(), Ordering::Relaxed);
            return initialized;
        }
        // It was only slow. `initialize` may have tied it to the old revision, so it is asked again.
        match timeout(PROBE_TIME, self.request(Handshake, DISCOVER, json!({}))).await {
            Ok(Ok(reply)) => self.adopt(reply).map_or(initialized, Ok),
            _ => initialized,
        }
    }

    fn adopt(&self, discovered: Reply) -> Option<Value> {
        let result = discovered.ok()?;
        result["supportedVersions"].as_array()?.iter().find(|version| *version == STATELESS)?;
        *self.revision.lock() = Some(STATELESS.to_owned());
        Some(result["capabilities"].clone())
    }

    pub async fn initialize(self: &Arc<Self>) -> Result<Value> {
        let capabilities = capabilities(self.home.upstream.interactive, None);
        let hello =
            json!({ "protocolVersion": WITH_SESSIONS[0], "capabilities": capabilities, "clientInfo": client_info() });
        let reply = self.open(Handshake, "initialize", hello, Wishes::default())?.reply().await?;
        let result = reply.map_err(|error| self.refused("initialize", &error))?;
        let revision = result["protocolVersion"].as_str().unwrap_or_default();
        if !WITH_SESSIONS.contains(&revision) {
            let why = format!("speaks the unknown MCP revision `{}`. Update Superagent.", self.quoted(revision));
            return Err(self.home.unavailable(&why));
        }
        *self.revision.lock() = Some(revision.to_owned());
        self.tell(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await;
        Ok(result["capabilities"].clone())
    }
}
