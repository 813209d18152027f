//! The actions and arguments of `superagent_brain`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use superagent_core::Result;

use super::tasks::Status;
use crate::invalid;
use crate::order::Safety;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    #[serde(rename = "create")]
    Create,
    #[serde(rename = "current")]
    Current,
    #[serde(rename = "inspect")]
    Inspect,
    #[serde(rename = "list")]
    Sessions,
    #[serde(rename = "session.resume")]
    ResumeSession,
    #[serde(rename = "files")]
    Files,
    #[serde(rename = "read")]
    Read,
    #[serde(rename = "write")]
    Write,
    #[serde(rename = "storage")]
    Storage,
    #[serde(rename = "metrics")]
    Metrics,
    #[serde(rename = "retention.preview")]
    Retention,
    #[serde(rename = "cleanup")]
    Cleanup,
    #[serde(rename = "cleanup.prepare")]
    PrepareCleanup,
    #[serde(rename = "cleanup.confirm")]
    ConfirmCleanup,
    #[serde(rename = "artifact.import")]
    Import,
    #[serde(rename = "artifact.read")]
    ReadBytes,
    #[serde(rename = "artifact.annotate")]
    Annotate,
    #[serde(rename = "artifact.search")]
    Search,
    #[serde(rename = "artifact.recover")]
    Verify,
    #[serde(rename = "memory.candidate")]
    Nominate,
    #[serde(rename = "transfer.begin")]
    BeginUpload,
    #[serde(rename = "transfer.status")]
    UploadStatus,
    #[serde(rename = "transfer.append")]
    Append,
    #[serde(rename = "transfer.finish")]
    FinishUpload,
    #[serde(rename = "transfer.abort")]
    AbortUpload,
    #[serde(rename = "transfer.gc")]
    DropStaleUploads,
    #[serde(rename = "delegate.start")]
    StartJob,
    #[serde(rename = "delegate.get")]
    Job,
    #[serde(rename = "delegate.tail")]
    JobTail,
    #[serde(rename = "delegate.cancel")]
    CancelJob,
    #[serde(rename = "delegate.jobs")]
    Jobs,
    #[serde(rename = "delegate.promote")]
    Promote,
    #[serde(rename = "delegate.promote.batch")]
    PromoteAll,
    #[serde(rename = "task.create")]
    CreateTask,
    #[serde(rename = "task.list")]
    Tasks,
    #[serde(rename = "task.get")]
    Task,
    #[serde(rename = "task.claim")]
    Claim,
    #[serde(rename = "task.status")]
    SetStatus,
    #[serde(rename = "task.checkpoint")]
    Checkpoint,
    #[serde(rename = "task.handoff")]
    Handoff,
    #[serde(rename = "task.transfer")]
    Transfer,
    #[serde(rename = "task.resume")]
    ResumeTask,
    #[serde(rename = "task.delegate.start")]
    Launch,
    #[serde(rename = "task.autostart")]
    Autostart,
    #[serde(rename = "task.retry")]
    Retry,
    #[serde(rename = "task.reconcile")]
    Reconcile,
    #[serde(rename = "task.reconcile.all")]
    ReconcileAll,
    #[serde(rename = "task.cancel.request")]
    CancelTask,
    #[serde(rename = "task.launch.inspect")]
    InspectLaunch,
    #[serde(rename = "task.launch.recover")]
    RecoverLaunch,
    #[serde(rename = "task.credential.status")]
    Credentials,
    #[serde(rename = "task.credential.rotate")]
    Rotate,
    #[serde(rename = "task.credential.revoke")]
    Revoke,
    #[serde(rename = "task.credential.audit")]
    CredentialHistory,
    #[serde(rename = "task.credential.recover")]
    RecoverCredential,
}

