//! Tasks: work that several agents of one connection pass between them, one owner at a time.

mod credentials;
mod launch;
mod record;
mod running;

use rusqlite::params;
use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result, text};

use self::record::Artifact;
pub use self::record::{Status, Task};
use super::files::file_path;
use super::request::{Action, Request};
use super::store::Book;
use super::{given, page, required};
use crate::invalid;
use crate::runs::merged;

const MAX_TASKS: i64 = 500;

impl Book<'_> {
    /// Newest first. With no session, those of all.
    pub fn tasks(&self, session: Option<&str>) -> Result<Vec<Task>> {
        self.select("SELECT record FROM tasks WHERE session = ifnull(?1, session) ORDER BY rowid DESC", [session])
    }

    fn task(&self, id: &str) -> Result<Task> {
        let task = self.select("SELECT record FROM tasks WHERE id = ?1", [id])?.pop();
        task.ok_or_else(|| {
            Code::NotFound.because(format!("Your Brain has no task {}. task.list shows those it has.", text::quote(id)))
        })
    }

    fn requested_task(&self, request: &Request) -> Result<Task> {
        self.task(required(&request.task_id, "taskId")?)
    }

    fn save(&self, task: &Task) -> Result<()> {
        let record = json!(task).to_string();
        let put = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE SET size = ?3, record = ?4";
        self.execute(put, params![task.id, task.session, record.len() as i64, record]).map(drop)
    }

    pub fn create_task(&self, request: &Request) -> Result<Value> {
        let mut task = Task::new(self.session(&request.session_id)?, required(&request.title, "title")?, self.now)?;
        let credentials = task.enrol(&request.agent_ids, self.now)?;
        self.checkpoint(&mut task, request, None)?;
        task.log(self.now, "created", None, None);
        self.save(&task)?;
        self.check_room("tasks", MAX_TASKS)?;
        Ok(merged([self.describe(&task)?, credentials]))
    }

    pub fn list_tasks(&self, request: &Request) -> Result<Value> {
        let tasks = self.tasks(self.session_if_named(&request.session_id)?.as_deref())?;
        let wanted = tasks.iter().filter(|task| request.status.is_none_or(|status| status == task.status));
        Ok(page("tasks", &wanted.map(Task::summary).collect::<Vec<_>>(), request.offset))
    }

    pub fn show_task(&self, request: &Request) -> Result<Value> {
        self.describe(&self.requested_task(request)?)
    }

    /// With whether each of the checkpoint's files is still what it was then.
    fn describe(&self, task: &Task) -> Result<Value> {
        let mut record = task.describe();
        for (index, artifact) in task.checkpoint.artifacts.iter().enumerate() {
            let file = self.file_or_upload(&task.session, &artifact.file_path)?;
            record["checkpoint"]["artifacts"][index]["intact"] =
                file.is_some_and(|file| file.sha256 == artifact.sha256).into();
        }
        Ok(record)
    }

    /// What the request leaves out stays.
    fn checkpoint(&self, task: &mut Task, request: &Request, agent: Option<&str>) -> Result<()> {
        let checkpoint = &mut task.checkpoint;
        if let Some(paths) = &request.artifact_paths {
            let pin = |path: &String| {
                self.file(&task.session, &file_path(path)?)
                    .map(|file| Artifact { file_path: file.file_path, sha256: file.sha256 })
            };
            checkpoint.artifacts = paths.iter().map(pin).collect::<Result<_>>()?;
        }
        for (field, argument) in
            [(&mut checkpoint.note, &request.note), (&mut checkpoint.next_step, &request.next_step)]
        {
            if argument.is_some() {
                *field = given(argument).map(str::to_owned);
            }
        }
        if request.has_checkpoint() {
            (checkpoint.agent_id, checkpoint.at) = (agent.map(str::to_owned), Some(self.now));
        }
        Ok(())
    }

    pub fn advance_task(&self, request: &Request) -> Result<Value> {
        let mut task = self.requested_task(request)?;
        if request.action == Action::CancelTask {
            task.request_cancellation(request, self.now)?;
        } else {
            let agent = task.authenticate(request, self.now)?;
            let event = task.advance(request, &agent, self.now)?;
            self.checkpoint(&mut task, request, Some(&agent))?;
            task.log(self.now, &event, Some(&agent), given(&request.note));
        }
        self.save(&task)?;
        self.describe(&task)
    }
}

