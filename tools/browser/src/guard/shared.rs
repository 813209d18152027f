//! The guard in the owner's Chrome, whose tabs can't be given a proxy. docs/browser-safety.md has its limits.

use std::sync::Arc;

use serde_json::{Value, json};
use url::Url;

use crate::Session;
use crate::cdp::{Link, string};
use crate::window::Common;

/// The Fetch domain sees none of these.
const WITHOUT_SOCKETS: &str = "
for (const name of ['WebSocket', 'WebSocketStream', 'WebTransport', 'RTCPeerConnection', 'webkitRTCPeerConnection',
    'SharedWorker']) {
  if (name in globalThis) globalThis[name] = function () {
    throw new DOMException(`${name} is blocked in a tab that Superagent is attached to.`, 'SecurityError');
  };
}
if (globalThis.ServiceWorkerContainer) ServiceWorkerContainer.prototype.register = async function () {
  throw new DOMException('Service workers are blocked in a tab that Superagent is attached to.', 'SecurityError');
};";

pub fn confine_frame(session: &Session) {
    session.post("Fetch.enable", json!({ "patterns": [{ "urlPattern": "*" }] }));
    session.post("Network.setBypassServiceWorker", json!({ "bypass": true }));
    session.post("Network.setBlockedURLs", json!({ "urls": ["ws://*", "wss://*"] }));
    session.post("Page.addScriptToEvaluateOnNewDocument", json!({ "source": WITHOUT_SOCKETS, "runImmediately": true }));
}

/// A tab with no opener sends its first request before its own session can pause it.
pub fn pause_documents(link: &Link) {
    link.post(None, "Fetch.enable", json!({ "patterns": [{ "resourceType": "Document" }] }));
}

/// Its HTTP requests are paused with those of its page.
pub fn confine_worker(session: &Session) {
    session.post("Runtime.evaluate", json!({ "expression": WITHOUT_SOCKETS }));
}

/// Lets a paused request go on, or fails it.
pub fn judge(common: &Arc<Common>, session: Option<&str>, paused: &Value) {
    let (common, session) = (Arc::clone(common), session.map(str::to_owned));
    let (id, url) = (paused["requestId"].clone(), Url::parse(string(&paused["request"]["url"])));
    // An aborted navigation leaves the tab on its page, where a blocked one would show an error.
    let reason = if paused["resourceType"] == "Document" { "Aborted" } else { "BlockedByClient" };
    tokio::spawn(async move {
        let verdict = match url {
            Ok(url) if url.scheme() != "file" => super::check_host(&common.rule, &url).await.map_err(|no| no.message),
            _ => Err("it is not for a web address".to_owned()),
        };
        match verdict {
            Ok(()) => common.link.post(session.as_deref(), "Fetch.continueRequest", json!({ "requestId": id })),
            Err(why) => {
                common.note_refusal(&why);
                common.link.post(
                    session.as_deref(),
                    "Fetch.failRequest",
                    json!({ "requestId": id, "errorReason": reason }),
                );
            }
        }
    });
}
