//! The client's end of one request: what it can take, and the way back to it.

use std::sync::Arc;

use serde_json::{Value, json};
use superagent_core::{Object, Result};
use superagent_upstream::Wishes;
use tokio::sync::{mpsc, oneshot};

use super::{Subscription, errors};

const LOG_LEVELS: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
const RELAYED_CAPABILITIES: [&str; 3] = ["elicitation", "sampling", "roots"];

tokio::task_local! {
    /// Only relayed calls need it, so it goes around the gate's `Call`, which every tool shares.
    static VISIT: Visit;
}

/// What is wanted of a catalog entry. The gate decides each as it decides a use.
#[derive(Default)]
pub(crate) enum Purpose {
    #[default]
    Use,
    /// With the request's `argument` and `context`.
    Complete(Value),
    Subscribe,
}

impl Purpose {
    /// For the audit log and the owner, where it is not a plain use.
    pub fn name(&self) -> Option<&'static str> {
        match self {
            Self::Use => None,
            Self::Complete(_) => Some("completion"),
            Self::Subscribe => Some("subscription"),
        }
    }
}

/// How a question gets to the client.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Reach {
    /// A 2025 client with neither a stream nor a session.
    #[default]
    None,
    /// As a request of ours.
    Request,
    /// As an `input_required` result, after which the client repeats its call.
    Result,
}

pub(crate) enum Message {
    Progress(Value),
    Log(Value),
    /// `request` has a method and params. The answer is the client's result, or its error's message.
    Question {
        request: Value,
        answer: oneshot::Sender<Result<Value, String>>,
    },
    Subscribed(Subscription),
}

#[derive(Default)]
pub(crate) struct Client {
    pub purpose: Purpose,
    pub reach: Reach,
    pub capabilities: Value,
    pub wants_progress: bool,
    pub log_level: Option<String>,
    /// The `requestState` and `inputResponses` of a repeated call.
    pub state: Option<String>,
    pub responses: Option<Object>,
    pub messages: Option<mpsc::Sender<Message>>,
}

/// A client, and which call it is making.
#[derive(Clone, Default)]
pub(crate) struct Visit {
    pub client: Arc<Client>,
    /// A digest of the name and arguments.
    pub call: String,
}

impl Visit {
    /// Outside [`Self::during`], one whose client can be neither told nor asked anything.
    pub(super) fn current() -> Self {
        VISIT.try_with(Clone::clone).unwrap_or_default()
    }

    pub fn during<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        VISIT.scope(self, work)
    }
}

impl Client {
    pub(super) async fn tell(&self, message: Message) {
        if let Some(messages) = &self.messages {
            let _ = messages.send(message).await;
        }
    }

    pub(super) fn wishes(&self, interactive: bool) -> Wishes {
        let offered = RELAYED_CAPABILITIES.into_iter().filter(|_| interactive && self.reach != Reach::None);
        let declared = offered.filter_map(|name| Some((name.to_owned(), self.capabilities.get(name)?.clone())));
        Wishes {
            progress: self.wants_progress,
            log_level: self.log_level.clone(),
            client_capabilities: declared.collect::<Object>().into(),
        }
    }

    pub(super) fn wants_log(&self, message: &Value) -> bool {
        let rank = |level: Option<&str>| LOG_LEVELS.iter().position(|known| Some(*known) == level);
        rank(self.log_level.as_deref()).is_some_and(|least| rank(message["level"].as_str()) >= Some(least))
    }

    /// Whether the client declared all that `request` takes.
    pub(super) fn can_answer(&self, request: &Value) -> Result<()> {
        let params = &request["params"];
        let (capability, part) = match request["method"].as_str() {
            Some("elicitation/create") if params["mode"] == "url" => ("elicitation", Some("url")),
            // With no mode named, a client has forms alone.
            Some("elicitation/create") => ("elicitation", self.capabilities["elicitation"].get("url").map(|_| "form")),
            Some("sampling/createMessage") => ("sampling", params.get("tools").map(|_| "tools")),
            Some("roots/list") => ("roots", None),
            _ => return Err(errors::unknown_question()),
        };
        if self.reach == Reach::None {
            return Err(errors::out_of_reach());
        }
        let declared = &self.capabilities[capability];
        if part.map_or(declared, |part| &declared[part]).is_object() {
            return Ok(());
        }
        let required = json!({ capability: part.map_or(json!({}), |part| json!({ part: {} })) });
        Err(errors::undeclared(capability, required, self.reach))
    }
}
