//! The owner's view of every connection's jobs and terminal sessions.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Effect, Output, Result, Spec, Tool};

use crate::Delegates;
use crate::runs::log::{self, Window};
use crate::runs::{Kind, merged, rows};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Watch {
    /// A job or a session. With none, they are listed.
    id: Option<String>,
    /// Also give its transcript's events, from this cursor on.
    events_after: Option<u64>,
}

impl Tool for Watch {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_watch_agents",
        "List all jobs and terminal sessions, or look at one.",
    )
    .read_only(true);

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        let Some(id) = self.id else {
            let (jobs, sessions) = (delegates.list(call, Kind::Job).await?, delegates.list(call, Kind::Session).await?);
            return Ok(json!({ "jobs": rows(&jobs, call), "sessions": rows(&sessions, call) }).into());
        };
        let kind = if id.starts_with("clj_") { Kind::Job } else { Kind::Session };
        let run = delegates.find(call, kind, &id).await?;
        let record = if kind == Kind::Job { run.describe() } else { run.observe(false).await };
        let events = match self.events_after {
            Some(after) => delegates.events(&run, after).await?,
            None => None,
        };
        let about =
            json!({ "connection": run.connection, "command": run.order.command, "firstMessage": run.order.prompt });
        Ok(merged([record, about, json!(log::page(&run.log(), Window::default()))].into_iter().chain(events)).into())
    }
}

impl Delegates {
    /// How many jobs are running, and how many sessions.
    pub async fn running(&self, call: &Call) -> Result<[usize; 2]> {
        let count = async |kind| {
            Result::<_>::Ok(self.list(call, kind).await?.iter().filter(|run| run.status.is_live()).count())
        };
        Ok([count(Kind::Job).await?, count(Kind::Session).await?])
    }
}