impl Request {
    pub(super) fn has_checkpoint(&self) -> bool {
        self.note.is_some() || self.next_step.is_some() || self.artifact_paths.is_some()
    }
}

impl Task {
    fn check_open(&self) -> Result<()> {
        if self.status.is_open() {
            Ok(())
        } else {
            Err(invalid(format!("The task is {}. Create another.", self.status)))
        }
    }

    /// Who stands between `agent` and the task. One whose credential has ended holds nothing.
    fn holder_other_than(&self, agent: &str, now: Millis) -> Option<&str> {
        self.owner
            .as_deref()
            .or(self.offered_to.as_deref())
            .filter(|holder| *holder != agent && self.is_active(holder, now))
    }

    fn claim(&mut self, agent: &str, now: Millis) -> Result<()> {
        self.check_open()?;
        if let Some(holder) = self.holder_other_than(agent, now) {
            return Err(
                Code::AlreadyExists.because(format!("The task is {holder}'s. It can hand it over with task.handoff."))
            );
        }
        (self.owner, self.offered_to, self.status) = (Some(agent.to_owned()), None, Status::Running);
        Ok(())
    }

    fn check_owner(&self, agent: &str) -> Result<()> {
        self.check_open()?;
        match &self.owner {
            Some(owner) if owner == agent => Ok(()),
            Some(owner) => {
                Err(Code::CapabilityDenied.because(format!("The task is {owner}'s, and only its owner can do that.")))
            }
            None => Err(Code::CapabilityDenied.because("The task has no owner. Take it with task.claim first.")),
        }
    }

    /// Gives the event's name.
    fn advance(&mut self, request: &Request, agent: &str, now: Millis) -> Result<String> {
        if matches!(request.action, Action::Claim | Action::ResumeTask) {
            self.claim(agent, now)?;
            return Ok(if request.action == Action::Claim { "claimed" } else { "resumed" }.to_owned());
        }
        self.check_owner(agent)?;
        match (request.action, request.status) {
            (Action::Handoff, _) => {
                self.offered_to = given(&request.to_agent).map(|to| self.recipient(to, now)).transpose()?;
                (self.owner, self.status) = (None, Status::Pending);
                Ok(format!("handed off to {}", self.offered_to.as_deref().unwrap_or("anyone")))
            }
            (Action::Transfer, _) => {
                let to = self.owner.insert(self.recipient(required(&request.to_agent, "toAgent")?, now)?);
                Ok(format!("transferred to {to}"))
            }
            (Action::SetStatus, Some(Status::Pending)) => Err(invalid("To give a task up, use task.handoff.")),
            (Action::SetStatus, Some(status)) if !status.is_open() && self.open_launch().is_some() => {
                Err(invalid("The task's job has no recorded end. Use task.reconcile, or task.cancel.request."))
            }
            (Action::SetStatus, Some(status)) => {
                self.status = status;
                Ok(status.to_string())
            }
            _ if request.has_checkpoint() => Ok("checkpoint".to_owned()),
            _ => Err(invalid("This action needs `note`, `nextStep` or `artifactPaths`.")),
        }
    }

    /// An agent that another keeps from the task can only leave word.
    fn request_cancellation(&mut self, request: &Request, now: Millis) -> Result<()> {
        let agent = self.authenticate_or_recover(request, now)?;
        if self.status != Status::Cancelled {
            self.check_open()?;
            self.is_cancelling |= agent.as_ref().is_none_or(|agent| self.holder_other_than(agent, now).is_none());
            self.cancel_requested = true;
            self.log(now, "cancellation requested", agent.as_deref(), given(&request.note));
        }
        Ok(())
    }
}
