//! Copying a file or a tree between two projects, on any hosts.

mod carry;
mod ends;
mod job;
mod keeper;
mod plan;
mod preview;
mod report;
mod tool;

use std::time::Duration;

use superagent_core::{Call, Entry, Output, Permit, Result};
use tokio_util::sync::CancellationToken;

use self::ends::Ends;
pub use self::job::Transfers;
use self::plan::Plan;
use crate::Workspaces;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Only say what would change.
    pub dry_run: bool,
    /// Also remove what the source lacks.
    pub delete: bool,
    /// Comma-separated globs, for what is neither copied nor deleted.
    pub exclude: Option<String>,
    /// How long to wait for the end, if not as long as the call may.
    pub wait: Option<Duration>,
}

/// A project, and a path in it.
pub type Place<'a> = (&'a Permit, &'a str);

pub(crate) fn tools<S: AsRef<Workspaces> + Sync>() -> Vec<Entry<S>> {
    vec![Entry::of::<tool::Transfer>()]
}

/// Makes `to` a copy of `from`. The caller's tool must have declared `read` on `from`, and `write`
/// on `to` or, for a dry run, `read`. The record's `state` is `running` if the call ran out of time first.
pub async fn copy(
    workspaces: &Workspaces,
    call: &Call,
    from: Place<'_>,
    to: Place<'_>,
    options: Options,
) -> Result<Output> {
    let (stop, wait) = (CancellationToken::new(), options.wait);
    let ends = Ends::find(call, from, to, &stop).await?;
    let job = workspaces.transfers.start(workspaces, call, ends, options, stop)?;
    job.wait(call, wait).await;
    // Nobody would learn its id.
    if call.patience().cancelled.is_cancelled() {
        job.stop.cancel();
    }
    report::of(&job)
}

/// All that [`copy`] would change, for the owner to approve.
pub async fn rehearse(call: &Call, from: Place<'_>, to: Place<'_>, options: &Options) -> Result<Option<String>> {
    let stop = call.patience().cancelled.child_token();
    let _stop_when_dropped = stop.clone().drop_guard();
    let ends = Ends::find(call, from, to, &stop).await?;
    let plan = Plan::make(&ends, options).await?;
    preview::of(&ends, &plan, options).await.map(Some)
}
