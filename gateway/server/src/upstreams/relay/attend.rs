//! Passing a job's steps to the client that waits for it, until there is something to reply.

use std::sync::Arc;

use serde_json::json;
use superagent_core::{Call, Code, Object, Output, Result};
use superagent_upstream::{Peer, Wishes};
use tokio::sync::oneshot;

use super::job::{Answerer, Answers, Job, Step};
use super::kept::{self, Asking, Item};
use super::{Client, Message, Reach, Visit, errors, reply};
use crate::Gateway;

const QUESTIONS_AT_ONCE: usize = 16;

enum Pause {
    Done(Result<serde_json::Value>),
    Asking(Object, Answerer),
}

/// Goes on with the job that the client's `requestState` stands for.
pub(super) async fn resume(gateway: &Gateway, call: &Call, visit: &Visit, peer: Option<Arc<Peer>>) -> Result<Output> {
    let Asking { job, answerer, handle, .. } = gateway.kept.take_asking(call.standing(), visit)?;
    let wishes = visit.client.wishes(job.tenure.is_interactive(gateway).await);
    let _ = answerer.send(Ok(Answers { responses: visit.client.responses.clone().unwrap_or_default(), wishes, peer }));
    attend(gateway, call, visit, job, handle).await
}

/// A job that has a `handle` is kept under it, and so outlives a client that stops waiting.
pub(super) async fn attend(
    gateway: &Gateway,
    call: &Call,
    visit: &Visit,
    job: Arc<Job>,
    handle: Option<String>,
) -> Result<Output> {
    let (patience, tenure) = (call.patience(), job.tenure.clone());
    let pause = tokio::select! {
        pause = follow(gateway, &visit.client, &job) => Some(pause),
        () = tokio::time::sleep_until(patience.deadline.into()) => None,
        () = patience.cancelled.cancelled() => {
            return Err(Code::Cancelled.because("The call was cancelled. Check what it did before you repeat it."));
        }
        () = tenure.lost(gateway) => {
            return Err(Code::GrantMissing.because("The owner took this upstream away during the call, which was cancelled."));
        }
    };
    match pause {
        None => {
            let handle = handle.map_or_else(kept::new_id, Ok)?;
            gateway.kept.put(&handle, tenure, Item::Running(job));
            Ok(reply::still_running(&handle))
        }
        Some(Pause::Asking(questions, answerer)) => {
            let state = kept::new_id()?;
            let asking = Asking { job, answerer, handle, call: visit.call.clone(), approved: call.is_approved() };
            gateway.kept.put(&state, tenure, Item::Asking(asking));
            Ok(Output::Relayed(
                json!({ "resultType": "input_required", "inputRequests": questions, "requestState": state }),
            ))
        }
        Some(Pause::Done(result)) => {
            if let Some(handle) = &handle {
                gateway.kept.remove(handle);
            }
            let mut result = reply::disarmed(result?)?;
            // Half a resource or prompt would pass for all of it. Under a handle it is a tool's result, and is paged.
            if handle.is_none() && job.method != "tools/call" {
                return Ok(Output::Relayed(result));
            }
            let text = reply::text_of(&result);
            // What was waited for under a handle can be fetched again, should this reply be lost.
            if handle.is_some() || reply::is_too_long(&text) {
                let handle = handle.map_or_else(kept::new_id, Ok)?;
                reply::cut(&mut result, &text, &handle);
                gateway.kept.put(&handle, tenure, Item::Text(text.into()));
            }
            Ok(Output::Relayed(result))
        }
    }
}

async fn follow(gateway: &Gateway, client: &Arc<Client>, job: &Job) -> Pause {
    let (mut steps, tenure) = (job.steps.lock().await, &job.tenure);
    while let Some(step) = steps.recv().await {
        match step {
            Step::Progress(progress) if client.wants_progress => client.tell(Message::Progress(progress)).await,
            Step::Log(message) if client.wants_log(&message) => client.tell(Message::Log(message)).await,
            Step::Progress(_) | Step::Log(_) => {}
            Step::Questions(_, answerer) if answerer.is_closed() => {}
            Step::Questions(questions, answerer) => {
                let interactive = tenure.is_interactive(gateway).await;
                match may_ask(client, &questions, interactive, &tenure.upstream) {
                    Err(refusal) => drop(answerer.send(Err(refusal))),
                    Ok(()) if client.reach == Reach::Result && !questions.is_empty() => {
                        return Pause::Asking(questions, answerer);
                    }
                    Ok(()) => ask_by_request(client, questions, client.wishes(interactive), answerer).await,
                }
            }
            Step::Done(Ok(Ok(result))) => return Pause::Done(Ok(result)),
            Step::Done(Ok(Err(error))) => {
                let interactive = tenure.is_interactive(gateway).await;
                return Pause::Done(Err(errors::from_upstream(&tenure.upstream, error, interactive)));
            }
            Step::Done(Err(error)) => return Pause::Done(Err(error)),
        }
    }
    Pause::Done(Err(Code::Cancelled.because("The call was cancelled, or another request took its result.")))
}

fn may_ask(client: &Client, questions: &Object, interactive: bool, upstream: &str) -> Result<()> {
    if !interactive && !questions.is_empty() {
        return Err(errors::not_interactive(upstream));
    }
    if questions.len() > QUESTIONS_AT_ONCE {
        let message = format!("The upstream asked more than {QUESTIONS_AT_ONCE} questions at once. Tell the owner.");
        return Err(Code::TooLarge.because(message));
    }
    questions.values().try_for_each(|request| client.can_answer(request))
}

/// The answers are awaited apart from the call, since a person may take longer than it lasts.
async fn ask_by_request(client: &Client, questions: Object, wishes: Wishes, mut answerer: Answerer) {
    let mut awaited = Vec::new();
    for (name, request) in questions {
        let (answer, answered) = oneshot::channel();
        client.tell(Message::Question { request, answer }).await;
        awaited.push(async move {
            let answer = answered.await.unwrap_or_else(|_| Err("it has gone".to_owned()));
            answer.map(|response| (name, response)).map_err(|why| errors::unanswered(&why))
        });
    }
    tokio::spawn(async move {
        let responses = tokio::select! {
            responses = futures::future::try_join_all(awaited) => responses,
            () = answerer.closed() => return,
        };
        let _ = answerer.send(responses.map(|all| Answers { responses: Object::from_iter(all), wishes, peer: None }));
    });
}
