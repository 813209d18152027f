//! One call's talk with its upstream. It is a task of its own, so it goes on while no client waits.
//!
//! Either revision's way of asking becomes a [`Step::Questions`].

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use serde_json::Value;
use superagent_core::{Code, Object, Result};
use superagent_upstream::{Event, Exchange, Peer, RpcError, Wishes};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::errors;
use super::kept::Tenure;

const BACKLOG: usize = 256;
const OPEN_QUESTIONS: usize = 8;
const ROUNDS: usize = 32;
/// Before repeating a request that the upstream put off without asking anything.
const PAUSE: Duration = Duration::from_millis(250);
/// For an answer while other calls wait, which a client that has gone must not hold up for long.
const ANSWER_TIME: Duration = Duration::from_secs(10 * 60);
/// The name under which a 2025 server's request is put to the client.
const ONLY_QUESTION: &str = "input";

pub(super) enum Step {
    Progress(Value),
    Log(Value),
    Questions(Object, Answerer),
    /// The upstream's own error is apart, since what it means depends on the owner's settings.
    Done(Result<Result<Value, RpcError>>),
}

pub(super) type Answerer = oneshot::Sender<Result<Answers>>;

pub(super) struct Answers {
    pub responses: Object,
    pub wishes: Wishes,
    /// The upstream as it runs now, which may be a later start.
    pub peer: Option<Arc<Peer>>,
}

/// Dropping it cancels the call upstream.
pub(super) struct Job {
    pub tenure: Tenure,
    pub method: &'static str,
    pub steps: Mutex<mpsc::Receiver<Step>>,
    task: AbortOnDropHandle<()>,
}

impl Job {
    pub fn start(tenure: Tenure, peer: Arc<Peer>, method: &'static str, params: Value, wishes: Wishes) -> Arc<Self> {
        let (sender, steps) = mpsc::channel(BACKLOG);
        let connection = tenure.connection.clone();
        let task = tokio::spawn(async move {
            let outcome = converse(peer, &connection, method, params, wishes, &sender).await;
            let _ = sender.send(Step::Done(outcome)).await;
        });
        Arc::new(Self { tenure, method, steps: Mutex::new(steps), task: AbortOnDropHandle::new(task) })
    }

    pub fn cancel(&self) {
        self.task.abort();
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }
}

async fn converse(
    mut peer: Arc<Peer>,
    connection: &str,
    method: &'static str,
    first: Value,
    mut wishes: Wishes,
    steps: &mpsc::Sender<Step>,
) -> Result<Result<Value, RpcError>> {
    let mut params = first.clone();
    for _ in 0..ROUNDS {
        peer.used_by(connection);
        let result = match follow(peer.send(method, params, wishes).await?, steps).await? {
            Ok(result) if result["resultType"] == "input_required" => result,
            reply => return Ok(reply),
        };
        let questions = result["inputRequests"].as_object().cloned().unwrap_or_default();
        if questions.is_empty() {
            tokio::time::sleep(PAUSE).await;
        }
        let answers = ask(questions, steps).await?;
        (wishes, peer) = (answers.wishes, answers.peer.unwrap_or(peer));
        params = first.clone();
        params["inputResponses"] = answers.responses.into();
        if let Some(state) = result.get("requestState") {
            params["requestState"] = state.clone();
        }
    }
    Err(Code::CommandFailed
        .because(format!("The upstream asked for input {ROUNDS} times in one call. Tell the owner.")))
}

async fn follow(mut exchange: Exchange, steps: &mpsc::Sender<Step>) -> Result<Result<Value, RpcError>> {
    // News that nobody takes is dropped, with room left for what must get through.
    let pass_on = |news| {
        if steps.capacity() > OPEN_QUESTIONS + 1 {
            let _ = steps.try_send(news);
        }
    };
    let refusal = |message: String| RpcError { code: -32601, message, data: None };
    let patience = if exchange.holds_up_others() { ANSWER_TIME } else { Duration::MAX };
    let (mut open, mut withdrawals) = (FuturesUnordered::new(), Vec::<(Value, AbortHandle)>::new());
    loop {
        tokio::select! {
            event = exchange.next() => match event {
                Event::Progress(progress) => pass_on(Step::Progress(progress)),
                Event::Log(message) => pass_on(Step::Log(message)),
                Event::Request { id, .. } if withdrawals.len() >= OPEN_QUESTIONS => {
                    exchange.answer(id, Err(refusal("Too many requests wait for the client.".to_owned()))).await;
                }
                Event::Request { id, method, params } => {
                    let (asking, withdrawal) = abortable(tokio::time::timeout(patience, ask_one(method, params, steps)));
                    withdrawals.push((id.clone(), withdrawal));
                    open.push(async move { (id, asking.await) });
                }
                Event::Withdrawn(id) => withdrawals.extract_if(.., |it| it.0 == id).for_each(|it| it.1.abort()),
                Event::Reply(reply) => return Ok(reply),
                Event::Lost(error) => return Err(error),
            },
            Some((id, answer)) = open.next() => {
                let Ok(answer) = answer else { continue };
                withdrawals.retain(|it| it.0 != id);
                let answer = answer.unwrap_or_else(|_| Err(errors::unanswered("it took too long")));
                exchange.answer(id, answer.map_err(|error| refusal(error.message))).await;
            }
        }
    }
}

async fn ask(questions: Object, steps: &mpsc::Sender<Step>) -> Result<Answers> {
    let (answerer, answers) = oneshot::channel();
    let _ = steps.send(Step::Questions(questions, answerer)).await;
    answers.await.map_err(|_| errors::unanswered("it took too long"))?
}

async fn ask_one(method: String, params: Value, steps: &mpsc::Sender<Step>) -> Result<Value> {
    let mut params = if let Value::Object(params) = params { params } else { Object::new() };
    // Its progress token means nothing to the client.
    params.shift_remove("_meta");
    let request = serde_json::json!({ "method": method, "params": params });
    let mut answers = ask(Object::from_iter([(ONLY_QUESTION.to_owned(), request)]), steps).await?;
    let response = answers.responses.shift_remove(ONLY_QUESTION).filter(Value::is_object);
    response.ok_or_else(|| errors::unanswered("inputResponses lacks it"))
}
