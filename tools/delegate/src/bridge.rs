//! `cli_bridge`: jobs and terminal sessions under the predecessor's actions and arguments.

mod job_actions;
mod session_actions;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Capabilities, Capability, Effect, Need, Output, Result, Spec, Tool};

use crate::order::{Order, Safety};
use crate::runs::log::{self, Page, Window};
use crate::runs::{Kind, Run, fitted};
use crate::{Delegates, invalid};

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
enum Action {
    #[serde(rename = "list")]
    List,
    #[serde(rename = "profile.list")]
    Profiles,
    #[serde(rename = "delegate")]
    Delegate,
    #[serde(rename = "delegate.start")]
    Start,
    #[serde(rename = "delegate.jobs")]
    Jobs,
    #[serde(rename = "delegate.get")]
    Job,
    #[serde(rename = "delegate.tail", alias = "delegate.read")]
    JobTail,
    #[serde(rename = "delegate.cancel")]
    Cancel,
    #[serde(rename = "delegate.claims")]
    Claims,
    #[serde(rename = "delegate.recovery")]
    Recovery,
    #[serde(rename = "session.create")]
    Create,
    #[serde(rename = "session.send")]
    Send,
    #[serde(rename = "session.respond")]
    Respond,
    #[serde(rename = "session.tail", alias = "session.read")]
    Tail,
    #[serde(rename = "session.get")]
    Get,
    #[serde(rename = "session.list")]
    Sessions,
    #[serde(rename = "session.export")]
    Export,
    #[serde(rename = "session.config")]
    Config,
    #[serde(rename = "session.resume")]
    Resume,
    #[serde(rename = "session.detach")]
    Detach,
    #[serde(rename = "session.kill")]
    Kill,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum PermissionMode {
    Plan,
    AcceptEdits,
    Auto,
    FullAuto,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CliBridge {
    /// `delegate` starts a job and waits for it; `delegate.start` doesn't wait.
    action: Action,
    /// A profile, such as codex or claude, or `custom` for `binary`.
    #[serde(alias = "profile", alias = "provider")]
    cli: Option<String>,
    /// A program to run in place of a profile. A job's prompt is its standard input.
    binary: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Let `binary` reach the internet.
    #[serde(default)]
    network: bool,
    #[serde(default, alias = "initialMessage")]
    prompt: String,
    /// Goes before the prompt.
    system: Option<String>,
    /// Default: read_only.
    safety: Option<Safety>,
    /// `plan` means read_only, and the others workspace_write. `full-auto` also turns the CLI's own checks off.
    permission_mode: Option<PermissionMode>,
    /// Folders or skills of the project, which the prompt points to.
    #[serde(default)]
    skills: Vec<String>,
    /// Add the project's plan and checklist to the prompt. Default: true.
    inject_artifacts: Option<bool>,
    /// Run the job in a new Git worktree, which the reply's projectId names.
    #[serde(default)]
    worktree: bool,
    /// Files that the job must make or change to end `verified`. No other job can claim them meanwhile.
    #[serde(default)]
    expected_artifacts: Vec<String>,
    /// A repeated start with this key gives the first one's job.
    idempotency_key: Option<String>,
    /// For a job, 30 minutes by default and 2 hours at most.
    timeout_ms: Option<u64>,
    job_id: Option<String>,
    /// A session's id or name.
    #[serde(alias = "name")]
    session_id: Option<String>,
    /// For session.send and session.respond.
    #[serde(alias = "answer")]
    message: Option<String>,
    /// Wait for a job's end, or for a pause in a session's output. Default: true for `delegate`, send and respond.
    wait: Option<bool>,
    /// When a session with no output or input is stopped. Default: 30 minutes; 0 for never.
    #[serde(alias = "setIdleTimeoutMs")]
    idle_timeout_ms: Option<u64>,
    /// Read from this `cursor` of an earlier reply. Default: the latest output.
    #[serde(alias = "since", alias = "after")]
    offset_bytes: Option<u64>,
    max_bytes: Option<usize>,
    #[serde(alias = "tailLimit")]
    tail_lines: Option<usize>,
    /// Keep escape sequences and secrets.
    #[serde(default)]
    raw: bool,
    /// For session.export: an earlier reply's eventsCursor.
    #[serde(default)]
    events_after: u64,
}

impl CliBridge {
    fn profile(&self) -> Option<String> {
        self.cli.clone().filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("custom"))
    }

    fn safety(&self) -> Option<Safety> {
        let implied = |mode| if mode == PermissionMode::Plan { Safety::ReadOnly } else { Safety::WorkspaceWrite };
        self.safety.or(self.permission_mode.map(implied))
    }

    fn order(&self) -> Order {
        let settings = self.env.iter().map(|(name, value)| format!("{name}={value}"));
        let mut command: Vec<_> = self.binary.iter().chain(&self.args).cloned().collect();
        if !self.env.is_empty() && (self.binary.is_some() || self.profile().is_some()) {
            command.splice(..0, ["env".to_owned(), "--".to_owned()].into_iter().chain(settings));
        }
        Order {
            profile: self.profile(),
            command,
            prompt: self.system.iter().map(|system| format!("{system}\n\n")).chain([self.prompt.clone()]).collect(),
            safety: self.safety().unwrap_or_default(),
            skips_permissions: self.permission_mode == Some(PermissionMode::FullAuto),
            network: self.network,
            interactive: self.action == Action::Create,
            timeout_ms: self.timeout_ms,
        }
    }

    fn starts(&self) -> bool {
        matches!(self.action, Action::Delegate | Action::Start | Action::Create)
    }

    async fn target(&self, kind: Kind, delegates: &Delegates, call: &Call) -> Result<Run> {
        let (id, argument) = if kind == Kind::Job { (&self.job_id, "jobId") } else { (&self.session_id, "sessionId") };
        delegates
            .find(call, kind, id.as_ref().ok_or_else(|| invalid(format!("This action needs `{argument}`.")))?)
            .await
    }

    fn page(&self, run: &Run, after: Option<u64>) -> Page {
        let mut page = log::page(&run.log(), Window { after, max_bytes: self.max_bytes, raw: self.raw });
        if let Some(count) = self.tail_lines.filter(|count| *count > 0 && after.is_none()) {
            let start =
                page.output.trim_end_matches('\n').rmatch_indices('\n').nth(count - 1).map_or(0, |(at, _)| at + 1);
            page.output.drain(..start);
        }
        page
    }
}

impl Tool for CliBridge {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_cli_bridge",
        "Delegate work to a coding CLI such as Codex or Claude Code, as a background job or a terminal session.\n\
         Follow a job with delegate.get and delegate.tail. Exit code 0 alone is `unverified`: name `expectedArtifacts`.",
    )
    .needs(Capability::Execute)
    .keywords("subagent gemini opencode")
    .example(r#"{"action":"delegate","cli":"custom","binary":"ls"}"#);

    fn capabilities(&self) -> Capabilities {
        if self.starts() { self.job().capabilities() } else { Capabilities::NONE }
    }

    fn needs(&self) -> Vec<Need> {
        if self.starts() { self.order().needs() } else { Vec::new() }
    }

    fn subject(&self) -> String {
        let target =
            if self.starts() { Some(self.order().label()) } else { self.job_id.clone().or(self.session_id.clone()) };
        format!("{} {}", json!(self.action).as_str().unwrap_or_default(), target.unwrap_or_default())
            .trim_end()
            .to_owned()
    }

    async fn rehearse(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
        use Action::*;
        match self.action {
            List | Profiles | Jobs | Claims | Recovery | Sessions => Ok(None),
            Delegate | Start => self.job().preview(delegates, call).await.map(Some),
            Job | JobTail | Cancel => self.target(Kind::Job, delegates, call).await.map(|_| None),
            Create | Send | Respond | Tail | Get | Export | Config | Resume | Detach | Kill => {
                self.rehearse_session(delegates, call).await
            }
        }
    }

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        use Action::*;
        let record = match self.action {
            List | Profiles => {
                json!({ "profiles": delegates.describe_profiles(call)?, "maxJobs": crate::jobs::most_at_once()? })
            }
            Delegate | Start | Job | JobTail | Cancel => self.on_job(delegates, call).await?,
            Jobs | Claims | Recovery => self.list_jobs(delegates, call).await?,
            Create | Send | Respond | Tail | Get | Sessions | Export | Config | Resume | Detach | Kill => {
                self.on_session(delegates, call).await?
            }
        };
        Ok(fitted(record).into())
    }
}
