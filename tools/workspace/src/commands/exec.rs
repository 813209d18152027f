//! `exec_command`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::{Call, Capabilities, Capability, Effect, Output, Result, Spec, Tool};

use super::job::{Progress, Stop};
use super::{Start, missing, report, wait};
use crate::Workspaces;

const USUAL_LIMIT: Duration = Duration::from_mins(30);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ExecCommand {
    /// A bash command line.
    #[serde(alias = "cmd", alias = "commandLine")]
    command: Option<String>,
    /// Reach the internet, as for installing packages.
    #[serde(default)]
    network: bool,
    /// Ask the owner, where `write` needs approval.
    #[serde(default)]
    write: bool,
    /// When to stop it. Default: 30 minutes.
    timeout_ms: Option<u64>,
    /// When to reply if it still runs. Default: 40 s.
    wait_ms: Option<u64>,
    /// In place of `command`: page an earlier one's output.
    command_id: Option<String>,
    #[serde(default)]
    offset_bytes: u64,
    max_bytes: Option<usize>,
}

impl ExecCommand {
    fn start(&self) -> Option<Start<'_>> {
        let command = self.command.as_deref().filter(|_| self.command_id.as_deref().is_none_or(str::is_empty))?;
        Some(Start {
            command,
            network: self.network,
            write: self.write,
            timeout_ms: self.timeout_ms,
            usual_limit: USUAL_LIMIT,
            takes_input: false,
        })
    }
}

impl Tool for ExecCommand {
    type Context = Workspaces;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_exec_command",
        "Run the tests, a build or any shell command in the project's sandbox, for its exit code and output.\n\
         A long one goes on under its commandId. For servers, use superagent_process.",
    )
    .needs(Capability::Execute)
    .listed()
    .keywords("execute terminal bash test build compile script lint install")
    .example(r#"{"command":"ls -l"}"#);

    fn capabilities(&self) -> Capabilities {
        self.start().map(|start| start.capabilities()).unwrap_or_default()
    }

    fn subject(&self) -> String {
        self.start().map(|start| start.subject()).or_else(|| self.command_id.clone()).unwrap_or_default()
    }

    async fn rehearse(&self, workspaces: &Workspaces, call: &Call) -> Result<Option<String>> {
        match self.start() {
            Some(start) => start.preview(workspaces, call).await.map(Some),
            None => workspaces
                .commands
                .find(call, self.command_id.as_deref().ok_or_else(|| missing("command"))?)
                .map(|_| None),
        }
    }

    async fn run(self, workspaces: &Workspaces, call: &Call) -> Result<Output> {
        let Some(start) = self.start() else {
            let job = workspaces.commands.find(call, self.command_id.as_deref().ok_or_else(|| missing("command"))?)?;
            return report::page(&job, self.offset_bytes, self.max_bytes);
        };
        let order = start.order(workspaces, call).await?;
        let (job, is_repeat) = match workspaces.commands.repeated(&order) {
            Some(job) => (job, true),
            None => (start.run(order, workspaces, call).await?, false),
        };
        wait(&job, call, self.wait_ms, Progress::has_outcome).await;
        // Giving up on a repeat is not giving up on the command.
        if call.patience().cancelled.is_cancelled() && !is_repeat {
            job.stop(Stop::Asked);
            job.until(|progress| progress.ended).await;
        }
        job.progress.send_modify(|progress| progress.handed_off = true);
        report::outcome(&job)
    }
}
