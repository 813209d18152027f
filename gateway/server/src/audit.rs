//! Recording calls.
//!
//! A call that can change something is in the store before it runs. The rest are written in
//! batches just after. An entry holds names and codes, never arguments, results or messages, any of
//! which may quote a file or a secret.

use std::time::{Duration, Instant};

use serde_json::Value;
use superagent_auth::http::Throttle;
use superagent_core::{Code, Output, Result, ToolError, text};
use superagent_store::{AuditEntry, Decision, Store};
use tokio::sync::{mpsc, oneshot};

const QUEUE: usize = 4096;
const FIELD_BYTES: usize = 300;
/// Entries are gathered for this long, so that a busy server commits once for many.
const GATHER_TIME: Duration = Duration::from_millis(5);

pub(crate) struct Audit {
    store: Store,
    queue: mpsc::Sender<Job>,
    strangers: Throttle<()>,
}

enum Job {
    Append(AuditEntry),
    Flush(oneshot::Sender<()>),
}

/// The entry of one call, filled in as the call goes.
pub(crate) struct Record {
    entry: AuditEntry,
    started: Instant,
}

impl Record {
    pub fn new(connection: &str, tool: &str) -> Self {
        let entry = AuditEntry {
            id: 0,
            at: crate::now(),
            connection: connection.to_owned(),
            tool: field(tool),
            project_id: None,
            subject: String::new(),
            decision: Decision::Denied,
            reason: "started".to_owned(),
            duration_ms: None,
            evidence: None,
            is_change: false,
        };
        Self { entry, started: Instant::now() }
    }

    pub fn tool(&mut self, name: &str) {
        self.entry.tool = field(name);
    }

    pub fn about(&mut self, project: Option<String>, subject: &str) {
        (self.entry.project_id, self.entry.subject) = (project, field(subject));
    }

    /// An entry of its own for a part of the call.
    pub fn part(&self, subject: &str) -> Self {
        Self {
            entry: AuditEntry { subject: field(subject), is_change: false, ..self.entry.clone() },
            started: self.started,
        }
    }

    /// The store has it already, as it has every call that can change something.
    pub fn is_begun(&self) -> bool {
        self.entry.is_change
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Notes where the owner can see what came of the call.
    pub fn led_to(&mut self, result: &Result<Output>) {
        let fields = match result {
            Ok(Output::Content { meta, .. } | Output::Record(Value::Object(meta))) | Err(ToolError { meta, .. }) => {
                meta
            }
            Ok(_) => return,
        };
        let ids =
            ["commandId", "checkpointId", "jobId", "sessionId", "session_id"].map(|key| fields.get(key)?.as_str());
        let is_ours = |id: &&str| ["cmd-", "k-", "clj_", "ses_"].iter().any(|prefix| id.starts_with(prefix));
        self.entry.evidence = ids.into_iter().flatten().find(is_ours).map(field);
    }

    pub fn decided(&mut self, decision: Decision) {
        self.entry.decision = decision;
    }
}

fn field(text: &str) -> String {
    text::one_line(&text::abridge(text, FIELD_BYTES))
}

impl Audit {
    pub fn start(store: Store) -> Self {
        let (queue, jobs) = mpsc::channel(QUEUE);
        tokio::spawn(write_batches(store.clone(), jobs));
        Self { store, queue, strangers: Throttle::new(1, 20) }
    }

    /// Fails if the store does, and then the call must not run.
    pub async fn begin(&self, record: &mut Record) -> Result<()> {
        if !record.is_begun() {
            let entry = AuditEntry { is_change: true, ..record.entry.clone() };
            record.entry = AuditEntry { id: self.store.begin_audit(&entry).await?, ..entry };
        }
        Ok(())
    }

    pub async fn finish<T>(&self, Record { mut entry, started }: Record, result: Result<T, Code>) {
        entry.duration_ms = Some(started.elapsed().as_secs_f64() * 1000.0);
        entry.reason = result.as_ref().err().map_or("ok", Into::into).to_owned();
        if result.is_err_and(|code| code.is_refusal()) {
            entry.decision = Decision::Denied;
        }
        let AuditEntry { connection, tool, project_id, decision, reason, duration_ms, .. } = &entry;
        tracing::info!(connection, tool, project = project_id, %decision, reason, duration_ms, "call");
        if !entry.is_change {
            let _ = self.queue.send(Job::Append(entry)).await;
        } else if let Err(error) = self.store.finish_audit(&entry).await {
            tracing::error!("the end of a call was not recorded: {error}");
        }
    }

    /// Records something that is no call, such as a sign-in.
    pub async fn note(&self, connection: &str, event: &str, subject: &str, result: Result<(), Code>) {
        let mut record = Record::new(connection, event);
        record.about(None, subject);
        record.decided(Decision::Allowed);
        self.finish(record, result).await;
    }

    /// Records the refusal of someone unknown. Anyone can cause these, so a flood is only sampled.
    pub async fn note_stranger(&self, event: &str, why: &str) {
        if self.strangers.check(&()).is_ok() {
            self.note("unknown", event, why, Err(Code::InvalidCredential)).await;
        }
    }

    /// Returns once all that was recorded so far is in the store.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        if self.queue.send(Job::Flush(done)).await.is_ok() {
            let _ = written.await;
        }
    }
}

async fn write_batches(store: Store, mut queue: mpsc::Receiver<Job>) {
    let mut jobs = Vec::new();
    while queue.recv_many(&mut jobs, QUEUE).await > 0 {
        let (mut entries, mut waiting) = (Vec::new(), Vec::new());
        for job in jobs.drain(..) {
            match job {
                Job::Append(entry) => entries.push(entry),
                Job::Flush(done) => waiting.push(done),
            }
        }
        if !entries.is_empty()
            && let Err(error) = store.append_audit(&entries).await
        {
            tracing::error!("{} calls were not recorded: {error}", entries.len());
        }
        if waiting.is_empty() {
            tokio::time::sleep(GATHER_TIME).await;
        }
        for done in waiting {
            let _ = done.send(());
        }
    }
}
