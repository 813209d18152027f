//! Keeping what a transfer replaces, so that it can be undone as one checkpoint.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use superagent_core::{Call, Result};
use superagent_host::bulk::{self, Shape};
use superagent_host::tree::{Node, SURVEYED_FILE_BYTES};

use super::ends::Ends;
use super::plan::Item;
use crate::edit::step::{Step, line};
use crate::undo::{Checkpoint, History};

/// Old and new contents together.
const KEPT_BYTES: u64 = 256 << 20;

pub(super) struct Keeper {
    history: History,
    checkpoint: Checkpoint,
    room: u64,
    /// The paths of the batch in hand that can be undone, with the hash of the file that is there.
    covered: HashMap<PathBuf, Option<String>>,
    steps: Vec<Step>,
    lost: Vec<String>,
}

pub(super) struct Kept {
    pub checkpoint: Option<String>,
    pub lost: Vec<String>,
}

impl Keeper {
    /// `call` is narrowed to the destination.
    pub async fn new(history: History, call: &Call, ends: &Ends) -> Result<Self> {
        let checkpoint = history.begin_record(call, &format!("Transferred {}", ends.heading())).await?;
        Ok(Self { history, checkpoint, room: KEPT_BYTES, covered: HashMap::new(), steps: Vec::new(), lost: Vec::new() })
    }

    /// Stores the files that `batch` will replace, and the `new` contents that are in hand, for diffs.
    pub async fn prepare(&mut self, ends: &Ends, batch: &[Item], mut new: Vec<Arc<[u8]>>) -> Result<()> {
        self.covered.clear();
        let mut old = Vec::new();
        for item in batch {
            let sizes = [&item.before, &item.after].map(|shape| match shape {
                Some(Shape::File { size, .. }) => *size,
                _ => 0,
            });
            if sizes.iter().all(|size| *size <= SURVEYED_FILE_BYTES) && sizes[0] + sizes[1] <= self.room {
                self.room -= sizes[0] + sizes[1];
                self.covered.insert(item.path.clone(), item.same_content.clone());
                old.extend(item.lost_bytes().map(|size| (item.path.clone(), size)));
            }
        }
        if self.covered.is_empty() {
            return Ok(());
        }
        if !old.is_empty() {
            for ((path, _), content) in old.iter().zip(ends.to.bulk.read(old.clone()).await?) {
                self.covered.insert(path.clone(), Some(bulk::sha256(&content)));
                new.push(content.into());
            }
        }
        self.history.keep(new).await
    }

    /// Notes that `item` was made, or may have been. `hash` is that of the file that it leaves.
    pub fn note(&mut self, item: &Item, hash: Option<String>) {
        let Some(old) = self.covered.get(&item.path).cloned() else { return self.lost.push(line(&item.path)) };
        let node = |shape: &Option<Shape>, hash: Option<String>| match shape.clone()? {
            Shape::File { size, mode } => Some(Node::File { hash: hash?, size, mode }),
            Shape::Folder { mode } => Some(Node::Folder { mode }),
            Shape::Link(target) => Some(Node::Link(target)),
            Shape::Opaque => None,
        };
        let (before, after) = (node(&item.before, old), node(&item.after, hash));
        self.steps.push(Step::Set { path: item.path.clone(), before, after });
    }

    pub async fn finish(self) -> Result<Kept> {
        let Self { history, checkpoint, steps, lost, .. } = self;
        if steps.is_empty() && lost.is_empty() {
            return Ok(Kept { checkpoint: None, lost });
        }
        let id = checkpoint.id.clone();
        Ok(Kept { checkpoint: Some(id), lost: history.record_made(checkpoint, steps, lost).await? })
    }
}
