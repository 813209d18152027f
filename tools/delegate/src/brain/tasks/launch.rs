//! A task's job, as the task records it.
//!
//! An attempt is written down before its job starts, and gives the job its idempotency key. So
//! after a crash between the two, the job is found by that key or was never started.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result};

use super::{MAX_TASKS, Status, Task};
use crate::brain::given;
use crate::brain::jobs::Work;
use crate::brain::request::{Action, Request};
use crate::brain::store::Book;
use crate::invalid;
use crate::jobs::JobRequest;
use crate::runs::Run;

/// Longer than any call. Until then a launch with no job may still get one.
const STARTING_TIME: Millis = 60_000;
const NOT_STARTED: &str = "not_started";

#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub attempt: u32,
    pub key: String,
    pub work: Work,
    /// The task as it stood, for work with no prompt of its own.
    brief: String,
    at: Millis,
    pub job_id: Option<String>,
    /// The job's `completionState`, once it has been reconciled.
    outcome: Option<String>,
}

impl Launch {
    pub fn job(&self) -> JobRequest {
        let mut job = self.work.job(Some(self.key.clone()));
        if job.order.prompt.trim().is_empty() {
            job.order.prompt.clone_from(&self.brief);
        }
        job
    }

    pub fn describe(&self) -> Value {
        let state = self.outcome.as_deref().unwrap_or(if self.job_id.is_some() { "started" } else { "starting" });
        json!({ "attempt": self.attempt, "state": state, "jobId": self.job_id, "cliAlias": self.work.label(), "at": self.at })
    }

    fn never_started(&self) -> bool {
        self.outcome.as_deref() == Some(NOT_STARTED)
    }

    fn is_overdue(&self, now: Millis) -> bool {
        self.job_id.is_none() && self.outcome.is_none() && now - self.at >= STARTING_TIME
    }
}

impl Task {
    /// One whose end is not recorded.
    pub fn open_launch(&self) -> Option<&Launch> {
        self.launch.as_ref().filter(|launch| launch.outcome.is_none())
    }

    fn brief(&self) -> String {
        let parts = [("So far", &self.checkpoint.note), ("Next", &self.checkpoint.next_step)];
        let parts = parts.into_iter().filter_map(|(name, text)| Some(format!("\n\n{name}: {}", text.as_ref()?)));
        [self.title.clone()].into_iter().chain(parts).collect()
    }

    /// The launch that `request` only repeats.
    fn repeated(&self, request: &Request, work: Option<&Work>, now: Millis) -> Result<Option<Launch>> {
        let Some(launch) = self.launch.as_ref().filter(|launch| !launch.never_started()) else { return Ok(None) };
        let is_the_same = work.is_none_or(|work| *work == launch.work);
        let problem = match request.action {
            _ if launch.is_overdue(now) => {
                return Err(Code::OutcomeUnknown.because("An earlier launch was cut short. Use task.launch.recover."));
            }
            Action::Retry if launch.outcome.is_some() => return Ok(None),
            Action::Retry if launch.job_id.is_some() || !is_the_same => {
                "The task's job has no recorded end. Use task.reconcile first."
            }
            _ if is_the_same => return Ok(Some(launch.clone())),
            _ => "The task has had another job. Use task.retry for a further one.",
        };
        Err(Code::AlreadyExists.because(problem))
    }

    fn begin_launch(&mut self, request: &Request, work: Option<Work>, agent: &str, now: Millis) -> Result<Launch> {
        if request.action == Action::Autostart {
            self.claim(agent, now)?;
        }
        self.check_owner(agent)?;
        if self.is_cancelling {
            return Err(invalid("The task is being cancelled. task.reconcile finishes that."));
        }
        let work = match (work, &self.launch) {
            (Some(work), _) => work,
            (None, Some(last)) => last.work.again(request)?,
            (None, None) => return Err(invalid("The task has had no job. Use task.autostart.")),
        };
        if request.action == Action::Retry {
            request.check_confirmed("The last attempt may have left changes, and this runs the work again.")?;
        }
        // Should one that is thought never to have started exist after all, its key refuses a second.
        let attempt = self.launch.as_ref().map_or(1, |last| last.attempt + u32::from(!last.never_started()));
        let key = format!("{}/{attempt}", self.id);
        self.status = Status::Running;
        self.log(now, &format!("attempt {attempt} launched"), Some(agent), given(&request.note));
        Ok(self
            .launch
            .insert(Launch { attempt, key, work, brief: self.brief(), at: now, job_id: None, outcome: None })
            .clone())
    }

