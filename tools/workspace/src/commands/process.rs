//! `process`: commands in the background.

use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::gate::pass;
use superagent_core::{Call, Capabilities, Capability, Code, Effect, Output, Result, Spec, Tool, text};
use tokio::io::AsyncWriteExt;

use super::job::{Job, Progress, Stop};
use super::{Start, missing, report, wait};
use crate::Workspaces;

const USUAL_LIMIT: Duration = Duration::from_hours(8);
/// Long enough to see a server fail to start, or a program answer its input.
const GLANCE_MS: u64 = 500;
const INPUT_TIME: Duration = Duration::from_secs(10);
const SEARCHED_BYTES: u64 = 256 << 10;
const MAX_EXPOSED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Start,
    List,
    Read,
    Wait,
    Write,
    Stop,
    Expose,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ProcessTool {
    action: Action,
    /// For start.
    command: Option<String>,
    #[serde(default)]
    network: bool,
    #[serde(default)]
    write: bool,
    /// For start: when to stop it. Default: 8 hours.
    timeout_ms: Option<u64>,
    #[serde(alias = "processId", alias = "id")]
    command_id: Option<String>,
    offset_bytes: Option<u64>,
    max_bytes: Option<usize>,
    /// For start and wait: reply once the output has this text.
    until: Option<String>,
    wait_ms: Option<u64>,
    /// For write. Include the newline.
    input: Option<String>,
    /// For write: then end its input.
    #[serde(default)]
    close: bool,
    /// For expose: the port to show the owner.
    port: Option<u16>,
}

impl Tool for ProcessTool {
    type Context = Workspaces;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_process",
        "Start, list, read, wait for, write to or stop background processes, such as a dev server, or expose its port to the owner and your browser.",
    )
    .needs(Capability::Execute)
    .listed()
    .keywords("daemon watch kill stdin forward preview")
    .example(r#"{"action":"start","command":"ls -l"}"#);

    /// Looking at one's own process, or ending it, needs nothing more.
    fn capabilities(&self) -> Capabilities {
        if self.action == Action::Start { self.start().capabilities() } else { Capabilities::NONE }
    }

    fn subject(&self) -> String {
        self.command_id.clone().unwrap_or_else(|| self.start().subject())
    }

    async fn rehearse(&self, workspaces: &Workspaces, call: &Call) -> Result<Option<String>> {
        match self.action {
            Action::Start => self.start().preview(workspaces, call).await.map(Some),
            Action::List => Ok(None),
            Action::Write => {
                let job = self.steered(workspaces, call)?;
                let (project, command) = (&job.order.lease.project.id, &job.order.command);
                Ok(Some(format!(
                    "To the running command {} in {project}:\n{command}\nsend:\n{}",
                    job.id,
                    self.input.as_deref().unwrap_or_default()
                )))
            }
            _ => self.job(workspaces, call).map(|_| None),
        }
    }

    async fn run(self, workspaces: &Workspaces, call: &Call) -> Result<Output> {
        match self.action {
            Action::Start => {
                let start = self.start();
                let job = start.run(start.order(workspaces, call).await?, workspaces, call).await?;
                let patience = self.wait_ms.or(self.until.is_none().then_some(GLANCE_MS));
                wait(&job, call, patience, |progress| progress.has_outcome() || self.has_said(&job, 0)).await;
                job.progress.send_modify(|progress| progress.handed_off = true);
                report::outcome(&job)
            }
            Action::List => {
                Ok(json!({ "processes": workspaces.commands.of(call).iter().map(|job| row(job)).collect::<Vec<_>>() })
                    .into())
            }
            Action::Read => report::page(&*self.job(workspaces, call)?, self.offset_bytes.unwrap_or(0), self.max_bytes),
            Action::Wait => {
                let job = self.job(workspaces, call)?;
                // If its shell has already left, it is what the shell left behind that is waited for.
                let had_outcome = job.progress().has_outcome();
                let is_over = |progress: &Progress| if had_outcome { progress.ended } else { progress.has_outcome() };
                wait(&job, call, self.wait_ms, |progress| {
                    is_over(progress) || self.has_said(&job, self.offset_bytes.unwrap_or(0))
                })
                .await;
                self.offset_bytes
                    .map_or_else(|| report::outcome(&job), |offset| report::page(&job, offset, self.max_bytes))
            }
            Action::Write => self.write(&*self.steered(workspaces, call)?, call).await,
            Action::Stop => {
                let job = self.job(workspaces, call)?;
                job.stop(Stop::Asked);
                job.until(|progress| progress.ended).await;
                Ok(row(&job).into())
            }
            Action::Expose => self.expose(&*self.job(workspaces, call)?).await,
        }
    }
}

