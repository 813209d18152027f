//! Every upstream that is in use.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use superagent_core::{Code, Result};
use tokio::sync::broadcast;

use crate::notices::Notice;
use crate::peer::Peer;
use crate::slot::Slot;
use crate::stats::{State, Stats};
use crate::transport::{Tokens, Upstream};

const IDLE: Duration = Duration::from_mins(10);
/// Of one interactive upstream.
const PEERS: usize = 16;
const NOTICES: usize = 1024;

pub struct Pool {
    shared: Arc<Shared>,
    groups: Mutex<HashMap<String, Group>>,
}

pub(crate) struct Shared {
    pub tokens: Arc<dyn Tokens>,
    pub logs: PathBuf,
    pub idle: Duration,
    pub notices: broadcast::Sender<Notice>,
}

struct Group {
    upstream: Upstream,
    stats: Arc<Mutex<Stats>>,
    /// By connection, where the upstream is interactive.
    slots: HashMap<Option<String>, Slot>,
}

impl Pool {
    pub fn new(tokens: Arc<dyn Tokens>, logs: PathBuf) -> Self {
        let idle = std::env::var("SUPERAGENT_UPSTREAM_IDLE").ok().and_then(|typed| {
            let idle = humantime::parse_duration(typed.trim()).ok().filter(|idle| !idle.is_zero());
            if idle.is_none() {
                tracing::warn!("SUPERAGENT_UPSTREAM_IDLE is ignored. Give a time above zero, such as `10m`.");
            }
            idle
        });
        let shared = Shared { tokens, logs, idle: idle.unwrap_or(IDLE), notices: broadcast::Sender::new(NOTICES) };
        Self { shared: Arc::new(shared), groups: Mutex::default() }
    }

    /// Starts it if need be. The start goes on even if every caller gives up.
    pub async fn peer(&self, upstream: &Upstream, connection: &str) -> Result<Arc<Peer>> {
        let start = {
            let mut groups = self.groups.lock();
            let fresh = || Group { upstream: upstream.clone(), stats: Arc::default(), slots: HashMap::new() };
            let group = groups.entry(upstream.name.clone()).or_insert_with(fresh);
            if group.upstream != *upstream {
                *group = fresh();
            }
            let key = upstream.interactive.then(|| connection.to_owned());
            if !group.slots.contains_key(&key) && group.slots.len() >= PEERS {
                group.slots.retain(|_, slot| slot.state() != State::Stopped);
                if group.slots.len() >= PEERS {
                    let why = format!("The upstream `{}` serves {PEERS} connections. Try again later.", upstream.name);
                    return Err(Code::ServerBusy.because(why));
                }
            }
            let slot = group.slots.entry(key.clone());
            slot.or_insert_with(|| Slot::new(&self.shared, upstream, key, &group.stats)).start()?
        };
        start.await
    }

    /// Also ends its backoff.
    pub async fn stop(&self, name: &str) {
        self.stop_where(|upstream, _| upstream == name).await;
    }

    pub async fn stop_all(&self) {
        self.stop_where(|_, _| true).await;
    }

    pub async fn forget_connection(&self, id: &str) {
        self.stop_where(|_, connection| connection == Some(id)).await;
    }

    async fn stop_where(&self, is_meant: impl Fn(&str, Option<&str>) -> bool) {
        let mut slots = Vec::new();
        for (name, group) in self.groups.lock().iter_mut() {
            slots.extend(group.slots.extract_if(|key, _| is_meant(name, key.as_deref())).map(|(_, slot)| slot));
        }
        join_all(slots.into_iter().map(Slot::stop)).await;
    }

    pub fn stats(&self, name: &str) -> Stats {
        let groups = self.groups.lock();
        let Some(group) = groups.get(name) else { return Stats::default() };
        let states: Vec<State> = group.slots.values().map(Slot::state).collect();
        let state = [State::Running, State::Starting, State::Backoff].into_iter().find(|it| states.contains(it));
        let peers = states.iter().filter(|state| **state == State::Running).count();
        let pid = group.slots.values().find_map(Slot::pid);
        Stats { state: state.unwrap_or_default(), pid, peers, ..group.stats.lock().clone() }
    }

    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.shared.notices.subscribe()
    }
}
