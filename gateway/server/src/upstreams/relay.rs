//! Passing a cleared call to its upstream, and what comes back to the client that made it.
//!
//! A `job` talks to the upstream, and an `attend`ant to the client. Between two of the client's
//! requests the job is `kept`: under a handle while it runs, or under a state while it has a question.

mod attend;
mod client;
mod errors;
mod job;
mod kept;
mod reply;
mod result_tool;
mod subscription;

use std::sync::Arc;

use serde_json::{Value, json};
use superagent_core::{Call, Output, Result};
use superagent_upstream::Peer;

pub(crate) use self::client::{Client, Message, Purpose, Reach, Visit};
pub(crate) use self::errors::rpc_error_in;
use self::job::Job;
pub(crate) use self::kept::Kept;
use self::kept::Tenure;
pub(crate) use self::result_tool::{is_result_tool, tools};
pub(crate) use self::subscription::{Subscribers, Subscription, part_of};
use super::Relayed;
use crate::Gateway;
use crate::catalog::Kind;

pub(crate) async fn run(gateway: &Gateway, call: &Call, relayed: &Relayed, peer: Arc<Peer>) -> Result<Output> {
    let visit = Visit::current();
    if visit.client.state.is_some() {
        return attend::resume(gateway, call, &visit, Some(peer)).await;
    }
    let Relayed { upstream, kind, name, arguments, .. } = relayed;
    let tenure = Tenure::new(call.standing(), upstream);
    let interactive = tenure.is_interactive(gateway).await;
    let (method, mut params) = match (&visit.client.purpose, kind) {
        (Purpose::Subscribe, _) => {
            let subscription = gateway.subscribers.add(tenure, interactive, peer, name).await?;
            visit.client.tell(Message::Subscribed(subscription)).await;
            return Ok(json!({}).into());
        }
        (Purpose::Complete(_), _) if peer.capabilities()["completions"].is_null() => {
            return Ok(Output::Relayed(json!({ "completion": { "values": [] } })));
        }
        (Purpose::Complete(asked), _) => ("completion/complete", completion(asked.clone(), *kind, name)),
        (Purpose::Use, Kind::Tool) => ("tools/call", json!({ "name": name, "arguments": arguments })),
        (Purpose::Use, Kind::Prompt) => ("prompts/get", json!({ "name": name, "arguments": arguments })),
        (Purpose::Use, Kind::Resource | Kind::Template) => ("resources/read", json!({ "uri": name })),
    };
    // A client that knows what will be asked may answer at once.
    if let Some(responses) = visit.client.responses.as_ref().filter(|_| interactive && peer.is_stateless()) {
        params["inputResponses"] = responses.clone().into();
    }
    gateway.kept.has_room(&tenure)?;
    let job = Job::start(tenure, peer, method, params, visit.client.wishes(interactive));
    attend::attend(gateway, call, &visit, job, None).await
}

/// What the owner approves, where that is not a plain use.
pub(crate) fn purpose() -> Option<&'static str> {
    Visit::current().client.purpose.name()
}

fn completion(mut asked: Value, kind: Kind, name: &str) -> Value {
    asked["ref"] = match kind {
        Kind::Prompt => json!({ "type": "ref/prompt", "name": name }),
        _ => json!({ "type": "ref/resource", "uri": name }),
    };
    asked
}
