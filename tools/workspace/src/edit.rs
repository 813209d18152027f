//! The one way that files change: a tool drafts all of its changes, and then all are written or none.

mod delete;
pub(crate) mod diff;
mod draft;
pub(crate) mod exact;
mod move_file;
pub(crate) mod plan;
pub(crate) mod step;

use std::fmt::Write;

use superagent_core::{Call, Entry, Output, Result, limits, text};
use superagent_host::blocking;
pub(crate) use superagent_host::tree::MAX_FILE_BYTES;

pub(crate) use self::draft::{Change, Draft};
use self::plan::Plan;
use self::step::Step;
use crate::Workspaces;
use crate::text::Hasher;
use crate::undo::Checkpoint;

/// More than the owner is ever asked to review.
pub(crate) const PREVIEW_BYTES: usize = 1 << 20;
pub(crate) const STEPS_SHOWN: usize = 50;

/// A tool that changes files.
pub(crate) trait Edit: Sync {
    /// Records the changes in `draft`, and returns the first line of the reply.
    fn draft(&self, draft: &mut Draft) -> impl Future<Output = Result<String>> + Send;
}

pub(crate) fn tools<S: AsRef<Workspaces> + Sync>() -> Vec<Entry<S>> {
    vec![Entry::of::<move_file::MoveFile>(), Entry::of::<delete::DeleteFiles>()]
}

async fn prepare(edit: &impl Edit, call: &Call) -> Result<(Draft, String, Plan)> {
    let mut draft = Draft::new(call)?;
    let prepared = async { Result::<_>::Ok((edit.draft(&mut draft).await?, draft.plan(call).await?)) };
    match prepared.await {
        Ok((heading, plan)) => Ok((draft, heading, plan)),
        Err(error) if error.code.is_refusal() => Err(error),
        Err(error) => Err(error.code.because(format!("{} Nothing was written.", error.message))),
    }
}

/// All that `edit` would change.
pub(crate) async fn rehearse(edit: &impl Edit, call: &Call) -> Result<Option<String>> {
    let (_, _, plan) = prepare(edit, call).await?;
    blocking(move || diff::of_steps(&plan.steps, PREVIEW_BYTES, |_, hash| plan.content(hash)).map(Some)).await
}

pub(crate) async fn run(edit: &impl Edit, workspaces: &Workspaces, call: &Call) -> Result<Output> {
    let turn = workspaces.history.turn(call).await?;
    let (draft, heading, plan) = prepare(edit, call).await?;
    let checkpoint = Checkpoint::new(call, &heading)?;
    let id = (!plan.steps.is_empty()).then(|| checkpoint.id.clone());
    let steps = turn.commit(checkpoint, plan, Vec::new()).await?;
    blocking(move || Ok(report(&draft, &steps, heading, id))).await
}

fn report(draft: &Draft, steps: &[Step], heading: String, checkpoint: Option<String>) -> Output {
    let mut reply = heading + "\n";
    let mut hashes = superagent_core::Object::new();
    for change in &draft.changes {
        let path = change.path.to_string_lossy();
        let what = match (&change.before, &change.after) {
            (before, after) if before == after => "Unchanged",
            (None, _) => "Created",
            (_, None) => "Deleted",
            _ => "Changed",
        };
        let hash = change.after.as_deref().map(Hasher::of);
        let _ = writeln!(
            reply,
            "{what}: {}{}",
            text::one_line(&path),
            hash.as_ref().map(|hash| format!(" (Hash: {hash})")).unwrap_or_default()
        );
        hashes.insert(path.into_owned(), hash.into());
    }
    if draft.may_show {
        let is_told = |step: &&Step| {
            step.transitions().iter().any(|(path, ..)| draft.changes.iter().any(|it| it.path.starts_with(path)))
        };
        let others: Vec<_> = steps.iter().filter(|step| !is_told(step)).cloned().collect();
        reply.extend(step::summaries(&others, STEPS_SHOWN).into_iter().map(|line| line + "\n"));
        let diff: String = draft.changes.iter().filter_map(|change| edited(change, draft, steps)).collect();
        let shown = text::clip(&diff, limits::CONTENT_BYTES / 4);
        reply += shown;
        if shown.len() < diff.len() {
            reply += "\n[The diff is cut here. superagent_read_files shows the result.]";
        }
    }
    Output::text(reply).with("hashes", hashes).with("checkpointId", checkpoint)
}

/// A new file has no diff, which would only repeat what the caller sent. A renamed one is compared
/// with what it was under its old name.
fn edited(change: &Change, draft: &Draft, steps: &[Step]) -> Option<String> {
    let mut before = change.before.as_ref();
    for step in steps {
        match step {
            Step::Move { from, .. } if *from == change.path && change.after.is_none() => return None,
            Step::Move { from, to, .. } if *to == change.path => {
                before = draft.changes.iter().find(|source| source.path == *from)?.before.as_ref();
            }
            _ => {}
        }
    }
    Some(diff::of_file(&change.path, Some(before?), change.after.as_deref()))
}
