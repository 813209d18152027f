//! All or nothing: the steps and the contents that they replace are on disk before the first one runs.

use std::path::Path;

use superagent_core::{Code, Result};
use superagent_host::tree::{Act, Change, Node, Tree};

use super::Checkpoint;
use super::store::{Store, Survives};
use crate::edit::plan::{Plan, raced};
use crate::edit::step::{Step, quoted, same};

const BATCH_STEPS: usize = 200;
const BATCH_BYTES: u64 = 512 << 10;

pub(super) fn commit(store: &Store, checkpoint: &Checkpoint, plan: &Plan, undoes: &[String]) -> Result<()> {
    if plan.steps.is_empty() && undoes.is_empty() {
        return Ok(());
    }
    store.atomically(Survives::PowerLoss, || {
        for hash in plan.steps.iter().flat_map(Step::hashes) {
            if !store.has_blob(hash)?
                && let Some(content) = plan.content(hash)?
            {
                store.add_blob(hash, &content)?;
            }
        }
        store.add(checkpoint, &plan.steps)
    })?;
    let writer = Writer::new(store, &*plan.tree, checkpoint);
    let mut begun = 0;
    let outcome = writer.advance_all(&plan.steps, &mut begun);
    let Err(error) =
        outcome.and_then(|()| store.atomically(Survives::PowerLoss, || store.finish(&checkpoint.id, undoes)))
    else {
        return Ok(());
    };
    // The host may still be at the step, so taking it back now could cross with it.
    if error.code == Code::OutcomeUnknown {
        conclude(store, checkpoint, Err(error.clone()))?;
        let advice = format!("The checkpoint {} takes back whatever was made.", checkpoint.id);
        return Err(error.code.because(format!("{} {advice}", error.message)).with("checkpointId", &*checkpoint.id));
    }
    let result = if conclude(store, checkpoint, writer.roll_back(&plan.steps[..begun]))? {
        "Nothing was written.".to_owned()
    } else {
        format!("Some files could not be put back. Restore the checkpoint {}.", checkpoint.id)
    };
    Err(error.code.because(format!("{} {result}", error.message)))
}

/// Takes back what a process that died had begun. Needs the edit lock.
pub(super) fn recover(store: &Store, checkpoint: &Checkpoint, tree: Result<&dyn Tree>) -> Result<()> {
    tracing::warn!("taking back an interrupted change in {}", checkpoint.project_id);
    let steps = store.steps(&checkpoint.id)?;
    let outcome = tree.and_then(|tree| Writer::new(store, tree, checkpoint).roll_back(&steps));
    conclude(store, checkpoint, outcome).map(drop)
}

/// What could not be rolled back stays as a checkpoint, so that it can be undone later.
fn conclude(store: &Store, checkpoint: &Checkpoint, rolled_back: Result<()>) -> Result<bool> {
    store.atomically(Survives::PowerLoss, || match rolled_back {
        Ok(()) => store.remove(&checkpoint.id).map(|()| true),
        Err(error) => {
            tracing::warn!("{} is left partly made; `superagent undo` can take it back: {error}", checkpoint.id);
            store.finish(&checkpoint.id, &[]).map(|()| false)
        }
    })
}

struct Writer<'a> {
    store: &'a Store,
    tree: &'a dyn Tree,
    scratch: String,
}

impl<'a> Writer<'a> {
    fn new(store: &'a Store, tree: &'a dyn Tree, checkpoint: &Checkpoint) -> Self {
        Self { store, tree, scratch: format!(".superagent-{}.tmp", checkpoint.id) }
    }

    /// Counts in `begun` the steps that may have left something to take back.
    fn advance_all(&self, steps: &[Step], begun: &mut usize) -> Result<()> {
        while let rest @ [step, ..] = &steps[*begun..] {
            let hurried =
                if self.tree.is_remote() { self.tree.hurry(&self.changes(rest)?, &self.scratch)? } else { 0 };
            if hurried == 0 {
                let outcome = self.advance(step);
                *begun += usize::from(!outcome.as_ref().is_err_and(|error| error.code == Code::ProviderUnavailable));
                outcome?;
            }
            *begun += hurried;
        }
        Ok(())
    }

