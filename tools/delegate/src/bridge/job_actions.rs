//! The `delegate` actions.

use serde_json::{Value, json};
use superagent_core::{Call, Result};

use super::{Action, CliBridge};
use crate::Delegates;
use crate::jobs::JobRequest;
use crate::runs::{Kind, Status, merged, rows};

impl CliBridge {
    pub(super) fn job(&self) -> JobRequest {
        JobRequest {
            order: self.order(),
            idempotency_key: self.idempotency_key.clone(),
            expected_artifacts: self.expected_artifacts.clone(),
            skills: self.skills.clone(),
            inject_artifacts: self.inject_artifacts.unwrap_or(true),
            worktree: self.worktree,
        }
    }

    pub(super) async fn on_job(&self, delegates: &Delegates, call: &Call) -> Result<Value> {
        let waits = self.wait.unwrap_or(self.action == Action::Delegate);
        if self.starts() && !waits {
            delegates.check_lasting()?;
        }
        let mut run = match self.action {
            Action::Delegate | Action::Start => self.job().start(delegates, call).await?,
            _ => self.target(Kind::Job, delegates, call).await?,
        };
        if self.action == Action::Cancel {
            run = delegates.stop(call, &run).await?;
        } else if waits {
            run = delegates.wait(call, &run.id, None, |run| !run.status.is_live()).await?;
        }
        if self.action == Action::JobTail {
            return Ok(merged([run.summary(), json!(self.page(&run, self.offset_bytes))]));
        }
        Ok(merged([run.describe(), json!({ "outputTail": self.page(&run, None).output })]))
    }

    pub(super) async fn list_jobs(&self, delegates: &Delegates, call: &Call) -> Result<Value> {
        let mut jobs = delegates.list(call, Kind::Job).await?;
        if self.action == Action::Claims {
            let live = jobs.iter().filter(|job| job.status.is_live());
            let claims = live.flat_map(|job| {
                job.artifacts
                    .iter()
                    .map(|artifact| json!({ "jobId": job.id, "projectId": job.project_id, "path": artifact.path }))
            });
            return Ok(json!({ "claims": claims.take(100).collect::<Value>() }));
        }
        let advice = (self.action == Action::Recovery).then(|| {
            jobs.retain(|job| job.status == Status::Interrupted);
            json!({ "advice": "Nothing is run again by itself. Check each one's output and files, then undo it or start it under a new key." })
        });
        Ok(merged([json!({ "jobs": rows(&jobs, call), "total": jobs.len() })].into_iter().chain(advice)))
    }
}
