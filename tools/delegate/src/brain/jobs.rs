//! The `delegate` actions: ordinary jobs, and the promotion of what they made.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_core::boundary::Access;
use superagent_core::{Approval, Call, Capability, Code, Effect, Need, Result, Route, ToolError, gate, text};
use superagent_host::{Body, blocking, io_error};

use super::files::{FILE_BYTES, File, file_path};
use super::request::{Action, Request};
use super::store::Book;
use super::{fitting, given, required, sha256};
use crate::bridge::CliBridge;
use crate::jobs::{Evidence, JobRequest};
use crate::order::{Order, Safety};
use crate::runs::{Kind, Run};
use crate::{Delegates, invalid};

const BATCH_BYTES: usize = 64 << 20;

/// A job as it was asked for. A task keeps it, to run it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub order: Order,
    expected_artifacts: Vec<String>,
    project_id: Option<String>,
    cwd: Option<String>,
}

impl Work {
    pub fn label(&self) -> String {
        self.order.label()
    }

    pub fn job(&self, idempotency_key: Option<String>) -> JobRequest {
        let (order, expected_artifacts) = (self.order.clone(), self.expected_artifacts.clone());
        JobRequest { order, expected_artifacts, idempotency_key, inject_artifacts: true, ..JobRequest::default() }
    }

    pub fn needs(&self) -> Vec<Need> {
        let (job, route) =
            (self.job(None), Route { project_id: self.project_id.clone(), cwd: self.cwd.clone(), workspace: None });
        [Need::Project { route, capabilities: job.capabilities() }].into_iter().chain(job.needs()).collect()
    }

    /// In the project that `call` was routed to, whichever is the default later.
    pub fn pinned(self, call: &Call) -> Result<Self> {
        Ok(Self { project_id: Some(call.permit()?.project().id.to_string()), ..self })
    }

    /// For a retry that names no program.
    pub fn again(&self, request: &Request) -> Result<Self> {
        let is_moved = given(&request.project_id).is_some_and(|id| Some(id) != self.project_id.as_deref());
        if is_moved
            || given(&request.cwd).is_some()
            || request.safety.is_some()
            || !request.expected_artifacts.is_empty()
        {
            return Err(invalid(
                "To change more than `prompt` and `timeoutMs`, give the whole job, with `cli` or `command`.",
            ));
        }
        let prompt = given(&request.prompt).unwrap_or(&self.order.prompt).to_owned();
        let order = Order { prompt, timeout_ms: request.timeout_ms.or(self.order.timeout_ms), ..self.order.clone() };
        Ok(Self { order, ..self.clone() })
    }

    /// The gate's decision as it is now.
    pub fn clear(&self, call: &Call) -> Result<Call> {
        let approval = if call.is_approved() { Approval::Given } else { Approval::None };
        gate::permit(call.standing(), "A job", Effect::Dangerous, &self.needs(), approval, call.patience().clone())
    }
}

impl Request {
    /// `None` if the action starts no job, or the one that its task has kept.
    pub(super) fn work(&self) -> Option<Work> {
        let profile = given(&self.cli).filter(|name| !name.eq_ignore_ascii_case("custom")).map(str::to_owned);
        let names_a_program = profile.is_some() || !self.command.is_empty();
        let starts = matches!(self.action, Action::StartJob | Action::Launch | Action::Autostart);
        let implied = if self.expected_artifacts.is_empty() { Safety::ReadOnly } else { Safety::WorkspaceWrite };
        (starts || self.action == Action::Retry && names_a_program).then(|| Work {
            order: Order {
                profile,
                command: self.command.clone(),
                prompt: self.prompt.clone().unwrap_or_default(),
                safety: self.safety.unwrap_or(implied),
                timeout_ms: self.timeout_ms,
                ..Order::default()
            },
            expected_artifacts: self.expected_artifacts.clone(),
            project_id: given(&self.project_id).map(str::to_owned),
            cwd: given(&self.cwd).map(str::to_owned),
        })
    }

    fn job(&self) -> JobRequest {
        self.work().map(|work| work.job(self.idempotency_key.clone())).unwrap_or_default()
    }

    pub(super) async fn preview_job(&self, delegates: &Delegates, call: &Call) -> Result<String> {
        self.job().preview(delegates, call).await
    }

    pub(super) async fn start_job(&self, delegates: &Delegates, call: &Call) -> Result<Value> {
        delegates.check_lasting()?;
        Ok(self.job().start(delegates, call).await?.summary())
    }

