//! Other MCP servers behind the gate.
//!
//! What each offers is kept in the store, so listing starts none. Before a call goes to a server, what
//! it offers now is compared with what the owner accepted.

mod entries;
pub mod logins;
mod names;
mod offered;
pub(crate) mod pins;
pub(crate) mod relay;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use superagent_core::{Result, ToolError};
use superagent_store::Error::Conflict;
use superagent_upstream::{Extent, Inventory, Notice, Peer, Pool};
use tokio::sync::broadcast::{self, error::RecvError};

pub(crate) use self::entries::Relayed;
pub(crate) use self::names::{Names, check_name};
use self::offered::Offered;
pub(crate) use self::offered::Server;
use crate::{Error, Gateway, StateDir};

/// A server need not announce its changes, so it is also asked when its last answer is this old.
const CHECK_PERIOD: Duration = Duration::from_secs(30);
/// A server's announcements are taken in together, at most this often.
const CHANGE_PAUSE: Duration = Duration::from_millis(250);
const NOTICES: usize = 256;
/// Processes race to record the same change. The loser looks again.
const ATTEMPTS: usize = 4;

pub(crate) struct Upstreams {
    pub pool: Pool,
    offered: Mutex<Option<Arc<Offered>>>,
    loading: tokio::sync::Mutex<()>,
    /// By peer: when it was last compared with its pins, and how many changes it had announced by then.
    checks: Mutex<HashMap<u64, Arc<Check>>>,
    changes: broadcast::Sender<Notice>,
}

type Check = tokio::sync::Mutex<Option<(Instant, u64)>>;

impl Upstreams {
    pub fn new(state: &StateDir) -> Result<Self, Error> {
        Ok(Self {
            pool: Pool::new(logins::of(state), state.path().join("logs/upstreams")),
            offered: Mutex::default(),
            loading: Default::default(),
            checks: Mutex::default(),
            changes: broadcast::Sender::new(NOTICES),
        })
    }

    /// The servers' notices, each once the catalog has taken it in.
    pub fn changes(&self) -> broadcast::Receiver<Notice> {
        self.changes.subscribe()
    }

    /// The whole catalog as it was last loaded, for those who can't wait.
    pub fn last_catalog(&self) -> Option<Arc<crate::catalog::Catalog>> {
        self.offered.lock().as_ref().map(|offered| Arc::clone(&offered.catalog))
    }

    fn check_of(&self, peer: &Peer) -> Arc<Check> {
        let mut checks = self.checks.lock();
        if !checks.contains_key(&peer.id()) {
            let is_recent =
                |check: &Check| check.try_lock().is_ok_and(|it| it.is_some_and(|(at, _)| at.elapsed() < CHECK_PERIOD));
            checks.retain(|_, check| Arc::strong_count(check) > 1 || is_recent(check));
        }
        Arc::clone(checks.entry(peer.id()).or_default())
    }
}

impl Gateway {
    /// Starts the server if need be. The catalog then holds back whatever it has changed.
    pub(crate) async fn upstream_peer(&self, name: &str, connection: &str) -> Result<Arc<Peer>> {
        let server = self.upstream(name).await?;
        let peer = self.upstreams.pool.peer(server.reach()?, connection).await?;
        let check = self.upstreams.check_of(&peer);
        let (mut last, announced) = (check.lock().await, peer.list_changes());
        if !last.is_some_and(|(at, seen)| seen == announced && at.elapsed() < CHECK_PERIOD) {
            let is_routine = last.is_some_and(|(_, seen)| seen == announced);
            self.take_in(name, &peer.inventory(if is_routine { Extent::ToolsAndPrompts } else { Extent::All }).await?)
                .await?;
            *last = Some((Instant::now(), announced));
        }
        Ok(peer)
    }

    /// Records what the server `name` offers now.
    pub(crate) async fn take_in(&self, name: &str, inventory: &Inventory) -> Result<()> {
        self.revise_upstream(name, |items, names| {
            pins::compare(items, inventory, names);
            Ok(())
        })
        .await
    }

    pub(crate) async fn revise_upstream(
        &self,
        name: &str,
        revise: impl Fn(&mut Vec<pins::Item>, &mut Names) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let offered = self.offered().await?;
            let server = offered.server(name)?;
            let mut items = server.items.clone();
            revise(&mut items, &mut offered.names_for(name, server.record.settings.prefix))?;
            if items == server.items {
                return Ok(());
            }
            let items = serde_json::to_string(&items).map_err(ToolError::internal)?;
            match self.store.update_upstream(&server.record, &items).await {
                Err(Conflict) => {}
                stored => return Ok(stored?),
            }
        }
        Err(Conflict.into())
    }

    pub(crate) async fn watch_upstreams(self: Arc<Self>) {
        let (mut notices, waiting) = (self.upstreams.pool.notices(), Arc::new(Mutex::new(HashSet::new())));
        while let Some(received) = self.stopping.run_until_cancelled(notices.recv()).await {
            let notice = match received {
                Ok(notice) => notice,
                Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return,
            };
            if !notice.method.ends_with("list_changed") {
                let _ = self.upstreams.changes.send(notice);
                continue;
            }
            let key = (notice.upstream.clone(), notice.connection.clone(), notice.method.clone());
            if !waiting.lock().insert(key.clone()) {
                continue;
            }
            let (gateway, waiting) = (Arc::clone(&self), Arc::clone(&waiting));
            tokio::spawn(async move {
                let connection = notice.connection.as_deref().unwrap_or(superagent_core::OWNER);
                // Until a look finds nothing newly announced, since later notices were dropped for this one.
                while let Ok(peer) = gateway.upstream_peer(&notice.upstream, connection).await {
                    let announced = peer.list_changes();
                    let _ = gateway.upstreams.changes.send(notice.clone());
                    tokio::time::sleep(CHANGE_PAUSE).await;
                    if peer.list_changes() == announced || gateway.stopping.is_cancelled() {
                        break;
                    }
                }
                waiting.lock().remove(&key);
            });
        }
    }
}