    /// The first of `steps`, as many as are worth holding at once.
    fn changes<'s>(&self, steps: &'s [Step]) -> Result<Vec<Change<'s>>> {
        let (mut changes, mut bytes) = (Vec::new(), 0);
        for step in steps.iter().take(BATCH_STEPS) {
            changes.push(match step {
                Step::Move { from, to, node } => Change { path: from, expected: Some(node), act: Act::RenameTo(to) },
                Step::Set { path, before, after } => {
                    let act = match after {
                        Some(Node::File { size, .. }) if bytes + size > BATCH_BYTES => break,
                        Some(Node::File { hash, mode, size }) => {
                            bytes += size;
                            Act::Write { content: self.content(path, hash)?.into(), mode: *mode }
                        }
                        Some(Node::Link(target)) => Act::Link(target),
                        Some(Node::Folder { mode }) => Act::Folder { mode: *mode },
                        None if before.as_ref().is_some_and(Node::is_folder) => Act::RemoveFolder,
                        None => Act::Remove,
                    };
                    Change { path, expected: before.as_ref(), act }
                }
            });
        }
        Ok(changes)
    }

    /// The edit lock doesn't hold back the owner's editor, so each step looks before it acts.
    fn advance(&self, step: &Step) -> Result<()> {
        match step {
            Step::Set { path, before, after } => match self.tree.inspect(path, None)? {
                now if same(now.as_ref(), before.as_ref()) => self.put(path, before.as_ref(), after.as_ref()),
                // As when the file was written under another of its names.
                now if same(now.as_ref(), after.as_ref()) => Ok(()),
                _ => Err(raced(path)),
            },
            Step::Move { from, to, node } if self.tree.inspect(from, None)?.as_ref() == Some(node) => {
                self.tree.rename(from, to)
            }
            Step::Move { from, .. } => Err(raced(from)),
        }
    }

    /// Goes on after a failure, unless the host is gone, and gives the first.
    fn roll_back(&self, steps: &[Step]) -> Result<()> {
        let mut outcome = Ok(());
        for step in steps.iter().rev() {
            match self.retreat(step) {
                Err(error) if matches!(error.code, Code::ProviderUnavailable | Code::OutcomeUnknown) => {
                    return Err(error);
                }
                retreated => outcome = outcome.and(retreated),
            }
        }
        outcome
    }

    /// Leaves alone whatever is not as `step` left it: the step never ran, or someone came after it.
    fn retreat(&self, step: &Step) -> Result<()> {
        match step {
            Step::Set { path, before, after } => {
                self.tree.remove(&path.with_file_name(&self.scratch))?;
                let now = self.tree.inspect(path, None)?;
                if same(now.as_ref(), before.as_ref()) {
                    return Ok(());
                }
                if same(now.as_ref(), after.as_ref()) || self.is_torn(path, [before, &now, after])? {
                    return self.put(path, now.as_ref(), before.as_ref());
                }
                Ok(())
            }
            Step::Move { from, to, node } => {
                if self.tree.inspect(from, None)?.is_none() && self.tree.inspect(to, None)?.as_ref() == Some(node) {
                    self.tree.rename(to, from)?;
                }
                Ok(())
            }
        }
    }

    fn is_torn(&self, path: &Path, nodes: [&Option<Node>; 3]) -> Result<bool> {
        let [
            Some(Node::File { hash: old, size: a, .. }),
            Some(Node::File { size, .. }),
            Some(Node::File { hash: new, size: b, .. }),
        ] = nodes
        else {
            return Ok(false);
        };
        Ok(size <= a.max(b)
            && self.tree.is_hard_linked(path)?
            && is_part_written(&self.content(path, old)?, &self.tree.read(path)?, &self.content(path, new)?))
    }

    fn put(&self, path: &Path, now: Option<&Node>, wanted: Option<&Node>) -> Result<()> {
        match wanted {
            Some(Node::File { hash, mode, .. }) => {
                self.tree.write(path, &self.content(path, hash)?, *mode, &self.scratch)
            }
            Some(Node::Link(target)) => self.tree.make_link(path, target),
            Some(Node::Folder { mode }) => self.tree.make_folder(path, *mode),
            None if now.is_some_and(Node::is_folder) => self.tree.remove_folder(path),
            None => self.tree.remove(path),
        }
    }

    fn content(&self, path: &Path, hash: &str) -> Result<Vec<u8>> {
        self.store.blob(hash)?.ok_or_else(|| {
            Code::NotFound.because(format!("The undo history has lost what was in {}. Try Git.", quoted(path)))
        })
    }
}

/// Whether `now` is one of the contents with the beginning of the other written over it, as writing
/// in place leaves it when that, or its own rollback, is cut short.
fn is_part_written(old: &[u8], now: &[u8], new: &[u8]) -> bool {
    let overlays = |under: &[u8], over: &[u8]| {
        let written = now.iter().zip(over).take_while(|(a, b)| a == b).count();
        now.len() >= under.len() && now[written..] == *under.get(written..).unwrap_or_default()
    };
    overlays(old, new) || overlays(new, old)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_write_cut_anywhere_is_told_from_someone_elses(old in "[ab]{0,9}", new in "[ab]{0,9}", cut in 0..10_usize) {
            let cut = cut.min(new.len());
            let torn = format!("{}{}", &new[..cut], old.get(cut..).unwrap_or_default());
            prop_assert!(is_part_written(old.as_bytes(), torn.as_bytes(), new.as_bytes()));
            prop_assert!(!is_part_written(old.as_bytes(), (torn + "x").as_bytes(), new.as_bytes()));
        }
    }
}
