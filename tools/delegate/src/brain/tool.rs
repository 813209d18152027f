//! `superagent_brain`: what each action needs, and where it is carried out.

use serde_json::{Value, json};
use superagent_core::{Call, Code, Effect, Need, Output, Result, Service, Spec, Tool, text};

use super::request::Action::*;
use super::request::Request;
use super::store::{Book, Brain};
use super::{fitting, given};
use crate::runs::merged;
use crate::{Delegates, invalid};

impl Request {
    fn only_looks(&self) -> bool {
        match self.action {
            Current | Inspect | Sessions | Files | Read | Storage | Metrics | Retention | ReadBytes | Search
            | Verify | UploadStatus | Tasks | Task | InspectLaunch | Credentials | CredentialHistory => true,
            SetStatus => self.status.is_none() && !self.has_checkpoint(),
            _ => false,
        }
    }

    fn open(&self, delegates: &Delegates, call: &Call) -> Result<Brain> {
        self.check_lengths()?;
        if self.everything && !call.standing().is_owner() {
            return Err(Code::OwnerOnly.because("Only the owner can clean up `everything`. Leave it out."));
        }
        let brain = Brain::open(delegates, call, given(&self.connection))?;
        if given(&self.connection).is_some()
            && !self.only_looks()
            && !matches!(self.action, PrepareCleanup | ConfirmCleanup)
        {
            return Err(invalid(
                "Another connection's Brain can be read and cleaned up, but not changed. Leave `connection` out.",
            ));
        }
        Ok(brain)
    }

    /// All that the action does within the Brain, or first does there.
    pub(super) fn apply(&self, book: &Book) -> Result<Value> {
        match self.action {
            Create => book.create_session(self),
            Current | Inspect => book.inspect_session(self),
            Sessions => book.list_sessions(self),
            ResumeSession => book.resume_session(self),
            Storage => book.storage(),
            Metrics => book.metrics(),
            Files => book.list_files(self),
            Read => book.read_text(self),
            ReadBytes => book.read_bytes(self),
            Write | Import => book.write(self),
            Verify => book.verify(self),
            Annotate | Nominate => book.annotate(self),
            Search => book.search(self),
            BeginUpload => book.begin_upload(self),
            UploadStatus => book.upload_status(self),
            Append => book.append_upload(self),
            FinishUpload => book.finish_upload(self),
            AbortUpload => book.abort_upload(self),
            DropStaleUploads => book.drop_stale_uploads(),
            Retention | PrepareCleanup => book.preview_cleanup(self),
            ConfirmCleanup => book.confirm_cleanup(self),
            Cleanup => Err(invalid("Clean-up takes two steps. Use cleanup.prepare, then cleanup.confirm.")),
            CreateTask => book.create_task(self),
            Tasks => book.list_tasks(self),
            SetStatus if self.only_looks() => book.show_task(self),
            Task | InspectLaunch | Reconcile => book.show_task(self),
            Claim | ResumeTask | SetStatus | Checkpoint | Handoff | Transfer | CancelTask => book.advance_task(self),
            RecoverLaunch => book.may_recover_launch(self),
            Credentials | CredentialHistory => book.show_credentials(self),
            Rotate | Revoke | RecoverCredential => book.change_credential(self),
            ReconcileAll | Launch | Autostart | Retry | StartJob | Job | JobTail | CancelJob | Jobs | Promote
            | PromoteAll => Ok(Value::Null),
        }
    }

    async fn apply_to(&self, brain: &Brain, is_rehearsal: bool) -> Result<Value> {
        let request = self.clone();
        let work = move |book: &Book| request.apply(book);
        match (self.only_looks(), is_rehearsal) {
            (true, _) => brain.read(work).await,
            (false, true) => brain.rehearse(work).await,
            (false, false) => brain.update(work).await,
        }
    }

    /// Without it the owner would be shown the arguments, and the credentials among them be stored.
    fn preview(&self) -> String {
        let line =
            |(name, value): (&String, &Value)| format!("{name}: {}\n", text::abridge(&value.to_string(), 4 << 10));
        let is_set = |(_, value): &(&String, &Value)| ![Value::Null, json!(false), json!([])].contains(value);
        json!(self).as_object().into_iter().flatten().filter(is_set).map(line).collect()
    }
}

impl Tool for Request {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_brain",
        "Brain, this connection's private store outside the projects: scratch files, checksummed artifacts and task handoffs.\n\
         Files: write, read, artifact.import, artifact.annotate, artifact.search. \
         Tasks: task.create gives a credential for each agent; then task.claim, task.checkpoint, task.handoff, task.resume, task.status. \
         task.autostart runs a task as a job, and task.reconcile records its end. \
         delegate.promote copies a verified job's outputs here.",
    )
    .read_only(false)
    .keywords("scratchpad evidence retention")
    .example(r#"{"action":"current"}"#);

    fn effect(&self) -> Effect {
        if self.only_looks() { Effect::Safe } else { Effect::Dangerous }
    }

    fn needs(&self) -> Vec<Need> {
        [Need::Service(Service::Brain)].into_iter().chain(self.work().iter().flat_map(|work| work.needs())).collect()
    }

    fn subject(&self) -> String {
        // A credential that was put in the wrong argument has neither prefix.
        let ids = [(&self.task_id, "task_"), (&self.job_id, "clj_")];
        let ids =
            ids.into_iter().filter_map(|(id, prefix)| given(id).filter(|id| id.starts_with(prefix)).map(str::to_owned));
        let action = json!(self.action).as_str().map(str::to_owned);
        let program = self.work().map(|work| work.label());
        action.into_iter().chain(ids).chain(self.path().ok()).chain(program).collect::<Vec<_>>().join(" ")
    }

    async fn rehearse(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
        let brain = self.open(delegates, call)?;
        match self.action {
            StartJob => return self.preview_job(delegates, call).await.map(Some),
            Launch | Autostart | Retry => return self.preview_launch(&brain, delegates, call).await.map(Some),
            Job | JobTail | CancelJob | Jobs => drop(self.for_the_bridge()?.rehearse(delegates, call).await?),
            Promote | PromoteAll => drop(brain.rehearse(self.promotion(delegates, call).await?).await?),
            _ => drop(self.apply_to(&brain, true).await?),
        }
        Ok(Some(self.preview()))
    }

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        let brain = self.open(delegates, call)?;
        let record = match self.action {
            StartJob => self.start_job(delegates, call).await?,
            Job | JobTail | CancelJob | Jobs => return self.for_the_bridge()?.run(delegates, call).await,
            Promote | PromoteAll => brain.update(self.promotion(delegates, call).await?).await?,
            Launch | Autostart | Retry => self.launch(&brain, delegates, call).await?,
            ReconcileAll => brain.reconcile_all(delegates, call).await?,
            InspectLaunch | Reconcile | CancelTask | RecoverLaunch => {
                self.apply_to(&brain, false).await?;
                self.follow_launch(&brain, delegates, call).await?
            }
            ConfirmCleanup => {
                let deleted = self.apply_to(&brain, false).await?;
                brain.shrink().await;
                deleted
            }
            Storage => {
                let mut record =
                    merged([self.apply_to(&brain, false).await?, json!({ "diskBytes": brain.disk_bytes() })]);
                if call.standing().is_owner() && given(&self.connection).is_none() {
                    record["brains"] = fitting(Brain::all(delegates).await?, 48 << 10).into();
                }
                record
            }
            _ => self.apply_to(&brain, false).await?,
        };
        Ok(record.into())
    }
}
