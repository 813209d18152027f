//! A tab's frames, whichever process each is in, and calls of the scripts in `dom` inside them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use superagent_core::text::quote;
use superagent_core::{Code, Result, ToolError};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::cdp::Session;
use crate::tab::Tab;

const LIBRARY: &str =
    concat!(include_str!("dom/finding.js"), include_str!("dom/aiming.js"), include_str!("dom/fields.js"));
const MAX_FRAMES: usize = 100;
/// A frame whose process is stuck must not hold up the rest of the page.
const ANSWER_TIME: Duration = Duration::from_secs(3);
const WEB_SCHEMES: [&str; 6] = ["http", "https", "about", "blob", "data", "chrome-error"];

/// Chrome's `backendNodeId`. It is unique only within a process, so it needs its [`Frame::document`].
pub type NodeId = i64;

pub struct Frame {
    pub session: Session,
    pub id: String,
    /// Changes when the frame loads another document.
    pub document: Arc<str>,
    pub url: String,
    pub parent: Option<Arc<Frame>>,
    world: OnceCell<i64>,
}

#[derive(Clone)]
pub struct Node {
    pub frame: Arc<Frame>,
    pub id: NodeId,
}

/// Parents come before their children.
pub struct Frames {
    pub top: Arc<Frame>,
    pub all: Vec<Arc<Frame>>,
}

impl Frames {
    pub async fn of(tab: &Tab) -> Result<Self> {
        let main = tab.send("Page.getFrameTree", json!({})).await?;
        let sessions = tab.sessions();
        let (first, others) = sessions.split_first().ok_or_else(changed)?;
        let asked = others.iter().take(MAX_FRAMES).map(|other| async {
            let tree = timeout(ANSWER_TIME, other.session.send("Page.getFrameTree", json!({}))).await.ok()?.ok()?;
            Some((&other.session, tree))
        });
        let remote: Vec<_> = join_all(asked).await.into_iter().flatten().collect();

        let mut found = vec![(&first.session, &main["frameTree"], None)];
        let mut all: Vec<Arc<Frame>> = Vec::new();
        while all.len() < MAX_FRAMES
            && let Some((session, tree, parent)) = found.pop()
        {
            let text = |key: &str| tree["frame"][key].as_str().unwrap_or_default().to_owned();
            let (id, url) = (text("id"), text("url"));
            let is_web =
                url.split_once(':').is_none_or(|(scheme, _)| scheme.is_empty() || WEB_SCHEMES.contains(&scheme));
            if parent.is_some() && !is_web {
                continue;
            }
            let document = format!("{id} {}", text("loaderId")).into();
            let frame = Arc::new(Frame { session: session.clone(), id, document, url, parent, world: OnceCell::new() });
            let local = tree["childFrames"].as_array().into_iter().flatten().map(|child| (session, child));
            let adopted = remote.iter().map(|(session, tree)| (*session, &tree["frameTree"]));
            let children = local.chain(adopted.filter(|(_, tree)| tree["frame"]["parentId"] == frame.id));
            found.extend(children.rev().map(|(session, tree)| (session, tree, Some(frame.clone()))));
            all.push(frame);
        }
        Ok(Self { top: all.first().cloned().ok_or_else(changed)?, all })
    }

    pub fn showing(&self, document: &str) -> Option<&Arc<Frame>> {
        self.all.iter().find(|frame| &*frame.document == document)
    }
}

impl Frame {
    async fn world(&self) -> Result<i64> {
        let create = || async {
            let params = json!({ "frameId": self.id, "worldName": "superagent" });
            let world = self.session.send("Page.createIsolatedWorld", params).await?;
            world["executionContextId"].as_i64().ok_or_else(changed)
        };
        self.world.get_or_try_init(create).await.copied()
    }

    /// The `<iframe>` that holds this frame.
    pub async fn owner(&self) -> Result<Option<Node>> {
        let Some(parent) = &self.parent else { return Ok(None) };
        let owner = parent.session.send("DOM.getFrameOwner", json!({ "frameId": self.id })).await?;
        Ok(Some(Node { frame: parent.clone(), id: owner["backendNodeId"].as_i64().ok_or_else(changed)? }))
    }

