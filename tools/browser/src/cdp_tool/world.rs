//! The gateway's own functions in a page, out of reach of the page's scripts.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use superagent_core::{Code, Result, text};

use crate::{Session, Tab};

const MAX_FRAMES: usize = 30;

/// A frame has one world of this name, whose globals last as long as its document.
const WORLD: &str = "superagent-commands";

pub struct Frame {
    session: Session,
    id: String,
}

impl Frame {
    /// `argument` travels as data, so a client's text never becomes script.
    pub async fn call<T: DeserializeOwned>(&self, function: &str, argument: &Value) -> Result<T> {
        let world = self.session.send("Page.createIsolatedWorld", world(&self.id)).await?;
        value(self.session.send("Runtime.callFunctionOn", invocation(&world, function, argument)).await?)
    }
}

/// Calls `function` in the top frame.
pub async fn call<T: DeserializeOwned>(tab: &Tab, function: &str, argument: &Value) -> Result<T> {
    // A page's top frame has the id of its target.
    let world = tab.send("Page.createIsolatedWorld", world(tab.id())).await?;
    value(tab.send("Runtime.callFunctionOn", invocation(&world, function, argument)).await?)
}

/// The frames within the page that show something of their own.
pub async fn inner_frames(tab: &Tab) -> Vec<Frame> {
    let mut frames = Vec::new();
    for part in tab.sessions().into_iter().take(MAX_FRAMES) {
        let Ok(tree) = part.session.send("Page.getFrameTree", json!({})).await else { continue };
        let mut pending = vec![&tree["frameTree"]];
        while let Some(node) = pending.pop() {
            pending.extend(node["childFrames"].as_array().into_iter().flatten().rev());
            let frame = &node["frame"];
            if let Some(id) = frame["id"].as_str().filter(|id| *id != tab.id() && frame["unreachableUrl"].is_null()) {
                frames.push(Frame { session: part.session.clone(), id: id.to_owned() });
            }
        }
    }
    frames.truncate(MAX_FRAMES);
    frames
}

fn world(frame_id: &str) -> Value {
    json!({ "frameId": frame_id, "worldName": WORLD })
}

fn invocation(world: &Value, function: &str, argument: &Value) -> Value {
    json!({
        "executionContextId": world["executionContextId"],
        "functionDeclaration": function,
        "arguments": [{ "value": argument }],
        "returnByValue": true,
        "awaitPromise": true,
    })
}

pub fn value<T: DeserializeOwned>(mut reply: Value) -> Result<T> {
    if let Some(details) = reply.get("exceptionDetails") {
        let problem = details["exception"]["description"].as_str().or(details["text"].as_str()).unwrap_or_default();
        let problem = text::quote(problem.lines().next().unwrap_or_default());
        return Err(Code::CommandFailed.because(format!("The page answered {problem}. Check the arguments.")));
    }
    serde_json::from_value(reply.pointer_mut("/result/value").map(Value::take).unwrap_or_default()).map_err(|_| {
        Code::CommandFailed.because("The page gave an answer of the wrong shape. Reload it and try again.")
    })
}
