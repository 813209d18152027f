//! Jobs: a program with no terminal, attended by this process, whose outcome is checked.

mod evidence;

use std::time::Duration;

use serde::Serialize;
use superagent_core::{Call, Capabilities, Capability, Code, Need, Result, ToolError, text};
use superagent_workspace::notes;

pub use self::evidence::Evidence;
use crate::order::Order;
use crate::outcome::Outcome;
use crate::runs::{Ending, Kind, Run, Seat, Started, Status};
use crate::{Delegates, invalid, sha256};

const USUAL_LIMIT: Duration = Duration::from_mins(30);
const LONGEST_LIMIT: Duration = Duration::from_hours(2);
const USUAL_AT_ONCE: usize = 4;
const MOST_AT_ONCE: usize = 12;
const MAX_ARTIFACTS: usize = 12;
const MAX_SKILLS: usize = 20;
const KEY_BYTES: usize = 200;

#[derive(Clone, Default, Serialize)]
pub struct JobRequest {
    pub order: Order,
    pub idempotency_key: Option<String>,
    pub expected_artifacts: Vec<String>,
    /// Folders of the project, or the names of its skills.
    pub skills: Vec<String>,
    /// The project's plan and checklist go into the prompt.
    pub inject_artifacts: bool,
    pub worktree: bool,
}

/// How many jobs a connection may have running.
pub fn most_at_once() -> Result<usize> {
    const VARIABLE: &str = "SUPERAGENT_CLI_BRIDGE_MAX_JOBS";
    match std::env::var(VARIABLE).unwrap_or_default().trim() {
        "" => Ok(USUAL_AT_ONCE),
        set => set.parse().map(|most: usize| most.clamp(1, MOST_AT_ONCE)).map_err(|_| {
            Code::ProviderUnavailable
                .because(format!("The owner must set {VARIABLE} to a number up to {MOST_AT_ONCE}."))
        }),
    }
}

/// Adds to a prompt the skills' folders, and the plan if the caller may see it.
pub async fn brief(
    order: &mut Order,
    skills: &[String],
    with_plan: bool,
    delegates: &Delegates,
    call: &Call,
) -> Result<()> {
    if skills.len() > MAX_SKILLS {
        return Err(invalid(format!("`skills` has at most {MAX_SKILLS} entries.")));
    }
    let (host, mut added) = (superagent_host::open(call)?, String::new());
    for skill in skills {
        let folder = host.root().join(notes::skill_folder(&*host, skill).await?);
        added += &format!("\n\nUse the skill in the folder {}.", text::quote(&folder.to_string_lossy()));
    }
    if with_plan && !order.prompt.is_empty() && call.permit()?.capabilities().contains(Capability::Planning) {
        added += &notes::plan_and_checklist(&delegates.workspaces, call).await?;
    }
    // A command may be an interpreter, which must not run what another client wrote in the plan.
    if order.profile.is_none() {
        added = added.replace('\r', "").replace('\n', "\n# ");
    }
    order.prompt += &added;
    Ok(())
}

impl JobRequest {
    pub fn capabilities(&self) -> Capabilities {
        // A hash says something of a file's content.
        let reads = (!self.expected_artifacts.is_empty() || !self.skills.is_empty()).then_some(Capability::Read);
        self.order.capabilities() | reads.into_iter().chain(self.worktree.then_some(Capability::Worktree)).collect()
    }

    pub fn needs(&self) -> Vec<Need> {
        self.order.needs()
    }

    async fn draft(&self, delegates: &Delegates, call: &Call) -> Result<Run> {
        self.order.check(LONGEST_LIMIT)?;
        if self.idempotency_key.as_ref().is_some_and(|key| key.len() > KEY_BYTES) {
            return Err(invalid(format!("`idempotencyKey` has at most {KEY_BYTES} bytes.")));
        }
        if self.expected_artifacts.len() > MAX_ARTIFACTS {
            return Err(invalid(format!("`expectedArtifacts` has at most {MAX_ARTIFACTS} paths.")));
        }
        if !self.expected_artifacts.is_empty() && !self.order.writes() {
            return Err(invalid("A read_only job can't make `expectedArtifacts`. Set `safety` to workspace_write."));
        }
        let mut run = Run::new(Kind::Job, self.order.clone(), call)?;
        run.name = self.idempotency_key.clone().filter(|key| !key.is_empty());
        let request = serde_json::to_vec(&(self, &run.location, &run.cwd)).map_err(ToolError::internal)?;
        run.digest = sha256(request);
        brief(&mut run.order, &self.skills, self.inject_artifacts, delegates, call).await?;
        run.artifacts = evidence::claims(call, &self.expected_artifacts).await?;
        Ok(run)
    }

    pub async fn preview(&self, delegates: &Delegates, call: &Call) -> Result<String> {
        let preview = delegates.preview(&self.draft(delegates, call).await?, call).await?;
        Ok(if self.worktree { format!("In a new worktree of the project.\n{preview}") } else { preview })
    }

