//! Taking turns to log in to one machine.

use std::collections::HashMap;

use superagent_core::{Call, Result, SshTarget};
use superagent_host::ssh::Link;
use superagent_store::ChainNode;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Past 10 logins at once, sshd's default `MaxStartups` drops connections at random.
const PER_MACHINE: usize = 8;

/// The logins of one call.
pub(super) struct Logins<'c> {
    call: &'c Call,
    turns: HashMap<(String, Option<u16>), Semaphore>,
}

impl<'c> Logins<'c> {
    pub fn of(call: &'c Call) -> Self {
        let targets = call.permits().iter().filter_map(|permit| permit.project().ssh());
        Self { call, turns: targets.map(|it| ((it.host, it.port), Semaphore::new(PER_MACHINE))).collect() }
    }

    fn target(&self, node: &ChainNode) -> Option<SshTarget> {
        self.call.standing().project(&node.project).ok()?.ssh()
    }

    /// A local node needs none.
    pub async fn turn(&self, node: &ChainNode) -> Option<SemaphorePermit<'_>> {
        let SshTarget { host, port, .. } = self.target(node)?;
        self.turns.get(&(host, port))?.acquire().await.ok()
    }

    pub async fn connect(&self, node: &ChainNode) -> Result<()> {
        let link = self.target(node).map(|target| Link::to(&target));
        let Some(link) = link.filter(|link| !link.is_connected()) else { return Ok(()) };
        let _turn = self.turn(node).await;
        link.facts(self.call.patience()).await.map(drop)
    }
}
