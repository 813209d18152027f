//! The `session` actions.

use serde_json::{Value, json};
use superagent_core::{Call, Result};

use super::{Action, CliBridge};
use crate::runs::{Kind, Run, log, merged, rows};
use crate::terminal::{Input, SessionRequest, USUAL_IDLE_MS, Until};
use crate::{Delegates, invalid, jobs};

impl CliBridge {
    async fn draft(&self, delegates: &Delegates, call: &Call) -> Result<Run> {
        if self.worktree || !self.expected_artifacts.is_empty() || self.idempotency_key.is_some() {
            return Err(invalid(
                "`worktree`, `expectedArtifacts` and `idempotencyKey` are for jobs. Use delegate.start.",
            ));
        }
        let request = SessionRequest {
            name: self.session_id.clone(),
            order: self.order(),
            idle_timeout_ms: self.idle_timeout_ms,
        };
        let mut draft = request.draft(call)?;
        // A program that is no coding CLI would take each added line for a command.
        if draft.order.profile.is_some() {
            jobs::brief(&mut draft.order, &self.skills, self.inject_artifacts.unwrap_or(true), delegates, call).await?;
        }
        Ok(draft)
    }

    fn input(&self) -> Result<Input> {
        let message = self.message.clone().or_else(|| Some(self.prompt.clone()).filter(|prompt| !prompt.is_empty()));
        message.map(Input::Message).ok_or_else(|| invalid("This action needs `message`."))
    }

    fn resumed(&self, run: Run, call: &Call) -> Result<(Run, Call)> {
        let draft = run.resumed(self.message.clone().unwrap_or_else(|| self.prompt.clone()), self.safety(), call)?;
        draft.clear_to_steer(call).map(|call| (draft, call))
    }

    pub(super) async fn rehearse_session(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
        if self.action == Action::Create {
            return delegates.preview(&self.draft(delegates, call).await?, call).await.map(Some);
        }
        let run = self.target(Kind::Session, delegates, call).await?;
        match self.action {
            Action::Send | Action::Respond => self.input()?.admit(&run, call).map(Some),
            Action::Resume if !run.status.is_live() => {
                let (draft, call) = self.resumed(run, call)?;
                delegates.preview(&draft, &call).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) async fn on_session(&self, delegates: &Delegates, call: &Call) -> Result<Value> {
        let mut run = match self.action {
            Action::Sessions => {
                let sessions = delegates.list(call, Kind::Session).await?;
                return Ok(json!({ "sessions": rows(&sessions, call), "total": sessions.len() }));
            }
            Action::Create => delegates.open_session(self.draft(delegates, call).await?, call).await?,
            _ => self.target(Kind::Session, delegates, call).await?,
        };
        let mut after = self.offset_bytes;
        let is_input = matches!(self.action, Action::Send | Action::Respond);
        match self.action {
            _ if is_input => {
                let input = self.input()?;
                input.admit(&run, call)?;
                after = Some(log::length(&run.log()));
                input.deliver(&run).await?;
            }
            Action::Export => {
                let events = delegates.events(&run, self.events_after).await?;
                let page = json!(self.page(&run, Some(after.unwrap_or(0))));
                return Ok(merged([run.describe(), page].into_iter().chain(events)));
            }
            Action::Config => {
                if let Some(ms) = self.idle_timeout_ms {
                    run = set_idle_timeout(delegates, &run, ms).await?;
                }
            }
            Action::Detach => {
                run.detach_viewers().await;
                run = set_idle_timeout(delegates, &run, 0).await?;
            }
            Action::Resume if run.status.is_live() => {
                let ms = self.idle_timeout_ms.or(run.idle_timeout_ms).unwrap_or(USUAL_IDLE_MS);
                run = set_idle_timeout(delegates, &run, ms).await?;
            }
            Action::Resume => {
                let (draft, call) = self.resumed(run, call)?;
                run = delegates.open_session(draft, &call).await?;
            }
            Action::Kill => run = delegates.stop(call, &run).await?,
            _ => {}
        }
        if self.wait.unwrap_or(is_input) {
            run = delegates.wait_until(call, &run, &Until::Quiet, None).await?.0;
        }
        Ok(merged([run.observe(self.raw).await, json!(self.page(&run, after))]))
    }
}

/// It counts from now. 0 is none.
async fn set_idle_timeout(delegates: &Delegates, run: &Run, ms: u64) -> Result<Run> {
    log::touch(&run.log());
    let set = move |run: &mut Run| {
        run.idle_timeout_ms = Some(ms).filter(|ms| *ms > 0);
        Ok(())
    };
    delegates.runs.change(&run.id, set).await
}
