//! What outlives a request: running calls, open questions and long texts. Each is its connection's
//! alone, and ends with the grant.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use superagent_auth::random_id;
use superagent_core::{Code, Effect, Result, Scope, Service, Standing, ToolError};
use tokio::sync::Notify;

use super::job::{Answerer, Job};
use super::{Visit, errors};
use crate::{Caller, Gateway};

const LIFETIME: Duration = Duration::from_secs(60 * 60);
const RUNNING_PER_CONNECTION: usize = 32;
/// Of questions, and of results. The oldest makes way.
const WAITING_PER_CONNECTION: usize = 64;
const TEXT_BYTES_PER_CONNECTION: usize = 32 << 20;
/// A grant may go in another process, or expire, so it is polled for.
const POLL: Duration = Duration::from_millis(250);

/// What a call to an upstream was allowed under.
#[derive(Clone)]
pub(super) struct Tenure {
    pub connection: String,
    pub upstream: String,
    scope: Scope,
    dangerous_allowed: bool,
}

impl Tenure {
    pub fn new(standing: &Standing, upstream: &str) -> Self {
        Self {
            connection: standing.connection.clone(),
            upstream: upstream.to_owned(),
            scope: standing.scope,
            dangerous_allowed: standing.mode.allows(Effect::Dangerous),
        }
    }

    fn is_held_by(&self, standing: &Standing) -> bool {
        standing.connection == self.connection
            && standing.scope >= self.scope
            && standing.may_use(&Service::Upstream(self.upstream.clone()))
            && (standing.mode.allows(Effect::Dangerous) || !self.dangerous_allowed || standing.is_owner())
    }

    pub async fn holds(&self, gateway: &Gateway) -> bool {
        let standing = gateway.standing(&Caller::new(self.connection.clone(), self.scope)).await;
        standing.is_ok_and(|standing| self.is_held_by(&standing))
    }

    pub async fn lost(&self, gateway: &Gateway) {
        loop {
            tokio::time::sleep(POLL).await;
            if !self.holds(gateway).await {
                return;
            }
        }
    }

    pub async fn is_interactive(&self, gateway: &Gateway) -> bool {
        let policy = gateway.policy().await;
        policy.is_ok_and(|policy| policy.upstreams.iter().any(|it| it.name == self.upstream && it.settings.interactive))
    }
}

pub(super) struct Asking {
    pub job: Arc<Job>,
    pub answerer: Answerer,
    pub handle: Option<String>,
    /// The only call that may answer.
    pub call: String,
    pub approved: bool,
}

pub(super) enum Item {
    Running(Arc<Job>),
    Asking(Asking),
    Text(Arc<str>),
}

/// What a handle stands for.
pub(super) enum Handled {
    Running(Arc<Job>),
    Text(Arc<str>),
}

struct Slot {
    tenure: Tenure,
    since: Instant,
    item: Item,
}

impl Slot {
    fn is_running(&self) -> bool {
        matches!(&self.item, Item::Running(job) if !job.has_ended())
    }

    fn asking(&self, standing: &Standing, visit: &Visit) -> Option<&Asking> {
        match &self.item {
            Item::Asking(asking) if asking.call == visit.call && self.tenure.is_held_by(standing) => Some(asking),
            _ => None,
        }
    }

