//! The numbers by which a caller names elements.

use std::collections::HashMap;
use std::sync::Arc;

use super::frames::NodeId;

const MAX_REMEMBERED: usize = 100_000;

/// What an index stands for. An element that takes another role or name gets another index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub document: Arc<str>,
    pub node: NodeId,
    pub role: String,
    pub name: String,
}

#[derive(Default)]
pub struct Indexes {
    latest: u32,
    numbers: HashMap<Arc<Identity>, u32>,
    identities: HashMap<u32, Arc<Identity>>,
}

impl Indexes {
    pub fn number(&mut self, identity: Identity) -> u32 {
        if let Some(&index) = self.numbers.get(&identity) {
            return index;
        }
        self.latest += 1;
        let identity = Arc::new(identity);
        self.numbers.insert(identity.clone(), self.latest);
        self.identities.insert(self.latest, identity);
        self.latest
    }

    pub fn get(&self, index: u32) -> Option<Arc<Identity>> {
        self.identities.get(&index).cloned()
    }

    pub fn was_given(&self, index: u32) -> bool {
        (1..=self.latest).contains(&index)
    }

    pub fn is_full(&self) -> bool {
        self.identities.len() > MAX_REMEMBERED
    }

    pub fn retain(&mut self, keep: impl Fn(u32, &Identity) -> bool) {
        self.identities.retain(|&index, identity| keep(index, identity));
        self.numbers.retain(|_, index| self.identities.contains_key(index));
    }
}