/// Serialized, it is what the owner sees and the control store keeps of a call that waits for approval.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    pub action: Action,
    /// Default: the current session. For search, clean-up and task.list: all of them.
    pub session_id: Option<String>,
    /// Under scratch/, artifacts/ or evidence/. For `files`, clean-up and a batch, it can be a folder.
    pub file_path: Option<String>,
    /// Short for the `filePath` artifacts/NAME.
    pub filename: Option<String>,
    pub content: Option<String>,
    /// At most 5 MiB of bytes. transfer.begin takes a larger file in parts.
    pub base64: Option<String>,
    #[serde(default)]
    pub overwrite: bool,
    /// An earlier reply's nextOffset.
    pub offset: Option<u32>,
    pub transfer_id: Option<String>,
    pub total_bytes: Option<u32>,
    /// Of the whole file, in hexadecimal.
    pub sha256: Option<String>,
    pub summary: Option<String>,
    pub tags: Option<Vec<String>>,
    /// Words that must all be in a file's path, summary, tags or text.
    pub query: Option<String>,
    /// Clean up what has not changed for this long. Default: 30.
    pub days: Option<u16>,
    /// From cleanup.prepare. It works once, within 60 seconds.
    #[serde(skip_serializing)]
    pub challenge: Option<String>,
    /// A job's profile, such as codex or claude.
    pub cli: Option<String>,
    /// A program and its arguments, in place of `cli`.
    #[serde(default)]
    pub command: Vec<String>,
    /// For a task's job, the default is the task's title and checkpoint.
    pub prompt: Option<String>,
    /// Where a job runs. Default: the current project.
    pub project_id: Option<String>,
    pub cwd: Option<String>,
    /// Default: workspace_write with `expectedArtifacts`, else read_only.
    pub safety: Option<Safety>,
    /// Files of the project that a job must make or change. Only these can be promoted.
    #[serde(default)]
    pub expected_artifacts: Vec<String>,
    pub timeout_ms: Option<u64>,
    pub idempotency_key: Option<String>,
    pub job_id: Option<String>,
    /// For delegate.get: wait for the job's end.
    pub wait: Option<bool>,
    /// Which of a job's expected artifacts to promote.
    pub source_artifact_path: Option<String>,
    /// Of a new task or session.
    pub title: Option<String>,
    pub task_id: Option<String>,
    /// Who may work on a new task. Default: main.
    #[serde(default)]
    pub agent_ids: Vec<String>,
    pub agent_id: Option<String>,
    pub to_agent: Option<String>,
    pub status: Option<Status>,
    pub note: Option<String>,
    pub next_step: Option<String>,
    /// Files of the task's session that a checkpoint rests on.
    pub artifact_paths: Option<Vec<String>>,
    /// From task.create. Changing a task needs it. It lasts 24 hours.
    #[serde(skip_serializing)]
    pub agent_credential: Option<String>,
    /// From task.create. It replaces or revokes an agent's credential.
    #[serde(skip_serializing)]
    pub owner_recovery_credential: Option<String>,
    /// task.retry, task.launch.recover and task.credential.recover need it.
    #[serde(default)]
    pub confirm: bool,
    // The owner's, and so not advertised: whose Brain is meant, and that a clean-up spares nothing.
    #[schemars(skip)]
    pub connection: Option<String>,
    #[schemars(skip)]
    #[serde(default)]
    pub everything: bool,
}

impl Request {
    pub fn check_lengths(&self) -> Result<()> {
        let texts = [
            ("title", &self.title, 160),
            ("query", &self.query, 160),
            ("summary", &self.summary, 800),
            ("note", &self.note, 1000),
            ("nextStep", &self.next_step, 500),
        ];
        let lists = [
            ("tags", self.tags.as_ref(), 10),
            ("artifactPaths", self.artifact_paths.as_ref(), 10),
            ("agentIds", Some(&self.agent_ids), 12),
        ];
        let texts = texts
            .map(|(name, text, most)| (name, text.iter().flat_map(|text| text.chars()).count(), most, "characters"));
        let lists = lists.map(|(name, list, most)| (name, list.map_or(0, Vec::len), most, "entries"));
        let tags = self.tags.iter().flatten().map(|tag| ("tags", tag.chars().count(), 40, "characters in each"));
        match texts.into_iter().chain(lists).chain(tags).find(|(_, length, most, _)| length > most) {
            Some((name, _, most, unit)) => Err(invalid(format!("`{name}` has at most {most} {unit}."))),
            None => Ok(()),
        }
    }

    pub fn check_confirmed(&self, consequence: &str) -> Result<()> {
        if self.confirm { Ok(()) } else { Err(invalid(format!("{consequence} Repeat this with `confirm: true`."))) }
    }
}