    fn end_launch(&mut self, outcome: &str, now: Millis) {
        let Some(launch) = &mut self.launch else { return };
        launch.outcome = Some(outcome.to_owned());
        let event = format!("attempt {} ended: {outcome}", launch.attempt);
        self.status = if outcome == "verified" { Status::Completed } else { Status::Blocked };
        self.log(now, &event, None, None);
    }
}

/// What has been learnt of a launch.
pub enum News {
    Started(String),
    NotStarted,
    /// Its job as it is now, if there is one.
    Seen(Option<Box<Run>>),
}

impl Book<'_> {
    /// Gives the task's id, and the launch whose job is to be started unless it has one.
    pub fn begin_launch(&self, request: &Request, work: Option<Work>) -> Result<(String, Launch)> {
        let mut task = self.requested_task(request)?;
        let agent = task.authenticate(request, self.now)?;
        if let Some(launch) = task.repeated(request, work.as_ref(), self.now)? {
            if launch.job_id.is_none() {
                task.check_owner(&agent)?;
            }
            return Ok((task.id, launch));
        }
        let launch = task.begin_launch(request, work, &agent, self.now)?;
        self.save(&task)?;
        self.check_room("tasks", MAX_TASKS).map(|()| (task.id, launch))
    }

    /// `about` is the launch as it was before the news was sought. Another call may have moved the task on since.
    pub fn record(&self, id: &str, about: Option<&Launch>, news: News) -> Result<Task> {
        let mut task = self.task(id)?;
        let is_open = task.status.is_open();
        if let Some((launch, about)) =
            task.launch.as_mut().zip(about).filter(|(now, then)| is_open && now.key == then.key)
        {
            match news {
                _ if launch.outcome.is_some() && !launch.never_started() => {}
                News::Started(job) => (launch.job_id, launch.outcome) = (Some(job), None),
                News::Seen(Some(job)) => {
                    (launch.job_id, launch.outcome) = (Some(job.id.clone()), None);
                    if !job.status.is_live() {
                        task.end_launch(job.summary()["completionState"].as_str().unwrap_or_default(), self.now);
                    }
                }
                News::Seen(None) if about.job_id.is_some() => task.end_launch("lost", self.now),
                News::NotStarted if launch.job_id.is_none() => task.end_launch(NOT_STARTED, self.now),
                News::Seen(None) | News::NotStarted => {}
            }
        }
        if task.is_cancelling && task.status.is_open() && task.open_launch().is_none() {
            task.status = Status::Cancelled;
            task.log(self.now, "cancelled", None, None);
        }
        self.save(&task).map(|()| task)
    }

    pub fn may_recover_launch(&self, request: &Request) -> Result<Value> {
        let task = self.requested_task(request)?;
        task.authenticate_or_recover(request, self.now)?;
        request.check_confirmed("If no job of the launch is found, it is recorded as never started.")?;
        Ok(Value::Null)
    }

    /// For a launch of which no job was found.
    pub fn give_up_launch(&self, id: &str) -> Result<Task> {
        let task = self.task(id)?;
        match task.open_launch().filter(|launch| launch.job_id.is_none()) {
            Some(launch) if launch.is_overdue(self.now) => self.record(id, Some(launch), News::NotStarted),
            Some(_) => Err(Code::ServerBusy.because("The job may still be starting. Try again in a minute.")),
            None => Ok(task),
        }
    }
}
