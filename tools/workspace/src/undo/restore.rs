//! Taking checkpoints back.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use superagent_core::boundary::Access;
use superagent_core::{Call, Capability, Code, Effect, Millis, Output, Result, Spec, Tool, text};

use super::checkpoint::{InForce, Origin};
use super::reversal::Reversal;
use super::{Checkpoint, Histories, History};
use crate::Workspaces;
use crate::edit::plan::Plan;
use crate::edit::step::summaries;
use crate::edit::{PREVIEW_BYTES, STEPS_SHOWN, diff};

/// Which changes to take back. Those that are undone already never count.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    pub connection: Option<String>,
    /// All from this time on. Without it, the latest one.
    pub since: Option<Millis>,
}

impl Selection {
    fn covers(&self, checkpoint: &Checkpoint) -> bool {
        self.connection.as_ref().is_none_or(|connection| *connection == checkpoint.connection)
            && self.since.is_none_or(|since| checkpoint.at >= since)
    }

    /// Refuses if what one of the `running` commands did should be taken back before `chosen`, or with them.
    fn check_running(&self, running: &[Checkpoint], chosen: &[Checkpoint]) -> Result<()> {
        let is_in_the_way = |command: &&Checkpoint| {
            let is_newer = self.since.is_some() || chosen.iter().all(|it| command.at > it.at);
            (is_newer && self.covers(command)) || chosen.iter().any(|it| it.part_of.as_ref() == Some(&command.id))
        };
        running.iter().find(is_in_the_way).map_or(Ok(()), |command| {
            Err(Code::FileChanged.because(format!(
                "The command {} is still running in {}, and its changes come first. Nothing was undone. \
                 Stop it first with superagent_process, or force it.",
                text::quote(&command.label),
                command.project_id
            )))
        })
    }

    /// `checkpoints` and the result are newest first.
    pub(super) fn among(&self, checkpoints: Vec<Checkpoint>) -> Vec<Checkpoint> {
        let mut in_force = InForce::default();
        let chosen = checkpoints.into_iter().filter(|checkpoint| {
            let is_chosen =
                !in_force.is_undone(checkpoint) && checkpoint.origin != Origin::Undo && self.covers(checkpoint);
            if !is_chosen {
                in_force.pass(checkpoint);
            }
            is_chosen
        });
        chosen.take(if self.since.is_some() { usize::MAX } else { 1 }).collect()
    }
}

impl History {
    pub(super) async fn candidates(&self, selection: &Selection, force: bool) -> Result<Vec<Checkpoint>> {
        let (history, selection) =
            (self.clone(), Selection { since: selection.since.or(Some(0)), ..selection.clone() });
        self.with(move |store| {
            let pending = store.pending(None)?.into_iter().map(|pending| pending.checkpoint);
            let (running, orphans): (Vec<_>, Vec<_>) = pending.partition(|it| history.is_running(&it.id));
            let mut all = store.checkpoints(None)?;
            for command in running.into_iter().filter(|_| !force) {
                all.insert(all.iter().take_while(|it| it.at >= command.at).count(), command);
            }
            Ok(selection.among(orphans.into_iter().chain(all).collect()))
        })
        .await
    }
}

/// One undo in one project: all of it or none.
pub(super) struct Restore<F> {
    /// Picks from the project's checkpoints. Both lists are newest first.
    pub choose: F,
    /// What `choose` goes by, unless it is told which checkpoint.
    pub selection: Option<Selection>,
    pub force: bool,
    pub keep: bool,
    pub origin: Origin,
}

