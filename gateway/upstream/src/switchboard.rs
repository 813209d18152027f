//! The requests in flight, and which of them each of the server's messages belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use superagent_core::text::abridge;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::exchange::{Event, RpcError, Wishes};
use crate::link::Link;

/// Events that wait for one caller.
pub const QUEUE: usize = 256;
/// The part of the queue that progress and logs leave free for questions.
const RESERVED: usize = 16;
const NOTE_BYTES: usize = 64 << 10;
/// For each call.
const QUESTION_BYTES: usize = crate::MESSAGE_BYTES;
const LEVELS: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Handshake,
    Listen,
    Upkeep,
    /// On a client's behalf.
    Call,
}

pub struct Pending {
    pub purpose: Purpose,
    pub wishes: Wishes,
    /// False for a completion, which runs beside the call that may be asking.
    pub may_ask: bool,
    pub since: Instant,
    pub asked_bytes: usize,
    pub events: mpsc::Sender<Event>,
    pub last: oneshot::Sender<Event>,
}

pub type Requests = BTreeMap<u64, Pending>;

/// The connections that have used a server. It may speak of a call long after that has ended.
#[derive(Default)]
pub enum Users {
    #[default]
    None,
    One(String),
    Several,
}

impl Users {
    pub fn add(&mut self, connection: &str) {
        match self {
            Self::None => *self = Self::One(connection.to_owned()),
            Self::One(only) if only == connection => {}
            _ => *self = Self::Several,
        }
    }
}

impl Pending {
    fn note(&self, event: Event, bytes: usize) {
        if bytes <= NOTE_BYTES && self.events.capacity() > RESERVED {
            let _ = self.events.try_send(event);
        }
    }

    fn wants_log(&self, level: &Value) -> bool {
        let rank = |name: &str| LEVELS.iter().position(|known| *known == name);
        self.wishes.log_level.as_deref().is_some_and(|least| rank(least) <= level.as_str().and_then(rank))
    }
}

impl Link {
    /// Never waits. `stream` is the request whose HTTP response held the message. True if it ended a request.
    pub fn receive(self: &Arc<Self>, bytes: &[u8], stream: Option<u64>) -> bool {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match serde_json::from_slice(text) {
            Ok(Value::Array(batch)) => {
                let each = batch.into_iter().take(QUEUE).map(|message| self.route(message, bytes.len(), stream));
                each.filter(|ended| *ended).count() > 0
            }
            Ok(message) => self.route(message, bytes.len(), stream),
            Err(_) => false,
        }
    }

    fn route(self: &Arc<Self>, message: Value, bytes: usize, stream: Option<u64>) -> bool {
        let Value::Object(mut message) = message else { return false };
        let id = message.remove("id").filter(|id| !id.is_null());
        let Some(Value::String(method)) = message.remove("method") else {
            let reply = match (message.remove("error").filter(|error| !error.is_null()), message.remove("result")) {
                (Some(error), _) => Err(serde_json::from_value(error)
                    .unwrap_or_else(|_| RpcError::new(RpcError::INTERNAL, "The upstream's error is malformed."))),
                (None, Some(result)) => Ok(result),
                (None, None) => return false,
            };
            // What is refused before it is read comes back with no id, or a made-up one.
            let id = id.as_ref().and_then(number).or(stream.filter(|_| reply.is_err()));
            return id.is_some_and(|id| self.finish(id, Event::Reply(reply)));
        };
        let mut params = message.remove("params").filter(Value::is_object).unwrap_or_else(|| json!({}));
        match (id, method.as_str()) {
            (Some(id), _) if bytes > NOTE_BYTES && id.to_string().len() > NOTE_BYTES => {}
            (Some(id), "ping") => self.answer_soon(id, Ok(json!({}))),
            (Some(id), _) => self.ask(id, method, params, bytes, stream),
            (None, "notifications/progress") => {
                let token = params.as_object_mut().and_then(|params| params.shift_remove("progressToken"));
                let requests = self.requests.lock();
                let call = token.as_ref().and_then(number).and_then(|id| requests.get(&id));
                if let Some(call) = call.filter(|call| call.wishes.progress) {
                    call.note(Event::Progress(params), bytes);
                }
            }
            (None, "notifications/message") => {
                let mut requests = self.requests.lock();
                if let Some((_, call)) = self.caller(&mut requests, stream)
                    && call.wants_log(&params["level"])
                {
                    call.note(Event::Log(params), bytes);
                }
            }
            (None, "notifications/cancelled") => self.withdraw(&params["requestId"]),
            (None, _) => self.notice(&method, &params),
        }
        false
    }

