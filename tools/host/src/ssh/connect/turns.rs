//! Taking turns to log in to one machine.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use superagent_core::SshTarget;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Past 10 logins at once, sshd's default `MaxStartups` drops connections at random.
const PER_MACHINE: usize = 8;
/// If those ahead take longer, the machine is likely gone, and waiting would only add up their timeouts.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

type Machine = (String, Option<u16>);

static TURNS: LazyLock<Mutex<HashMap<Machine, Arc<Semaphore>>>> = LazyLock::new(Mutex::default);

pub(super) async fn take(target: &SshTarget) -> Option<OwnedSemaphorePermit> {
    let turns = {
        let mut all = TURNS.lock();
        all.retain(|_, turns| Arc::strong_count(turns) > 1);
        Arc::clone(all.entry((target.host.clone(), target.port)).or_insert_with(|| Semaphore::new(PER_MACHINE).into()))
    };
    tokio::time::timeout(LONGEST_WAIT, turns.acquire_owned()).await.ok()?.ok()
}