    /// With a key that has been used, gives that job.
    pub async fn start(self, delegates: &Delegates, call: &Call) -> Result<Run> {
        let mut draft = self.draft(delegates, call).await?;
        delegates.plan(&draft, call).await?;
        if self.worktree {
            draft.artifacts.clear();
        }
        let digest = draft.digest.clone();
        let (run, held) = match delegates.runs.seat(draft, most_at_once()?).await? {
            Seat::Taken(run, held) => (run, held),
            Seat::Occupied(earlier) if earlier.digest == digest => return Ok(earlier),
            Seat::Occupied(earlier) => {
                return Err(Code::AlreadyExists.because(format!(
                    "That `idempotencyKey` belongs to {}, which is another request. Use a new one.",
                    earlier.id
                )));
            }
        };
        let (id, mut worktree) = (run.id.clone(), None);
        let (run, call, started) = match self.begin(run, &mut worktree, delegates, call).await {
            Ok(begun) => begun,
            Err(error) => {
                // Nothing ran, so its key is free for another try.
                drop(held);
                delegates.runs.delete(vec![id]).await?;
                let left = worktree.map(|id| {
                    format!(" That was in the new worktree {id}, which has only what is committed, and stays.")
                });
                return Err(ToolError { message: error.message + &left.unwrap_or_default(), ..error });
            }
        };
        let (attendant, job) = (delegates.clone(), run.clone());
        delegates.attended.spawn(async move {
            if let Err(error) = attendant.see_through(job, &call, started).await {
                tracing::warn!("the end of {id} was not recorded: {error}");
            }
            drop(held);
        });
        Ok(run)
    }

    async fn begin(
        &self,
        mut run: Run,
        worktree: &mut Option<String>,
        delegates: &Delegates,
        call: &Call,
    ) -> Result<(Run, Call, Started)> {
        let mut call = call.with_patience(call.patience().clone());
        if self.worktree {
            let here =
                superagent_host::open(&call)?.locate("".as_ref(), superagent_core::boundary::Access::See).await?;
            run.cwd = here.path.to_string_lossy().into_owned();
            run.project_id =
                delegates.surroundings.create_worktree(&call, &run.id[..12].replace("clj_", "job-")).await?;
            *worktree = Some(run.project_id.clone());
            let standing = delegates.surroundings.standing(&run.connection).await?;
            call =
                run.clear(&standing, (self.capabilities(), self.needs()), run.is_approved, call.patience().clone())?;
            run.place(&call)?;
            run.artifacts = evidence::claims(&call, &self.expected_artifacts).await?;
        }
        for artifact in &mut run.artifacts {
            artifact.before = artifact.hash(&call).await?;
        }
        let started = delegates.launch(&run, &call).await?;
        let id = run.id.clone();
        let mark = move |stored: &mut Run| {
            let status = if stored.status == Status::Starting { Status::Running } else { stored.status };
            *stored = Run { status, ..run };
            Ok(())
        };
        Ok((delegates.runs.change(&id, mark).await?, call, started))
    }
}

impl Delegates {
    /// For a job that its call doesn't wait for.
    pub(crate) fn check_lasting(&self) -> Result<()> {
        let why = "No server is running, so the job would end with this command. Run `superagent serve` first.";
        self.surroundings.is_lasting().then_some(()).ok_or_else(|| Code::UnsupportedOperation.because(why))
    }

    async fn see_through(&self, mut run: Run, call: &Call, started: Started) -> Result<Run> {
        let limits = (run.order.time_limit(USUAL_LIMIT), &self.closing);
        let (ending, outcome) =
            self.attend(&run, started, limits, async |stdin| drop(stdin), tokio::io::sink()).await?;
        if ending != Ending::Revoked {
            evidence::complete(&mut run.artifacts, call).await;
        }
        let (status, reason) = judge(ending, &outcome, &run.artifacts);
        (run.exit_code, run.outcome) = (ending.exit_code(), outcome);
        run.end(status, reason);
        let id = run.id.clone();
        let save = move |stored: &mut Run| {
            *stored = run;
            Ok(())
        };
        self.runs.change(&id, save).await
    }
}

fn judge(ending: Ending, outcome: &Outcome, artifacts: &[Evidence]) -> (Status, Option<String>) {
    let unmet = artifacts.iter().find(|artifact| !artifact.changed);
    let status = match ending {
        Ending::Asked | Ending::Revoked => Status::Cancelled,
        Ending::Timeout | Ending::Idle => Status::TimedOut,
        Ending::Closing | Ending::Lost => Status::Interrupted,
        Ending::Exited(code) if code != 0 || outcome.provider_error.is_some() => Status::Failed,
        // A refused step that the CLI found its way around is no failure.
        Ending::Exited(_) if outcome.permission_blocked && (artifacts.is_empty() || unmet.is_some()) => {
            Status::PermissionBlocked
        }
        Ending::Exited(_) if unmet.is_some() => Status::VerificationFailed,
        Ending::Exited(_) => Status::Succeeded,
    };
    let unmet = unmet.filter(|_| status == Status::VerificationFailed).map(|artifact| {
        let what = if artifact.after.is_some() { "is unchanged" } else { "is not there, or can't be read" };
        format!("{} {what}.", text::quote(&artifact.path))
    });
    (status, unmet.or_else(|| ending.reason()))
}
