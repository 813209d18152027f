//! A merge that stopped at a conflict.

use superagent_core::{Code, Result};

use super::changes::Comparison;
use super::plan::{Change, Step};
use super::repository::{Repository, Rights};

pub(super) const IN_PROGRESS: &str =
    "A merge is in progress. To finish it: edit, add, commit. To give it up: pull with `op`: abort.";

pub(super) fn is_in_progress(repository: &Repository<'_>) -> bool {
    repository.layout.is_merging
}

/// Looks again, after a step that may have left one.
pub(super) async fn has_begun(repository: &Repository<'_>) -> bool {
    matches!(repository.disk.follow_one(repository.layout.own.join("MERGE_HEAD"), 0).await, Ok(Some(_)))
}

pub(super) async fn abort(repository: &Repository<'_>) -> Result<Change> {
    if !is_in_progress(repository) {
        return Err(Code::InvalidArguments.because("No merge is in progress. To pull, leave out `op`."));
    }
    let head = repository.commit("HEAD").await?;
    let written = repository.judge_writing(&Comparison::diff(&["-R", "--cached", &head]), &[]).await?;
    Ok(Change {
        preview: format!("Abort the merge, going back to {head}:\n{written}"),
        reply: format!("Aborted the merge.\n{written}"),
        rights: Rights::Rewrite,
        steps: vec![Step::new(&["merge", "--abort"])],
    })
}