    /// The bridge has the same actions on a job that has started.
    pub(super) fn for_the_bridge(&self) -> Result<CliBridge> {
        let arguments =
            json!({ "action": self.action, "jobId": self.job_id, "wait": self.wait, "offsetBytes": self.offset });
        serde_json::from_value(arguments).map_err(ToolError::internal)
    }

    /// Each artifact to promote, with its path in Brain.
    fn destinations<'r>(&self, job: &'r Run) -> Result<Vec<(&'r Evidence, String)>> {
        let below =
            |folder: &str, artifact: &'r Evidence| Ok((artifact, file_path(&format!("{folder}/{}", artifact.path))?));
        if self.action == Action::PromoteAll {
            let folder = self.folder()?.unwrap_or_else(|| "artifacts".to_owned());
            return job.artifacts.iter().map(|artifact| below(&folder, artifact)).collect();
        }
        let chosen = match (given(&self.source_artifact_path), &job.artifacts[..]) {
            (None, [only]) => Some(only),
            (None, _) => None,
            (Some(source), all) => {
                let source = Path::new(source.trim_start_matches("./"));
                let named = |path: &Path| all.iter().find(|artifact| Path::new(&artifact.path) == path);
                named(source).or_else(|| named(&Path::new(&job.cwd).join(source)))
            }
        };
        let chosen = chosen.ok_or_else(|| {
            let paths: Vec<_> = job.artifacts.iter().map(|artifact| text::quote(&artifact.path)).collect();
            invalid(format!("`sourceArtifactPath` must be one of the job's expected artifacts: {}.", paths.join(", ")))
        })?;
        Ok(vec![if self.folder()?.is_some() { (chosen, self.path()?) } else { below("artifacts", chosen)? }])
    }

    /// Reads the job's outputs, and gives the one transaction that stores them all.
    pub(super) async fn promotion(
        &self,
        delegates: &Delegates,
        call: &Call,
    ) -> Result<impl FnOnce(&Book) -> Result<Value> + Send + use<>> {
        let job = delegates.find(call, Kind::Job, required(&self.job_id, "jobId")?).await?;
        if !job.is_verified() {
            let state = &job.summary()["completionState"];
            return Err(invalid(format!(
                "{} is {state}. Only a verified job's `expectedArtifacts` can be promoted.",
                job.id
            )));
        }
        let call = delegates.clear_for(call, &job, Capability::Read.into())?;
        let (mut outputs, mut room) = (Vec::new(), BATCH_BYTES);
        for (artifact, path) in self.destinations(&job)? {
            let content = as_verified(&call, artifact, room.min(FILE_BYTES)).await?;
            room -= content.len();
            outputs.push((path, content));
        }
        let request = self.clone();
        Ok(move |book: &Book| {
            let store = |(path, content): (String, Vec<u8>)| {
                book.create_file(File { job_id: Some(job.id.clone()), ..request.new_file(book, path)? }, &content)
            };
            let files = outputs.into_iter().map(store).collect::<Result<Vec<_>>>()?;
            Ok(json!({ "jobId": job.id, "promoted": files.len(), "files": fitting(files, 48 << 10) }))
        })
    }
}

async fn as_verified(call: &Call, artifact: &Evidence, most: usize) -> Result<Vec<u8>> {
    let (host, artifact) = (superagent_host::open(call)?, artifact.clone());
    let opened = host.open(&host.root().join(&artifact.path), Access::Read).await?;
    blocking(move || {
        let (mut content, shown) = (Vec::new(), text::quote(&artifact.path));
        match opened.body {
            Body::Whole(bytes) => content = bytes,
            Body::Stream(stream) => {
                stream
                    .take(most as u64 + 1)
                    .read_to_end(&mut content)
                    .map_err(|error| io_error(&opened.path, &error))?;
            }
        }
        if content.len() > most {
            let (one, all) = (FILE_BYTES >> 20, BATCH_BYTES >> 20);
            return Err(Code::TooLarge.because(format!(
                "{shown} doesn't fit: a file has {one} MiB, and a batch {all}. Nothing was promoted."
            )));
        }
        if Some(sha256(&content)) != artifact.after {
            return Err(
                Code::FileChanged.because(format!("{shown} has changed since its job ended. Nothing was promoted."))
            );
        }
        Ok(content)
    })
    .await
}
