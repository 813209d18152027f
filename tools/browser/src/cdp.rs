//! One connection to Chrome, with flattened sessions and plain JSON.
//!
//! chromiumoxide's own `Handler` loses out-of-process iframes and rejects events newer than itself,
//! so only its `Connection` is used.

mod salvage;
mod session;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chromiumoxide::Connection;
use chromiumoxide::error::CdpError;
use chromiumoxide::types::{CallId, EventMessage, Message, Method, MethodId};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::Value;
use superagent_core::{Code, Result, ToolError, text};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use session::Session;

pub const COMMAND_TIME: Duration = Duration::from_secs(30);
const CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_QUEUED: usize = 16_384;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub method: String,
    pub session_id: Option<String>,
    #[serde(default)]
    pub params: Value,
}

impl Method for Event {
    fn identifier(&self) -> MethodId {
        self.method.clone().into()
    }
}

impl EventMessage for Event {
    fn session_id(&self) -> Option<&str> {
        self.session_id.as_deref()
    }
}

/// A field that should be a string, or nothing.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

type Reply = oneshot::Sender<Result<Value>>;
type Listener = Box<dyn Fn(&Event) + Send + Sync>;

struct Command {
    session: Option<String>,
    method: String,
    params: Value,
    reply: Option<Reply>,
}

#[derive(Clone)]
pub struct Link {
    commands: mpsc::Sender<Command>,
    listener: Arc<OnceLock<Listener>>,
    closed: CancellationToken,
}

impl Link {
    pub async fn connect(url: &str) -> Result<Self> {
        let connection = timeout(CONNECT_TIME, Connection::connect(url)).await.ok().and_then(Result::ok);
        let connection = connection.ok_or_else(lost)?;
        let (commands, queue) = mpsc::channel(MAX_QUEUED);
        let link = Self { commands, listener: Arc::default(), closed: CancellationToken::new() };
        tokio::spawn(exchange(connection, queue, Arc::clone(&link.listener), link.closed.clone()));
        Ok(link)
    }

    /// `listener` hears each event before any reply that Chrome sent after it, so it must not wait.
    pub fn listen(&self, listener: impl Fn(&Event) + Send + Sync + 'static) {
        let _ = self.listener.set(Box::new(listener));
    }

    /// With no session, the command is for the browser itself.
    pub async fn send(&self, session: Option<&str>, method: &str, params: Value) -> Result<Value> {
        let (reply, replied) = oneshot::channel();
        let command = Command { session: session.map(Into::into), method: method.into(), params, reply: Some(reply) };
        let exchanged = async {
            self.commands.send(command).await.map_err(|_| lost())?;
            replied.await.map_err(|_| lost())?
        };
        timeout(COMMAND_TIME, exchanged).await.unwrap_or_else(|_| {
            Err(Code::Timeout.because(format!(
                "Chrome did not answer {method} in {} s. The page may be stuck in a script: close its tab.",
                COMMAND_TIME.as_secs()
            )))
        })
    }

    /// Sends in order with all other commands, and ignores the reply.
    pub fn post(&self, session: Option<&str>, method: &str, params: Value) {
        let command = Command { session: session.map(Into::into), method: method.into(), params, reply: None };
        // It may be one that guards a page, so going on without it is no option.
        if self.commands.try_send(command).is_err() {
            self.close();
        }
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

pub fn lost() -> ToolError {
    Code::ProviderUnavailable.because(
        "The browser crashed or was closed, and its tabs are gone. The next call starts afresh: navigate again.",
    )
}

pub fn crashed() -> ToolError {
    Code::ProviderUnavailable.because("The page crashed, and its tab is gone. Navigate again to get a new one.")
}

pub fn detached() -> ToolError {
    Code::NotFound.because("The tab or frame was closed. list_targets shows the tabs that are open.")
}

#[derive(Default)]
struct Pending(HashMap<CallId, (Option<String>, String, Reply)>);

impl Pending {
    fn add(&mut self, id: CallId, session: Option<String>, method: String, reply: Reply) {
        // Before the map grows, drop those that nobody waits for any more.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, (.., reply)| !reply.is_closed());
        }
        self.0.insert(id, (session, method, reply));
    }

    fn answer(&mut self, id: CallId, outcome: Result<Value, String>) {
        let Some((_, method, reply)) = self.0.remove(&id) else { return };
        let refused = |why: String| format!("Chrome refused {method}: {}.", text::abridge(&why, 500));
        let _ = reply.send(outcome.map_err(|why| Code::CommandFailed.because(refused(why))));
    }

    /// Chrome never answers what a session was asked before it ended.
    fn notice(&mut self, event: &Event) {
        let (ended, error) = match event.method.as_str() {
            "Inspector.targetCrashed" => (event.session_id.as_deref(), crashed()),
            "Target.detachedFromTarget" => (event.params["sessionId"].as_str(), detached()),
            _ => return,
        };
        for (_, (.., reply)) in self.0.extract_if(|_, (session, ..)| ended.is_some() && session.as_deref() == ended) {
            let _ = reply.send(Err(error.clone()));
        }
    }
}

async fn exchange(
    mut connection: Connection<Event>,
    mut queue: mpsc::Receiver<Command>,
    listener: Arc<OnceLock<Listener>>,
    closed: CancellationToken,
) {
    let mut pending = Pending::default();
    // Declared last, so that the link reads as closed by the time a pending call fails.
    let _closing = closed.clone().drop_guard();
    loop {
        let received = tokio::select! {
            () = closed.cancelled() => return,
            command = queue.recv() => {
                let Some(Command { session, method, params, reply }) = command else { return };
                let params = if params.is_null() { serde_json::json!({}) } else { params };
                let id = connection.submit_command(method.clone().into(), session.clone().map(Into::into), params);
                if let (Ok(id), Some(reply)) = (id, reply) {
                    pending.add(id, session, method, reply);
                }
                continue;
            }
            received = connection.next() => received,
        };
        let message = match received {
            Some(Ok(message)) => message,
            Some(Err(CdpError::InvalidMessage(raw, _))) => match salvage::message(&raw) {
                Some(message) => message,
                None => continue,
            },
            Some(Err(_)) | None => return,
        };
        match message {
            Message::Response(response) => {
                let result = response.result.unwrap_or_default();
                pending.answer(response.id, response.error.map_or(Ok(result), |error| Err(error.message)));
            }
            Message::Event(event) => {
                if let Some(listener) = listener.get() {
                    listener(&event);
                }
                pending.notice(&event);
            }
        }
    }
}