impl<F: FnOnce(Vec<Checkpoint>) -> Result<Vec<Checkpoint>> + Send + 'static> Restore<F> {
    async fn plan(self, turn: &super::Turn, call: &Call) -> Result<(Vec<Checkpoint>, Reversal)> {
        let plan = Plan::new(&*superagent_host::open(call)?, call).await?;
        turn.with(move |store| {
            let all = store.checkpoints(Some(plan.tree.root()))?;
            if let Some(selection) = self.selection.filter(|_| !self.force) {
                let running: Vec<_> =
                    store.pending(Some(plan.tree.root()))?.into_iter().map(|it| it.checkpoint).collect();
                selection.check_running(&running, &selection.among(all.clone()))?;
            }
            let (chosen, mut reversal) = ((self.choose)(all)?, Reversal::new(plan, self.keep));
            for checkpoint in &chosen {
                reversal.add(checkpoint, &store.steps(&checkpoint.id)?)?;
            }
            if !self.force {
                reversal.check()?;
            }
            Ok((chosen, reversal))
        })
        .await
    }

    pub async fn rehearse(self, history: &Histories, call: &Call) -> Result<Option<String>> {
        let turn = history.turn(call).await?;
        let plan = self.plan(&turn, call).await?.1.plan;
        turn.with(move |store| {
            let content = |_: &Path, hash: &str| match store.blob(hash)? {
                Some(content) => Ok(Some(content.into())),
                None => plan.content(hash),
            };
            diff::of_steps(&plan.steps, PREVIEW_BYTES, content).map(Some)
        })
        .await
    }

    pub async fn run(self, history: &Histories, call: &Call) -> Result<Output> {
        let (turn, origin) = (history.turn(call).await?, self.origin);
        let (chosen, reversal) = self.plan(&turn, call).await?;
        let label = match &chosen[..] {
            [] => return Ok(json!({ "undone": [] }).into()),
            [only] => format!("Undid {}.", only.id),
            several => format!("Undid {} changes.", several.len()),
        };
        let checkpoint = Checkpoint { origin, ..Checkpoint::new(call, &label)? };
        let (id, project_id) = (checkpoint.id.clone(), checkpoint.project_id.clone());
        let (mut notes, boundary) = (reversal.notes(), call.permit()?.boundary());
        let lost =
            chosen.iter().flat_map(|it| &it.lost).filter(|path| boundary.judge(Path::new(path), Access::Read).is_ok());
        notes.extend(
            lost.take(STEPS_SHOWN).map(|path| format!("Not put back, since it was beyond a snapshot's limits: {path}")),
        );
        let steps = turn.commit(checkpoint, reversal.plan, chosen.iter().map(|it| it.id.clone()).collect()).await?;
        let undone: Vec<_> = chosen
            .iter()
            .take(STEPS_SHOWN)
            .map(|it| json!({ "id": it.id, "connection": it.connection, "at": it.at, "label": it.label }))
            .collect();
        let changes = summaries(&steps, STEPS_SHOWN);
        Ok(json!({
            "checkpointId": id,
            "projectId": project_id,
            "count": chosen.len(),
            "undone": undone,
            "changes": changes,
            "notes": notes,
        })
        .into())
    }
}

/// The owner's undo in one project. It is in no catalog: the owner's tool passes it through the gate
/// once for each project.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TakeBack {
    pub selection: Selection,
    pub force: bool,
    pub keep: bool,
}

impl TakeBack {
    fn restore(&self) -> Restore<impl FnOnce(Vec<Checkpoint>) -> Result<Vec<Checkpoint>> + use<>> {
        let selection = self.selection.clone();
        Restore {
            choose: move |all| Ok(selection.among(all)),
            selection: Some(self.selection.clone()),
            force: self.force,
            keep: self.keep,
            origin: Origin::Undo,
        }
    }
}

impl Tool for TakeBack {
    type Context = Workspaces;

    const SPEC: Spec =
        Spec::new(Effect::Owner, "superagent_owner_undo", "Take back changes in one project.").needs(Capability::Write);

    async fn rehearse(&self, workspaces: &Workspaces, call: &Call) -> Result<Option<String>> {
        self.restore().plan(&workspaces.history.turn(call).await?, call).await.map(|_| None)
    }

    async fn run(self, workspaces: &Workspaces, call: &Call) -> Result<Output> {
        self.restore().run(&workspaces.history, call).await
    }
}