impl ProcessTool {
    fn start(&self) -> Start<'_> {
        let command = self.command.as_deref().unwrap_or_default();
        Start {
            command,
            network: self.network,
            write: self.write,
            timeout_ms: self.timeout_ms,
            usual_limit: USUAL_LIMIT,
            takes_input: true,
        }
    }

    fn job(&self, workspaces: &Workspaces, call: &Call) -> Result<Arc<Job>> {
        workspaces.commands.find(call, self.command_id.as_deref().ok_or_else(|| missing("commandId"))?)
    }

    /// Input to a shell is a new command. So what needed the owner's approval to start needs it to be steered.
    fn steered(&self, workspaces: &Workspaces, call: &Call) -> Result<Arc<Job>> {
        let job = self.job(workspaces, call)?;
        let lease = &job.order.lease;
        let held = call.standing().grant(&lease.project.id).map(|grant| grant.outright()).unwrap_or_default();
        let asked = (lease.capabilities - (lease.outright & held)).iter();
        let passes: Vec<_> = asked.map(|capability| pass::on_project(lease.project.granted_as(), capability)).collect();
        if !call.is_approved() && !passes.iter().all(|pass| call.standing().passes.contains(pass)) {
            let held = Code::ApprovalRequired.because("The owner must approve input to a process that they approved.");
            return Err(held.with(pass::KEY, passes));
        }
        Ok(job)
    }

    fn has_said(&self, job: &Job, from: u64) -> bool {
        self.until.as_ref().is_some_and(|wanted| {
            let log = job.log.lock();
            let latest = log.read(from.max(log.total().saturating_sub(SEARCHED_BYTES)), SEARCHED_BYTES as usize);
            latest.is_ok_and(|(_, output)| output.contains_str(wanted))
        })
    }

    async fn write(&self, job: &Job, call: &Call) -> Result<Output> {
        let before = job.log.lock().total();
        let send = async {
            let mut input = job.input.lock().await;
            let sent = input.as_mut()?.write_all(self.input.as_deref().unwrap_or_default().as_bytes()).await.ok();
            input.take_if(|_| self.close);
            sent
        };
        let sent = tokio::time::timeout(INPUT_TIME, send)
            .await
            .map_err(|_| Code::Timeout.because("The process is not reading its input. A part may have arrived."))?;
        sent.ok_or_else(|| {
            Code::InvalidArguments
                .because("The process takes no input: it has ended or closed it, or exec_command started it.")
        })?;
        let patience = self.wait_ms.or(self.until.is_none().then_some(GLANCE_MS));
        wait(job, call, patience, |progress| progress.ended || self.has_said(job, before)).await;
        report::page(job, before, self.max_bytes)
    }

    async fn expose(&self, job: &Job) -> Result<Output> {
        let port = self.port.filter(|port| *port > 0).ok_or_else(|| missing("port"))?;
        let network = job.network.lock().clone();
        let network = network.ok_or_else(|| {
            Code::UnsupportedOperation
                .because("The process has ended, or has no private loopback to expose a port from.")
        })?;
        let forwarded = network
            .expose(port)
            .await
            .map_err(|error| Code::IoError.because(format!("No port could be opened: {error}.")))?;
        let mut exposed = job.exposed.lock();
        if exposed.len() >= MAX_EXPOSED && !exposed.contains_key(&port) {
            return Err(Code::TooLarge.because(format!("A process exposes at most {MAX_EXPOSED} ports.")));
        }
        let (outer, _) = exposed.entry(port).or_insert(forwarded);
        Ok(json!({ "commandId": job.id, "port": port, "hostPort": outer, "url": format!("http://127.0.0.1:{outer}/") })
            .into())
    }
}

fn row(job: &Job) -> Value {
    let progress = job.progress();
    let exposed: Vec<_> =
        job.exposed.lock().iter().map(|(port, (outer, _))| json!({ "port": port, "hostPort": outer })).collect();
    json!({
        "commandId": job.id,
        "projectId": job.order.lease.project.id,
        "command": text::abridge(&job.order.command, 200),
        "state": report::state(progress),
        "exitCode": progress.exit_code,
        "ageMs": job.started.elapsed().as_millis(),
        "outputBytes": job.log.lock().total(),
        "exposed": exposed,
    })
}
