//! Starting, following and stopping a task's job.

use std::time::Instant;

use serde_json::{Value, json};
use superagent_core::{Call, Code, Result};

use super::Task;
use super::launch::{Launch, News};
use crate::Delegates;
use crate::brain::request::{Action, Request};
use crate::brain::store::{Book, Brain};
use crate::brain::{page, required};
use crate::runs::{Kind, Run, merged};

async fn job_of(launch: Option<&Launch>, delegates: &Delegates, call: &Call) -> Result<Option<Run>> {
    let Some(launch) = launch else { return Ok(None) };
    match delegates.find(call, Kind::Job, launch.job_id.as_ref().unwrap_or(&launch.key)).await {
        Err(error) if error.code == Code::NotFound => Ok(None),
        found => found.map(Some),
    }
}

impl Brain {
    async fn record(&self, id: &str, about: Option<&Launch>, news: News) -> Result<Task> {
        let (id, about) = (id.to_owned(), about.cloned());
        self.update(move |book| book.record(&id, about.as_ref(), news)).await
    }

    /// Brings the task up to date with its job. It starts nothing.
    async fn reconcile(&self, task: Task, delegates: &Delegates, call: &Call) -> Result<Task> {
        let job = match job_of(task.launch.as_ref(), delegates, call).await? {
            Some(job) if task.is_cancelling && job.status.is_live() => Some(delegates.stop(call, &job).await?),
            job => job,
        };
        self.record(&task.id, task.launch.as_ref(), News::Seen(job.map(Box::new))).await
    }

    pub async fn reconcile_all(&self, delegates: &Delegates, call: &Call) -> Result<Value> {
        let mut waiting = self.read(|book| book.tasks(None)).await?;
        waiting.retain(|task| task.open_launch().is_some() || task.is_cancelling && task.status.is_open());
        let mut done = Vec::new();
        while Instant::now() < call.patience().deadline
            && let Some(task) = waiting.pop()
        {
            done.push(self.reconcile(task, delegates, call).await?.summary());
        }
        Ok(merged([page("tasks", &done, None), json!({ "remaining": waiting.len() })]))
    }

    async fn with_job(&self, task: Task, delegates: &Delegates, call: &Call) -> Result<Value> {
        let job = job_of(task.launch.as_ref(), delegates, call).await?.map(|job| job.summary());
        Ok(merged([self.read(move |book| book.describe(&task)).await?, json!({ "job": job })]))
    }
}

impl Request {
    fn beginning(&self, call: &Call) -> Result<impl FnOnce(&Book) -> Result<(String, Launch)> + Send + use<>> {
        let (request, work) = (self.clone(), self.work().map(|work| work.pinned(call)).transpose()?);
        Ok(move |book: &Book| book.begin_launch(&request, work))
    }

    pub(in crate::brain) async fn preview_launch(
        &self,
        brain: &Brain,
        delegates: &Delegates,
        call: &Call,
    ) -> Result<String> {
        match brain.rehearse(self.beginning(call)?).await?.1 {
            Launch { job_id: Some(job), .. } => {
                Ok(format!("Nothing is started: this repeats the call that started {job}."))
            }
            launch => launch.job().preview(delegates, &launch.work.clear(call)?).await,
        }
    }

    pub(in crate::brain) async fn launch(&self, brain: &Brain, delegates: &Delegates, call: &Call) -> Result<Value> {
        // A refusal, or a wait for approval, must leave the task as it is.
        self.preview_launch(brain, delegates, call).await?;
        delegates.check_lasting()?;
        let (id, launch) = brain.update(self.beginning(call)?).await?;
        let started = match &launch.job_id {
            Some(job) => Ok(job.clone()),
            None => async { launch.job().start(delegates, &launch.work.clear(call)?).await.map(|job| job.id) }.await,
        };
        let task = brain.record(&id, Some(&launch), started.clone().map_or(News::NotStarted, News::Started)).await?;
        started?;
        let task = if task.is_cancelling { brain.reconcile(task, delegates, call).await? } else { task };
        brain.with_job(task, delegates, call).await
    }

    pub(in crate::brain) async fn follow_launch(
        &self,
        brain: &Brain,
        delegates: &Delegates,
        call: &Call,
    ) -> Result<Value> {
        let id = required(&self.task_id, "taskId")?.to_owned();
        let mut task = brain.read(move |book| book.task(&id)).await?;
        if self.action != Action::InspectLaunch {
            task = brain.reconcile(task, delegates, call).await?;
        }
        if self.action == Action::RecoverLaunch {
            task = brain.update(move |book| book.give_up_launch(&task.id)).await?;
        }
        brain.with_job(task, delegates, call).await
    }
}
