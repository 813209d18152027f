//! What jobs and terminal sessions have in common: a record, a log, and a program in the sandbox.

mod access;
mod attend;
mod folder;
mod launch;
pub mod log;
mod normalize;
mod store;

use std::fs::File;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_core::{Call, Millis, Result, ToolError, limits};

pub use self::access::POLL;
pub use self::attend::Ending;
pub use self::launch::Started;
pub use self::normalize::redact;
pub use self::store::{Runs, Seat};
use crate::jobs::Evidence;
use crate::order::Order;
use crate::outcome::Outcome;
use crate::{now, random_id};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    #[default]
    Job,
    Session,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    Starting,
    Running,
    Cancelling,
    Succeeded,
    Failed,
    TimedOut,
    Cancelled,
    /// A job whose gateway ended, or whose host fell out of reach.
    Interrupted,
    VerificationFailed,
    PermissionBlocked,
    Exited,
    Stopped,
    /// A session whose terminal is gone.
    Orphaned,
}

impl Status {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Cancelling)
    }
}

/// Stored as JSON. A field that a later release adds needs a default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Run {
    pub id: String,
    pub kind: Kind,
    pub connection: String,
    /// A session's name, or a job's idempotency key. No two of a connection's have the same.
    pub name: Option<String>,
    pub order: Order,
    /// Of the request as it came, to tell a repeat from another request under the same key.
    pub digest: String,
    pub project_id: String,
    /// Where the project was. Its id may later name another folder.
    pub location: String,
    pub cwd: String,
    pub is_approved: bool,
    pub status: Status,
    /// Why it ended, where the exit code doesn't say.
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub started_at: Millis,
    pub ended_at: Option<Millis>,
    pub idle_timeout_ms: Option<u64>,
    pub resumes: bool,
    pub outcome: Outcome,
    pub artifacts: Vec<Evidence>,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Run {
    pub fn new(kind: Kind, order: Order, call: &Call) -> Result<Self> {
        let mut run = Self {
            id: random_id(if kind == Kind::Job { "clj" } else { "ses" })?,
            kind,
            connection: call.standing().connection.clone(),
            order,
            cwd: call.permit()?.folder().to_string_lossy().into_owned(),
            is_approved: call.is_approved(),
            started_at: now(),
            ..Self::default()
        };
        run.place(call)?;
        Ok(run)
    }

    pub fn place(&mut self, call: &Call) -> Result<()> {
        let project = call.permit()?.project();
        (self.project_id, self.location) = (project.id.to_string(), project.location());
        Ok(())
    }

    /// A profile's private home folder. It is all that the program sees of [`Self::folder`].
    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("log")
    }

    /// For as long as any process holds this, the run is attended. No process id is ever kept.
    pub fn hold(&self) -> Result<File> {
        folder::make(&self.folder)?;
        let lock = File::create(self.folder.join("lock"));
        lock.and_then(|lock| lock.lock_shared().map(|()| lock)).map_err(ToolError::internal)
    }

    fn is_abandoned(&self) -> bool {
        self.status.is_live() && File::open(self.folder.join("lock")).map_or(true, |lock| lock.try_lock().is_ok())
    }

    pub fn end(&mut self, status: Status, reason: Option<String>) {
        (self.status, self.reason, self.ended_at) = (status, reason, Some(now()));
    }

    pub fn describe(&self) -> Value {
        let mut record = self.summary();
        if !self.order.interactive {
            record["finalText"] = json!(self.outcome.final_text.as_deref().map(redact));
            record["providerError"] = json!(self.outcome.provider_error.as_deref().map(redact));
            record["conversationId"] = json!(self.outcome.conversation_id);
        }
        if self.kind == Kind::Job {
            record["artifactEvidence"] = json!(self.artifacts);
        }
        record
    }

    /// Short enough for a list.
    pub fn summary(&self) -> Value {
        let mut record = match self.kind {
            Kind::Job => json!({
                "jobId": self.id,
                "completionState": self.completion(),
                "timedOut": self.status == Status::TimedOut,
            }),
            Kind::Session => json!({
                "sessionId": self.id,
                "name": self.name,
                "mode": if self.order.interactive { "interactive" } else { "headless" },
                "idleTimeoutMs": self.idle_timeout_ms,
            }),
        };
        let common = [
            ("status", json!(self.status)),
            ("cliAlias", json!(self.order.label())),
            ("projectId", json!(self.project_id)),
            ("safety", json!(self.order.safety)),
            ("exitCode", json!(self.exit_code)),
            ("reason", json!(self.reason)),
            ("startedAt", json!(self.started_at)),
            ("endedAt", json!(self.ended_at)),
            ("durationMs", json!(self.ended_at.unwrap_or_else(now) - self.started_at)),
        ];
        common.into_iter().for_each(|(key, value)| record[key] = value);
        record
    }

    pub fn is_verified(&self) -> bool {
        self.status == Status::Succeeded && !self.artifacts.is_empty()
    }

    fn completion(&self) -> String {
        match self.status {
            status if status.is_live() => "pending".to_owned(),
            _ if self.is_verified() => "verified".to_owned(),
            Status::Succeeded => "unverified".to_owned(),
            Status::VerificationFailed => "artifact_verification_failed".to_owned(),
            status => status.to_string(),
        }
    }
}

/// One record with the fields of all.
pub fn merged(parts: impl IntoIterator<Item = Value>) -> Value {
    parts
        .into_iter()
        .filter_map(|part| if let Value::Object(fields) = part { Some(fields) } else { None })
        .flatten()
        .collect()
}

/// Within one reply. What gives way can be read in the output.
pub fn fitted(mut record: Value) -> Value {
    for bulky in ["outputTail", "providerError", "finalText", "screenText"] {
        if record[bulky].as_str().is_some_and(|text| text.len() > 1000)
            && record.to_string().len() > limits::CONTENT_BYTES
        {
            record[bulky] = "[Too long for this reply. Read the output.]".into();
        }
    }
    record
}

/// The first rows of a list, as many as a reply holds, each with its connection if the owner asks.
pub fn rows(runs: &[Run], call: &Call) -> Vec<Value> {
    let (mut live, ended): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.status.is_live());
    live.extend(ended);
    let whose = |run: &Run| call.standing().is_owner().then(|| json!({ "connection": run.connection }));
    let mut room = limits::CONTENT_BYTES;
    let fits = |row: &Value| room.checked_sub(row.to_string().len() + 50).map(|left| room = left).is_some();
    live.into_iter().map(|run| merged([run.summary()].into_iter().chain(whose(run)))).take_while(fits).collect()
}
