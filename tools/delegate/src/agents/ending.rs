//! `agents_stop`, `agents_delete` and `agents_prune`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Call, Effect, Output, Result, Spec, Tool};

use super::{named, reply};
use crate::runs::{Kind, Run};
use crate::{Delegates, invalid, now};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    name: String,
}

impl Tool for Stop {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_agents_stop",
        "Kill a terminal session's processes.\nIt replies once they are gone. The output is kept.",
    )
    .example(r#"{"name":"repl"}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn rehearse(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
        named(delegates, call, &self.name).await.map(|_| None)
    }

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        Ok(reply([delegates.stop(call, &named(delegates, call, &self.name).await?).await?.describe()]))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    name: String,
    /// Stop it first, if it runs.
    #[serde(default)]
    force: bool,
}

impl Delete {
    async fn target(&self, delegates: &Delegates, call: &Call) -> Result<Run> {
        let run = named(delegates, call, &self.name).await?;
        if run.status.is_live() && !self.force {
            return Err(invalid("That session is running. Stop it first, or pass `force`."));
        }
        Ok(run)
    }
}

impl Tool for Delete {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_agents_delete",
        "Delete an ended terminal session, and free its name.",
    )
    .example(r#"{"name":"repl"}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn rehearse(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
        self.target(delegates, call).await.map(|_| None)
    }

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        let run = delegates.stop(call, &self.target(delegates, call).await?).await?;
        let deleted = delegates.runs.delete(vec![run.id]).await?;
        Ok(json!({ "name": run.name, "deleted": !deleted.is_empty() }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prune {
    /// Only those that ended at least this long ago.
    #[serde(default, alias = "olderThanMs")]
    older_than_ms: u64,
}

impl Tool for Prune {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_agents_prune",
        "Delete all your ended and orphaned terminal sessions.",
    );

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        let latest = now().saturating_sub_unsigned(self.older_than_ms);
        let sessions = delegates.list(call, Kind::Session).await?.into_iter();
        let old = sessions
            .filter(|run| run.connection == call.standing().connection && run.ended_at.is_some_and(|at| at <= latest));
        let deleted = delegates.runs.delete(old.map(|run| run.id).collect()).await?;
        Ok(json!({ "deleted": deleted.into_iter().map(|run| json!(run.name)).collect::<Value>() }).into())
    }
}