    fn handled(&self, standing: &Standing) -> Option<Handled> {
        match &self.item {
            _ if !self.tenure.is_held_by(standing) => None,
            Item::Running(job) => Some(Handled::Running(Arc::clone(job))),
            Item::Text(text) => Some(Handled::Text(Arc::clone(text))),
            Item::Asking(_) => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Kept {
    slots: Mutex<HashMap<String, Slot>>,
    filled: Notify,
}

pub(super) fn new_id() -> Result<String> {
    Ok(format!("u-{}", random_id::<16>().map_err(ToolError::internal)?))
}

impl Kept {
    pub(super) fn has_room(&self, tenure: &Tenure) -> Result<()> {
        let is_own =
            |slot: &&Slot| slot.tenure.connection == tenure.connection && slot.tenure.upstream == tenure.upstream;
        if self.slots.lock().values().filter(is_own).filter(|slot| slot.is_running()).count() < RUNNING_PER_CONNECTION {
            return Ok(());
        }
        Err(Code::ServerBusy.because(format!(
            "{RUNNING_PER_CONNECTION} of your calls to {} still run. Wait for some, or cancel them, with superagent_upstream_result.",
            tenure.upstream
        )))
    }

    pub(super) fn put(&self, id: &str, tenure: Tenure, item: Item) {
        let (mut slots, connection) = (self.slots.lock(), tenure.connection.clone());
        let is_question = matches!(item, Item::Asking(_));
        slots.insert(id.to_owned(), Slot { tenure, since: Instant::now(), item });
        let mut alike: Vec<_> = (slots.iter())
            .filter(|(_, slot)| slot.tenure.connection == connection && !slot.is_running())
            .filter(|(_, slot)| matches!(slot.item, Item::Asking(_)) == is_question)
            .collect();
        alike.sort_by_key(|(_, slot)| std::cmp::Reverse(slot.since));
        let (mut bytes, mut surplus) = (0, Vec::new());
        for (newer, (id, slot)) in alike.into_iter().enumerate() {
            bytes += if let Item::Text(text) = &slot.item { text.len() } else { 0 };
            if newer >= WAITING_PER_CONNECTION || newer > 0 && bytes > TEXT_BYTES_PER_CONNECTION {
                surplus.push(id.clone());
            }
        }
        slots.retain(|id, _| !surplus.contains(id));
        self.filled.notify_one();
    }

    pub(super) fn remove(&self, id: &str) {
        self.slots.lock().remove(id);
    }

    pub(super) fn find(&self, standing: &Standing, handle: &str) -> Result<Handled> {
        self.slots.lock().get(handle).and_then(|slot| slot.handled(standing)).ok_or_else(|| {
            Code::NotFound.because("There is no such handle, or it has expired. Call with no handle to list yours.")
        })
    }

    /// The caller's handles, each with its upstream and whether the call still runs.
    pub(super) fn handles(&self, standing: &Standing) -> Vec<(String, String, bool)> {
        let slots = self.slots.lock();
        let mut own: Vec<_> = slots.iter().filter(|(_, slot)| slot.handled(standing).is_some()).collect();
        own.sort_by_key(|(_, slot)| slot.since);
        own.into_iter().map(|(id, slot)| (id.clone(), slot.tenure.upstream.clone(), slot.is_running())).collect()
    }

    /// Whether this continues a call that the owner approved. Fails for a state that is not this call's.
    /// A call with a state never starts anything anew, so the approval can't serve twice.
    pub fn continues_approved(&self, standing: &Standing, visit: &Visit) -> Result<bool> {
        let Some(state) = &visit.client.state else { return Ok(false) };
        let slots = self.slots.lock();
        Ok(slots.get(state).and_then(|slot| slot.asking(standing, visit)).ok_or_else(errors::bad_state)?.approved)
    }

    pub(super) fn take_asking(&self, standing: &Standing, visit: &Visit) -> Result<Asking> {
        let mut slots = self.slots.lock();
        let is_own = |state: &&String| slots.get(*state).is_some_and(|slot| slot.asking(standing, visit).is_some());
        match visit.client.state.as_ref().filter(is_own).and_then(|state| slots.remove(state)) {
            Some(Slot { item: Item::Asking(asking), .. }) => Ok(asking),
            _ => Err(errors::bad_state()),
        }
    }
}

impl Gateway {
    pub(crate) async fn watch_kept(self: Arc<Self>) {
        let watch = async {
            loop {
                let tenures: Vec<_> = {
                    let mut slots = self.kept.slots.lock();
                    slots.retain(|_, slot| slot.since.elapsed() < LIFETIME);
                    slots.iter().map(|(id, slot)| (id.clone(), slot.tenure.clone())).collect()
                };
                if tenures.is_empty() {
                    self.kept.filled.notified().await;
                }
                let mut verdicts = HashMap::new();
                for (id, tenure) in &tenures {
                    let terms = (&tenure.connection, &tenure.upstream, tenure.scope as u8, tenure.dangerous_allowed);
                    let holds = match verdicts.get(&terms) {
                        Some(holds) => *holds,
                        None => tenure.holds(&self).await,
                    };
                    verdicts.insert(terms, holds);
                    if !holds {
                        self.kept.remove(id);
                    }
                }
                tokio::time::sleep(POLL).await;
            }
        };
        self.stopping.run_until_cancelled(watch).await;
        self.kept.slots.lock().clear();
    }
}
