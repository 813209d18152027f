//! Keeping the history under its limits. The oldest checkpoints go first, and the newest never for its size.

use std::collections::HashSet;

use superagent_core::{Millis, Result};

use super::snapshot::read_survey;
use super::store::{Store, Survives};

const HOUR: Millis = 60 * 60_000;

struct Limits {
    bytes: i64,
    count: i64,
    age: Millis,
}

const LIMITS: Limits = Limits { bytes: 1 << 30, count: 10_000, age: 7 * 24 * HOUR };

pub(super) fn is_due(store: &Store) -> Result<bool> {
    LIMITS.are_exceeded(store)
}

pub(super) fn run(store: &Store) -> Result<()> {
    LIMITS.enforce(store)
}

impl Limits {
    fn are_exceeded(&self, store: &Store) -> Result<bool> {
        Ok((1..super::now() - self.age).contains(&store.oldest()?)
            || store.count()? > self.count
            || store.bytes()? > self.bytes)
    }

    /// Goes some way below each limit, so that the next edits needn't do this again.
    fn enforce(&self, store: &Store) -> Result<()> {
        if !self.are_exceeded(store)? {
            return Ok(());
        }
        let is_large = || Result::<_>::Ok(store.bytes()? > self.bytes / 10 * 9);
        store.atomically(Survives::Crash, || {
            store.drop_older_than(super::now() - self.age + HOUR)?;
            store.keep_checkpoints(self.count / 10 * 9)?;
            sweep(store)?;
            // A survey only saves time.
            if is_large()? {
                store.keep_surveys(1)?;
                sweep(store)?;
            }
            while is_large()? && store.count()? > 1 {
                store.keep_checkpoints(store.count()? * 3 / 4)?;
                sweep(store)?;
            }
            Ok(())
        })
    }
}

fn sweep(store: &Store) -> Result<()> {
    let mut spare: HashSet<_> = store.spare_blobs()?.into_iter().collect();
    for hash in store.surveys_in_use()? {
        for seen in read_survey(store, &hash)?.unwrap_or_default().entries {
            if let Some(hash) = seen.node.as_ref().and_then(|node| node.hash()) {
                spare.remove(hash);
            }
        }
        spare.remove(&hash);
    }
    spare.iter().try_for_each(|hash| store.remove_blob(hash))
}

#[cfg(test)]
mod tests {
    use superagent_host::tree::Node;

    use super::*;
    use crate::edit::step::Step;
    use crate::undo::checkpoint::{Checkpoint, Origin};

    #[test]
    fn the_oldest_go_until_the_rest_fit() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let mut hashes = Vec::new();
        for number in 0..20_u8 {
            let content = vec![number; 100_000];
            let node = Node::file(&content, 0o644);
            hashes.push(node.hash().unwrap().to_owned());
            store.add_blob(node.hash().unwrap(), &content).unwrap();
            let checkpoint = Checkpoint {
                machine: None,
                id: number.to_string(),
                connection: "c".into(),
                project_id: "app".into(),
                root: "/srv/app".into(),
                label: String::new(),
                at: crate::undo::now(),
                origin: Origin::Change,
                part_of: None,
                lost: Vec::new(),
                undone_by: None,
            };
            store.add(&checkpoint, &[Step::Set { path: "a".into(), before: Some(node), after: None }]).unwrap();
        }

        Limits { bytes: 1_000_000, ..LIMITS }.enforce(&store).unwrap();
        let kept: Vec<_> = hashes.iter().map(|hash| store.has_blob(hash).unwrap()).collect();
        assert!(store.bytes().unwrap() <= 1_000_000);
        assert!(kept.is_sorted() && kept[15] && !kept[10], "{kept:?}");

        Limits { bytes: 1, ..LIMITS }.enforce(&store).unwrap();
        assert_eq!((store.count().unwrap(), store.has_blob(&hashes[19]).unwrap()), (1, true));
    }
}