    fn ask(self: &Arc<Self>, id: Value, method: String, params: Value, bytes: usize, stream: Option<u64>) {
        let is_relayed = matches!(&*method, "elicitation/create" | "sampling/createMessage" | "roots/list");
        if !is_relayed || !self.home.upstream.interactive {
            let why = "The gateway doesn't relay this request. Its owner can make this upstream interactive.";
            return self.answer_soon(id, Err(RpcError::new(RpcError::METHOD_NOT_FOUND, why)));
        }
        let is_taken = self.caller(&mut self.requests.lock(), stream).is_some_and(|(asker, call)| {
            call.asked_bytes = call.asked_bytes.saturating_add(bytes);
            let room = call.events.try_reserve().ok().filter(|_| call.asked_bytes <= QUESTION_BYTES);
            let Some(room) = room else { return false };
            self.questions.lock().push((asker, id.clone()));
            room.send(Event::Request { id: id.clone(), method, params });
            true
        });
        if !is_taken {
            let why = "No one client is there to answer. Ask during a call, on its stream, and wait for each answer.";
            self.answer_soon(id, Err(RpcError::new(RpcError::INTERNAL, why)));
        }
    }

    fn withdraw(&self, id: &Value) {
        if let Some(asker) = self.close_question(id)
            && let Some(call) = self.requests.lock().get(&asker)
        {
            let _ = call.events.try_send(Event::Withdrawn(id.clone()));
        }
    }

    /// Gives the call that the question belongs to, if it was still open.
    pub fn close_question(&self, id: &Value) -> Option<u64> {
        let mut questions = self.questions.lock();
        let place = questions.iter().position(|(_, open)| open == id)?;
        Some(questions.swap_remove(place).0)
    }

    /// The server would wait for ever on what an ended call leaves unanswered.
    pub fn refuse_questions_of(self: &Arc<Self>, call: u64) {
        let open: Vec<_> = self.questions.lock().extract_if(.., |(asker, _)| *asker == call).collect();
        for (_, id) in open {
            self.answer_soon(id, Err(RpcError::new(RpcError::INTERNAL, "The call ended before the client answered.")));
        }
    }

    /// A message that could be for either of two calls, or for another connection's earlier one, is for none.
    fn caller<'a>(&self, requests: &'a mut Requests, stream: Option<u64>) -> Option<(u64, &'a mut Pending)> {
        if let Some(id) = stream {
            return requests.get_mut(&id).filter(|request| request.purpose == Purpose::Call).map(|call| (id, call));
        }
        if matches!(*self.users.lock(), Users::Several) {
            return None;
        }
        let mut calls = requests.iter_mut().filter(|(_, request)| request.may_ask);
        calls.next().filter(|_| calls.next().is_none()).map(|(id, call)| (*id, call))
    }

    /// False if the request had ended already.
    pub fn finish(&self, id: u64, last: Event) -> bool {
        let Some(request) = self.requests.lock().remove(&id) else { return false };
        let error = match &last {
            Event::Reply(Err(error)) => Some(self.quoted(&error.message)),
            Event::Lost(error) => Some(error.message.clone()),
            _ => None,
        };
        self.account(&request, error);
        let _ = request.last.send(last);
        true
    }

    pub fn account(&self, request: &Pending, error: Option<String>) {
        if request.purpose == Purpose::Call {
            self.touch();
            self.home.stats.lock().count_call(request.since.elapsed(), error);
        }
    }

    /// The server's own words, fit for an error message.
    pub fn quoted(&self, text: &str) -> String {
        let text = self.home.upstream.transport.redact(text.trim());
        abridge(&text, 600).replace(char::is_control, " ")
    }
}

/// Some servers turn an id into a string.
fn number(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}
