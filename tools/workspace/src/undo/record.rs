//! The checkpoint of a change that is too long to hold the edit lock for, and is not all or nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use superagent_core::{Call, Result};
use superagent_host::bulk::sha256;
use superagent_host::tree::Node;

use super::store::{Store, Survives};
use super::{Checkpoint, Histories, History};
use crate::edit::step::{Step, line};

const LOCK_WAIT: Duration = Duration::from_secs(30);
const LOST_NAMED: usize = 20;

impl Histories {
    pub(crate) fn for_recording(&self, call: &Call) -> Result<History> {
        self.of(call)
    }
}

impl History {
    /// What running commands have done so far comes before the change, in the history as in the files.
    pub(crate) async fn begin_record(&self, call: &Call, label: &str) -> Result<Checkpoint> {
        let (history, tree) = (self.clone(), superagent_host::open(call)?.tree().await?);
        self.turn(call).await?.with(move |store| history.cut(store, &*tree)).await?;
        Checkpoint::new(call, label)
    }

    pub(crate) async fn keep(&self, contents: Vec<Arc<[u8]>>) -> Result<()> {
        self.with(move |store| {
            let add = |content: &Arc<[u8]>| store.add_blob(&sha256(content), content);
            store.atomically(Survives::Crash, || contents.iter().try_for_each(add))
        })
        .await
    }

    /// Adds steps that are made already. Gives `lost`, and the paths whose old content was pruned meanwhile.
    pub(crate) async fn record_made(
        &self,
        mut checkpoint: Checkpoint,
        mut steps: Vec<Step>,
        mut lost: Vec<String>,
    ) -> Result<Vec<String>> {
        // Taking a turn would prune, and until this is recorded the kept contents count as spare.
        let held = self.0.edits.acquire(Instant::now() + LOCK_WAIT).await?;
        let record = move |store: &Store| {
            let _held = held;
            steps.retain(|step| {
                let Step::Set { path, before, after } = step else { return true };
                let [old, new] = [before, after].map(|node| node.as_ref().and_then(Node::hash));
                let is_whole = old == new || old.is_none_or(|hash| store.has_blob(hash) != Ok(false));
                lost.extend((!is_whole).then(|| line(path)));
                is_whole
            });
            (checkpoint.at, checkpoint.lost) = (super::now(), lost.iter().take(LOST_NAMED).cloned().collect());
            store.atomically(Survives::Crash, || {
                store.add(&checkpoint, &steps).and_then(|()| store.finish(&checkpoint.id, &[]))
            })?;
            Ok(lost)
        };
        self.with(record).await
    }
}
