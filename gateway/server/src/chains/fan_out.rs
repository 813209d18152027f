//! Work on many nodes at once. Each has an outcome of its own, whatever becomes of the others.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use serde_json::json;
use superagent_core::{Call, Output, Result};
use superagent_host::ssh::Link;
use superagent_store::ChainNode;

use super::Bound;
use super::report::{self, Outcome, State};
use super::step::Step;
use crate::Gateway;

/// Below the commands that a connection may have running, so that its others still fit.
const AT_ONCE: usize = 24;

/// Starts each node as soon as there is room and all that it depends on has succeeded. The nodes
/// come with their dependencies first; a dependency that is not among them counts as done.
pub(super) async fn commands(
    gateway: &Gateway,
    call: &Call,
    bound: &Bound,
    step: impl Fn(&ChainNode) -> Step,
) -> Result<Output> {
    let (nodes, patience) = (&bound.nodes, call.patience());
    let mut outcomes: Vec<_> = nodes.iter().map(|_| Outcome::new(State::NotStarted, "")).collect();
    let mut waiting: Vec<_> = (0..nodes.len()).collect();
    let mut running = FuturesUnordered::new();
    loop {
        let has_time = Instant::now() < patience.deadline && !patience.cancelled.is_cancelled();
        for position in std::mem::take(&mut waiting) {
            let node = &nodes[position];
            let before = nodes.iter().zip(&outcomes).filter(|(other, _)| node.depends_on.contains(&other.id));
            let unmet: Vec<_> = before.filter(|(_, outcome)| outcome.state != State::Ok).collect();
            if let Some((failed, _)) = unmet.iter().find(|(_, it)| matches!(it.state, State::Failed | State::Skipped)) {
                outcomes[position] = Outcome::new(State::Skipped, format!("{} did not succeed.", failed.id));
            } else if unmet.is_empty() && has_time && running.len() < AT_ONCE {
                let step = step(node);
                running.push(async move { (position, step.run(gateway, call).await) });
            } else {
                waiting.push(position);
            }
        }
        let Some((position, result)) = running.next().await else { break };
        outcomes[position] = Outcome::of_command(result);
    }
    report::verdict(bound, &outcomes)
}

pub(super) async fn health(gateway: &Gateway, call: &Call, bound: &Bound, timeout_ms: Option<u64>) -> Output {
    let checks = bound.nodes.iter().map(|node| async move {
        Step::on("check_project_health", json!({ "timeoutMs": timeout_ms }), bound, node).run(gateway, call).await
    });
    report::all(bound, &join_all(checks).await.into_iter().map(Outcome::of_health).collect::<Vec<_>>())
}

pub(super) async fn connect(gateway: &Gateway, call: &Call, bound: &Bound) -> Result<Output> {
    let open = |link: Arc<Link>| async move { link.facts(call.patience()).await.map(|_| "Connected.") };
    on_links(gateway, call, bound, "connect", open).await
}

pub(super) async fn disconnect(gateway: &Gateway, call: &Call, bound: &Bound) -> Result<Output> {
    let close = |link: Arc<Link>| async move {
        link.disconnect();
        Ok("Disconnected. What is running goes on, and the next call connects again.")
    };
    on_links(gateway, call, bound, "disconnect", close).await
}

async fn on_links<F: Future<Output = Result<&'static str>>>(
    gateway: &Gateway,
    call: &Call,
    bound: &Bound,
    what: &str,
    work: impl Fn(Arc<Link>) -> F,
) -> Result<Output> {
    let attempts = bound.nodes.iter().zip(call.permits()).map(|(node, permit)| {
        let attempt = permit.project().ssh().map(|target| work(Link::to(&target)));
        async move {
            let Some(attempt) = attempt else { return Outcome::new(State::Ok, "It is local, and has no connection.") };
            let result = attempt.await;
            bound.record(gateway, call, node, what, &result).await;
            result.map_or_else(|error| Outcome::of_error(&error), |done| Outcome::new(State::Ok, done))
        }
    });
    report::verdict(bound, &join_all(attempts).await)
}
