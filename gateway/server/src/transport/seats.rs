//! How many sockets a port keeps open. When there is no room, the one that has been idle longest
//! makes way, so that sockets which send nothing can't keep clients out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

const MAX_SOCKETS: u64 = 4096;
/// The most that macOS grants. The usual soft limits are 256 there, and 1,024 on Linux.
const WANTED_DESCRIPTORS: u64 = 10_240;
const RETRY: Duration = Duration::from_millis(50);

pub(super) struct Seats {
    room: Arc<Semaphore>,
    taken: Mutex<BTreeMap<u64, Arc<Occupant>>>,
}

pub(super) struct Occupant {
    /// `None` from a request's head to the end of its response.
    idle_since: Mutex<Option<Instant>>,
    pub displaced: CancellationToken,
}

pub(super) struct Seat {
    pub occupant: Arc<Occupant>,
    seats: Arc<Seats>,
    number: u64,
    _room: OwnedSemaphorePermit,
}

pub(super) struct Busy(Arc<Occupant>);

impl Seats {
    /// Half of the descriptors are kept for the work that calls do.
    pub fn new() -> Arc<Self> {
        let count = MAX_SOCKETS.min(raise_descriptor_limit() / 2);
        Arc::new(Self { room: Semaphore::new(count as usize).into(), taken: Mutex::default() })
    }

    pub async fn take(self: &Arc<Self>) -> Seat {
        let room = loop {
            if self.room.available_permits() == 0 {
                self.displace_idlest();
            }
            if let Ok(Ok(room)) = tokio::time::timeout(RETRY, Arc::clone(&self.room).acquire_owned()).await {
                break room;
            }
        };
        let occupant = Arc::new(Occupant { idle_since: Some(Instant::now()).into(), displaced: Default::default() });
        let mut taken = self.taken.lock();
        let number = taken.last_key_value().map_or(0, |(last, _)| last + 1);
        taken.insert(number, Arc::clone(&occupant));
        Seat { occupant, seats: Arc::clone(self), number, _room: room }
    }

    fn displace_idlest(&self) {
        let taken = self.taken.lock();
        let idle = taken.values().filter_map(|occupant| Some(((*occupant.idle_since.lock())?, occupant)));
        if let Some((_, idlest)) = idle.min_by_key(|(since, _)| *since) {
            idlest.displaced.cancel();
        }
    }
}

impl Occupant {
    pub fn busy(self: &Arc<Self>) -> Busy {
        *self.idle_since.lock() = None;
        Busy(Arc::clone(self))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        *self.0.idle_since.lock() = Some(Instant::now());
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.taken.lock().remove(&self.number);
    }
}

/// Gives the limit that holds afterwards.
fn raise_descriptor_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.unwrap_or(u64::MAX);
    let wanted = WANTED_DESCRIPTORS.min(limit.maximum.unwrap_or(u64::MAX));
    let is_raised = current < wanted && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok();
    if is_raised { wanted } else { current }
}
