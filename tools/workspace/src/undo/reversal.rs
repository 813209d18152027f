//! Planning the steps that take checkpoints back, and noting what stands in their way.

use std::collections::BTreeSet;
use std::path::PathBuf;

use superagent_core::{Code, Result};
use superagent_host::tree::Node;

use super::Checkpoint;
use super::checkpoint::Origin;
use crate::edit::plan::Plan;
use crate::edit::step::{Step, quoted, same};

pub(super) struct Reversal {
    pub plan: Plan,
    /// Leave alone what may not be a command's own work.
    keep: bool,
    /// Where the plan overwrites later work.
    conflicts: BTreeSet<PathBuf>,
    /// Where it overwrites what may be someone else's.
    doubts: BTreeSet<PathBuf>,
    kept: BTreeSet<PathBuf>,
    occupied: BTreeSet<PathBuf>,
}

impl Reversal {
    pub fn new(plan: Plan, keep: bool) -> Self {
        let [conflicts, doubts, kept, occupied] = Default::default();
        Self { plan, keep, conflicts, doubts, kept, occupied }
    }

    /// Plans as if forced.
    pub fn add(&mut self, checkpoint: &Checkpoint, steps: &[Step]) -> Result<()> {
        let is_unattended = checkpoint.origin == Origin::UnattendedCommand;
        self.plan.look_ahead(steps.iter().flat_map(Step::transitions).map(|(path, ..)| path))?;
        steps.iter().rev().try_for_each(|step| match step.reversed() {
            Step::Set { path, before, after } => self.set(path, before.as_ref(), after, is_unattended),
            Step::Move { from, to, node } => {
                let (source, target) = (self.plan.at(&from)?, self.plan.at(&to)?);
                if source.is_none() && target.as_ref() == Some(&node) {
                    return Ok(());
                }
                self.conflicts.extend((source != Some(node)).then(|| from.clone()));
                self.conflicts.extend(target.is_some().then(|| to.clone()));
                self.plan.carry(&from, &to)
            }
        })
    }

    fn set(&mut self, path: PathBuf, left: Option<&Node>, wanted: Option<Node>, is_unattended: bool) -> Result<()> {
        if is_unattended && path.ancestors().any(|above| self.kept.contains(above)) {
            return Ok(());
        }
        let now = self.plan.at(&path)?;
        if same(now.as_ref(), wanted.as_ref()) {
            return Ok(());
        }
        let (is_as_left, is_folder) = (same(now.as_ref(), left), now.as_ref().is_some_and(Node::is_folder));
        if is_unattended && (!is_as_left || (now.is_some() && !is_folder)) {
            if self.keep {
                self.kept.insert(path);
                return Ok(());
            }
            self.doubts.insert(path.clone());
        } else if !is_as_left {
            self.conflicts.insert(path.clone());
        }
        if is_folder && !is_as_left {
            self.plan.remove_all(&path)?;
        } else if is_folder && self.plan.is_occupied(&path) {
            self.occupied.insert(path);
            return Ok(());
        }
        self.occupied.remove(&path);
        self.plan.set(&path, wanted)
    }

    /// Refuses what only force may do.
    pub fn check(&self) -> Result<()> {
        let message = if !self.conflicts.is_empty() {
            format!(
                "Later edits would be lost in {}. Nothing was undone. Undo the later changes first, or force it.",
                names(&self.conflicts)
            )
        } else if !self.doubts.is_empty() {
            format!(
                "{} changed while a command ran in the background, perhaps by someone else's hand. Nothing was undone. \
                 Use `keep` (--keep) to leave that as it is and get past this change, or force it.",
                names(&self.doubts)
            )
        } else {
            return Ok(());
        };
        Err(Code::FileChanged.because(message))
    }

    /// What the plan leaves in place.
    pub fn notes(&self) -> Vec<String> {
        let lists = [("Kept, as asked", &self.kept), ("Kept, since other files are in it", &self.occupied)];
        lists
            .iter()
            .filter(|(_, paths)| !paths.is_empty())
            .map(|(why, paths)| format!("{why}: {}", names(paths)))
            .collect()
    }
}

fn names(paths: &BTreeSet<PathBuf>) -> String {
    const NAMED: usize = 10;
    let mut names: Vec<_> = paths.iter().take(NAMED).map(|path| quoted(path)).collect();
    if paths.len() > NAMED {
        names.push(format!("{} more", paths.len() - NAMED));
    }
    names.join(", ")
}
