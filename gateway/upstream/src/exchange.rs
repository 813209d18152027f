//! One request, and all that comes back for it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use superagent_core::{Code, Result, ToolError};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio_util::sync::DropGuard;

use crate::link::Link;

/// What the calling client wants to hear, and can answer.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    pub progress: bool,
    pub log_level: Option<String>,
    pub client_capabilities: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RpcError {
    pub code: i64,
    #[serde(default)]
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
    pub(crate) const INTERNAL: i64 = -32603;

    pub(crate) fn new(code: i64, message: &str) -> Self {
        Self { code, message: message.to_owned(), data: None }
    }
}

/// `Reply` and `Lost` are the last.
#[derive(Debug)]
pub enum Event {
    /// The notification's parameters, without the token.
    Progress(Value),
    Log(Value),
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    /// The server no longer wants an answer to the request with this id.
    Withdrawn(Value),
    Reply(Result<Value, RpcError>),
    Lost(ToolError),
}

/// Dropping it before its last event cancels the request.
pub struct Exchange {
    pub(crate) link: Arc<Link>,
    pub(crate) id: u64,
    pub(crate) events: mpsc::Receiver<Event>,
    /// Apart from the queue, so that it always has room.
    pub(crate) last: Option<oneshot::Receiver<Event>>,
    pub(crate) turn: Option<OwnedSemaphorePermit>,
    pub(crate) _hang_up: DropGuard,
}

impl Exchange {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Event {
        // The queue closes when the last event is sent.
        if let Some(event) = self.events.recv().await {
            return event;
        }
        let last = match &mut self.last {
            Some(last) => last.await.ok(),
            None => None,
        };
        self.last = None;
        last.unwrap_or_else(|| Event::Lost(Code::Cancelled.because("The call has ended.")))
    }

    /// Answers an [`Event::Request`].
    pub async fn answer(&self, id: Value, answer: Result<Value, RpcError>) {
        if self.link.close_question(&id).is_some() {
            self.link.answer(id, answer).await;
        }
    }

    /// Whether the server's other calls wait for this one to end.
    pub fn holds_up_others(&self) -> bool {
        self.turn.is_some()
    }

    pub(crate) async fn reply(&mut self) -> Result<Result<Value, RpcError>> {
        loop {
            match self.next().await {
                Event::Reply(reply) => return Ok(reply),
                Event::Lost(error) => return Err(error),
                _ => {}
            }
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.link.cancel(self.id);
        self.link.refuse_questions_of(self.id);
    }
}
