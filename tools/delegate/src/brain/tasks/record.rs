//! What is kept of a task, and what is shown of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_core::{Millis, Result};

use super::credentials::Agent;
use super::launch::Launch;
use crate::brain::fitting;
use crate::random_id;
use crate::runs::merged;

const EVENTS_KEPT: usize = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    Pending,
    Running,
    Blocked,
    Completed,
    Cancelled,
}

impl Status {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Completed | Self::Cancelled)
    }
}

/// Stored as JSON. A field that a later release adds needs a default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub session: String,
    pub title: String,
    pub status: Status,
    pub owner: Option<String>,
    /// After a handoff, the only agent that may claim it.
    pub offered_to: Option<String>,
    pub checkpoint: Checkpoint,
    pub launch: Option<Launch>,
    pub cancel_requested: bool,
    /// It is cancelled as soon as no job of it runs.
    pub is_cancelling: bool,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub(super) agents: Vec<Agent>,
    pub(super) recovery_hash: String,
    /// Both newest first, and apart, so that a busy task doesn't push out what happened to its credentials.
    pub(super) history: Vec<Event>,
    pub(super) credential_history: Vec<Event>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub note: Option<String>,
    pub next_step: Option<String>,
    pub artifacts: Vec<Artifact>,
    pub agent_id: Option<String>,
    pub at: Option<Millis>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub file_path: String,
    pub sha256: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    at: Millis,
    event: String,
    agent_id: Option<String>,
    note: Option<String>,
}

fn prepend(events: &mut Vec<Event>, at: Millis, event: &str, agent: Option<&str>, note: Option<&str>) {
    events.insert(
        0,
        Event { at, event: event.to_owned(), agent_id: agent.map(str::to_owned), note: note.map(str::to_owned) },
    );
    events.truncate(EVENTS_KEPT);
}

impl Task {
    pub fn new(session: String, title: &str, now: Millis) -> Result<Self> {
        Ok(Self { id: random_id("task")?, session, title: title.to_owned(), created_at: now, ..Self::default() })
    }

    pub fn log(&mut self, now: Millis, event: &str, agent: Option<&str>, note: Option<&str>) {
        self.updated_at = now;
        prepend(&mut self.history, now, event, agent, note);
    }

    pub fn log_credential(&mut self, now: Millis, event: &str, agent: Option<&str>) {
        self.updated_at = now;
        prepend(&mut self.credential_history, now, event, agent, None);
    }

    /// Short enough for a list.
    pub fn summary(&self) -> Value {
        json!({
            "taskId": self.id,
            "sessionId": self.session,
            "title": self.title,
            "status": self.status,
            "owner": self.owner,
            "toAgent": self.offered_to,
            "cancelRequested": self.cancel_requested,
            "launch": self.launch.as_ref().map(Launch::describe),
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
        })
    }

    pub fn describe(&self) -> Value {
        let agents: Vec<_> = self.agents.iter().map(|agent| &agent.id).collect();
        let history = fitting(&self.history, 24 << 10);
        merged([self.summary(), json!({ "agentIds": agents, "checkpoint": self.checkpoint, "history": history })])
    }
}