    pub async fn call<T: DeserializeOwned>(&self, function: &str, arguments: &[Value]) -> Result<T> {
        let on = json!({ "executionContextId": self.world().await?, "returnByValue": true });
        parse(self.run(on, function, by_value(arguments)).await?["value"].take())
    }

    /// As [`Self::call`], for a result of nested arrays in which each node becomes its [`NodeId`].
    pub async fn call_for_nodes<T: DeserializeOwned>(&self, function: &str, arguments: &[Value]) -> Result<T> {
        let group = new_group();
        let options = json!({ "serialization": "deep", "additionalParameters": { "maxNodeDepth": 0 } });
        let world = self.world().await?;
        let on = json!({ "executionContextId": world, "serializationOptions": options, "objectGroup": group });
        let result = self.run(on, function, by_value(arguments)).await;
        self.release(&group).await;
        parse(plain(&result?["deepSerializedValue"]))
    }

    /// Passes the nodes as arguments, with `undefined` for each that is gone.
    pub async fn call_with_nodes<T: DeserializeOwned>(&self, function: &str, nodes: &[NodeId]) -> Result<T> {
        let (group, world) = (new_group(), self.world().await?);
        let mut arguments = Vec::new();
        for batch in nodes.chunks(super::reading::BATCH) {
            let objects = join_all(batch.iter().map(|&node| self.resolve(node, &group))).await;
            arguments
                .extend(objects.into_iter().map(|object| object.map_or(json!({}), |id| json!({ "objectId": id }))));
        }
        let result = self.run(json!({ "executionContextId": world, "returnByValue": true }), function, arguments).await;
        self.release(&group).await;
        parse(result?["value"].take())
    }

    async fn resolve(&self, node: NodeId, group: &str) -> Result<Value> {
        let params = json!({ "backendNodeId": node, "executionContextId": self.world().await?, "objectGroup": group });
        Ok(self.session.send("DOM.resolveNode", params).await?["object"]["objectId"].take())
    }

    async fn run(&self, mut params: Value, function: &str, arguments: Vec<Value>) -> Result<Value> {
        let source = format!("function (...given) {{\n{LIBRARY}\nreturn {function}(this, ...given);\n}}");
        params["functionDeclaration"] = source.into();
        params["arguments"] = arguments.into();
        params["awaitPromise"] = true.into();
        let mut reply = self.session.send("Runtime.callFunctionOn", params).await?;
        if let Some(details) = reply.get("exceptionDetails") {
            let cause = quote(details["exception"]["description"].as_str().unwrap_or_default());
            return Err(Code::CommandFailed.because(format!("The page could not be examined: {cause}. Try again.")));
        }
        Ok(reply["result"].take())
    }

    async fn release(&self, group: &str) {
        // It fails only if the document has gone, and its objects with it.
        let _ = self.session.send("Runtime.releaseObjectGroup", json!({ "objectGroup": group })).await;
    }
}

impl Node {
    pub async fn call<T: DeserializeOwned>(&self, function: &str, arguments: &[Value]) -> Result<T> {
        let group = new_group();
        let on = json!({ "objectId": self.frame.resolve(self.id, &group).await?, "returnByValue": true });
        let result = self.frame.run(on, function, by_value(arguments)).await;
        self.frame.release(&group).await;
        parse(result?["value"].take())
    }
}

fn new_group() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!("superagent-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn by_value(arguments: &[Value]) -> Vec<Value> {
    arguments.iter().map(|value| json!({ "value": value })).collect()
}

/// Chrome describes a node that occurs twice only the first time, and numbers both occurrences alike.
fn plain(deep: &Value) -> Value {
    fn convert(deep: &Value, seen: &mut std::collections::HashMap<u64, Value>) -> Value {
        match deep["type"].as_str() {
            Some("array") => deep["value"].as_array().into_iter().flatten().map(|item| convert(item, seen)).collect(),
            Some("node") => {
                let id = deep["value"]["backendNodeId"].clone();
                match deep["weakLocalObjectReference"].as_u64() {
                    Some(reference) => seen.entry(reference).or_insert(id).clone(),
                    None => id,
                }
            }
            _ => deep["value"].clone(),
        }
    }
    convert(deep, &mut Default::default())
}

pub fn parse<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| {
        tracing::debug!("unexpected answer from a page: {error}");
        changed()
    })
}

fn changed() -> ToolError {
    Code::CommandFailed.because("The page changed while it was being read. Try again.")
}
