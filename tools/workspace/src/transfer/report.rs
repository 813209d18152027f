//! What a caller is told of a transfer, running or ended.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use superagent_core::{Code, Output, Result, text};
use superagent_host::bulk::Shape;

use super::ends::Ends;
use super::job::{Job, Progress};
use super::plan::{Item, Plan};
use crate::edit::STEPS_SHOWN;

const LINE_BYTES: usize = 300;

/// What is kept of a plan.
#[derive(Default)]
pub(super) struct Summary {
    /// Created, changed and deleted.
    counts: [usize; 3],
    unchanged: usize,
    bytes: u64,
    changes: Vec<String>,
    skipped: Vec<Value>,
    skipped_count: usize,
}

pub(super) fn describe(ends: &Ends, item: &Item) -> String {
    let is_folder = matches!(item.after.as_ref().or(item.before.as_ref()), Some(Shape::Folder { .. }));
    format!("{}: {}{}", item.verb(), ends.to.show(&item.path), if is_folder { "/" } else { "" })
}

impl Summary {
    pub fn of(ends: &Ends, Plan { items, unchanged, skipped }: &Plan) -> Self {
        let short = |line: &String| text::abridge(line, LINE_BYTES);
        let named = skipped.iter().take(STEPS_SHOWN);
        Self {
            counts: ["Created", "Changed", "Deleted"].map(|verb| items.iter().filter(|it| it.verb() == verb).count()),
            unchanged: *unchanged,
            bytes: items.iter().map(Item::bytes).fold(0, u64::saturating_add),
            changes: items.iter().take(STEPS_SHOWN).map(|item| short(&describe(ends, item))).collect(),
            skipped: named
                .map(|skip| json!({ "path": skip.path.as_ref().map(short), "reason": skip.reason }))
                .collect(),
            skipped_count: skipped.len(),
        }
    }
}

pub(super) fn of(job: &Job) -> Result<Output> {
    let (progress, unplanned) = (job.progress.borrow(), Summary::default());
    let Progress { done, unknown, checkpoint, beyond_undo, outcome, .. } = &*progress;
    let summary = progress.summary.as_ref().unwrap_or(&unplanned);
    let ([created, changed, deleted], total) = (summary.counts, summary.counts.iter().sum::<usize>());
    let lost: Vec<_> = beyond_undo.iter().take(STEPS_SHOWN).map(|path| text::abridge(path, LINE_BYTES)).collect();
    let record = json!({
        "transferId": job.id,
        "state": match outcome { None => "running", Some(Ok(())) => "done", Some(Err(_)) => "failed" },
        "from": job.ends.from.label(),
        "to": job.ends.to.label(),
        "dryRun": job.options.dry_run,
        "created": created,
        "changed": changed,
        "deleted": deleted,
        "unchanged": summary.unchanged,
        "changesMade": done,
        "bytes": job.bytes.load(Ordering::Relaxed),
        "totalBytes": summary.bytes,
        "changes": summary.changes,
        "skipped": summary.skipped,
        "skippedCount": summary.skipped_count,
        "checkpointId": checkpoint,
        "beyondUndo": lost,
        "note": note(job, &progress),
    });
    match outcome {
        None | Some(Ok(())) => Ok(record.into()),
        Some(Err(error)) if progress.summary.is_none() => Err(error.clone()),
        Some(Err(error)) => {
            let doubt = if error.code == Code::OutcomeUnknown {
                format!(", and the next {unknown} may be")
            } else {
                String::new()
            };
            let message = format!(
                "{} {done} of {total} changes are made{doubt}. No file is half written. A dry run shows what is left. {}",
                error.message,
                note(job, &progress).unwrap_or_default()
            );
            Err(error.code.because(message.trim_end()).with("transfer", record))
        }
    }
}

fn note(job: &Job, progress: &Progress) -> Option<String> {
    Some(match (&progress.checkpoint, progress.beyond_undo.len()) {
        _ if progress.outcome.is_none() => {
            "It goes on. Call superagent_transfer with `transferId` to wait for it, and with `cancel` to stop it."
                .into()
        }
        _ if job.options.dry_run => "Nothing was written.".into(),
        (None, _) if progress.done == 0 => return None,
        (None, _) if job.ends.to.is_project => "It can't be undone, since its checkpoint could not be written.".into(),
        (None, _) => "It can't be undone, since the destination is in no project.".into(),
        (Some(_), 0) => return None,
        (Some(_), lost) => format!("Undo leaves out {lost} of the files: it keeps 16 MiB of one, and 256 MiB in all."),
    })
}
