//! `agents_list`, `agents_output` and `agents_wait`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Call, Effect, Output, Result, Spec, Tool};

use super::{named, reply, snake};
use crate::Delegates;
use crate::runs::log::{self, Window};
use crate::runs::{Kind, rows};
use crate::terminal::Until;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Tool for List {
    type Context = Delegates;

    const SPEC: Spec =
        Spec::new(Effect::Dangerous, "superagent_agents_list", "List your terminal sessions, running ones first.")
            .read_only(true);

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        let sessions = delegates.list(call, Kind::Session).await?;
        let agents: Value = rows(&sessions, call).into_iter().map(snake).collect();
        Ok(json!({ "agents": agents, "total": sessions.len() }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadOutput {
    name: String,
    /// The `cursor` of an earlier reply. Default: the start.
    #[serde(default)]
    after: u64,
    /// Default: 12,000, and at most 24,000.
    #[serde(alias = "maxBytes", alias = "limit")]
    max_bytes: Option<usize>,
    /// Keep escape sequences and secrets.
    #[serde(default)]
    raw: bool,
    /// For Codex and Claude Code: give turns, tool calls and to-dos from this `events_cursor` on, in place of output. Start at 0.
    #[serde(alias = "eventsAfter")]
    events_after: Option<u64>,
}

impl Tool for ReadOutput {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_agents_output",
        "Read a terminal session's output by cursor, its screen, or its transcript's events.",
    )
    .read_only(true)
    .example(r#"{"name":"repl"}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn rehearse(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
        named(delegates, call, &self.name).await.map(|_| None)
    }

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        let run = named(delegates, call, &self.name).await?;
        let read = match self.events_after {
            Some(after) => delegates.events(&run, after).await?.unwrap_or_else(|| json!({ "events": null })),
            None => json!(log::page(
                &run.log(),
                Window { after: Some(self.after), max_bytes: self.max_bytes, raw: self.raw }
            )),
        };
        Ok(reply([run.observe(self.raw).await, read]))
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Condition {
    Idle,
    Exit,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    name: String,
    /// `idle` is a pause in its output. Default: that for an interactive session, else `exit`.
    until: Option<Condition>,
    /// In place of `until`: wait for this text.
    #[serde(alias = "pattern")]
    text: Option<String>,
    /// Look for `text`, and give the output, only from this cursor on.
    after: Option<u64>,
    /// Default and most: 40 s.
    #[serde(alias = "timeoutMs")]
    timeout_ms: Option<u64>,
}

impl Tool for Wait {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_agents_wait",
        "Wait until a terminal session is idle, prints a text or exits, and read it.",
    )
    .read_only(true)
    .example(r#"{"name":"repl","text":">>>"}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn rehearse(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
        named(delegates, call, &self.name).await.map(|_| None)
    }

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        let run = named(delegates, call, &self.name).await?;
        let until = match (self.text.filter(|text| !text.is_empty()), self.until) {
            (Some(text), _) => Until::Text(text, self.after),
            (None, Some(Condition::Idle)) => Until::Quiet,
            (None, None) if run.order.interactive => Until::Quiet,
            (None, _) => Until::Exit,
        };
        let (run, is_reached) =
            delegates.wait_until(call, &run, &until, self.timeout_ms.map(Duration::from_millis)).await?;
        let page = log::page(&run.log(), Window { after: self.after, ..Window::default() });
        let verdict = json!({ "reached": is_reached, "timedOut": !is_reached && run.status.is_live() });
        Ok(reply([verdict, run.observe(false).await, json!(page)]))
    }
}
