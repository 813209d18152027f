//! A server that has been greeted.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};
use superagent_core::{Code, Result};
use tokio::sync::OwnedSemaphorePermit;

use crate::exchange::{Exchange, Wishes};
use crate::inventory::{Extent, Inventory};
use crate::link::{COMPLETE, Link, Wire};
use crate::switchboard::Purpose;

const SUBSCRIPTIONS: usize = 1024;
const TURN_TIME: Duration = Duration::from_secs(30);
const SET_LEVEL_TIME: Duration = Duration::from_secs(2);

pub struct Peer {
    pub(crate) link: Arc<Link>,
    pub(crate) capabilities: Value,
}

impl Peer {
    /// Whether it speaks 2026-07-28.
    pub fn is_stateless(&self) -> bool {
        self.link.is_stateless()
    }

    pub fn capabilities(&self) -> &Value {
        &self.capabilities
    }

    /// Differs for each start and each HTTP session.
    pub fn id(&self) -> u64 {
        self.link.id.load(Ordering::Relaxed)
    }

    /// Grows whenever its lists have changed, or may have.
    pub fn list_changes(&self) -> u64 {
        self.link.notices.list_changes.load(Ordering::Relaxed)
    }

    pub async fn inventory(&self, extent: Extent) -> Result<Inventory> {
        self.link.inventory(&self.capabilities, extent).await
    }

    /// To be said before anything is sent for a connection, so that no other gets the logs of it.
    pub fn used_by(&self, connection: &str) {
        self.link.users.lock().add(connection);
    }

    /// Any `_meta` in `params` is left out.
    pub async fn send(&self, method: &str, params: Value, wishes: Wishes) -> Result<Exchange> {
        let has_one_level = !self.is_stateless() && self.capabilities["logging"].is_object();
        if wishes.log_level.is_some()
            && has_one_level
            && self.link.logging.swap(self.id(), Ordering::Relaxed) != self.id()
        {
            // Callers share the level, so it is the lowest, and each one's is applied here.
            let set = self.link.request(Purpose::Upkeep, "logging/setLevel", json!({ "level": "debug" }));
            let _ = tokio::time::timeout(SET_LEVEL_TIME, set).await;
        }
        let turn = self.turn_for(method).await?;
        let mut exchange = self.link.open(Purpose::Call, method, params, wishes)?;
        exchange.turn = turn;
        Ok(exchange)
    }

    /// On stdio a 2025 server's question names no call, so only one may be running.
    async fn turn_for(&self, method: &str) -> Result<Option<OwnedSemaphorePermit>> {
        let Link { home, wire, turn, .. } = &*self.link;
        if !home.upstream.interactive || self.is_stateless() || !matches!(wire, Wire::Stdio(_)) || method == COMPLETE {
            return Ok(None);
        }
        let turn = tokio::time::timeout(TURN_TIME, Arc::clone(turn).acquire_owned()).await;
        let why = "takes one call at a time, and an earlier one still runs or waits for an answer. Nothing was sent. Finish or cancel that call, then try again.";
        turn.ok().and_then(Result::ok).map(Some).ok_or_else(|| home.error(Code::ServerBusy, why))
    }

    /// Holds across restarts, and keeps the server from being stopped as idle. Not counted: one `unsubscribe` ends it.
    pub async fn subscribe(&self, uri: &str) -> Result<()> {
        let home = &self.link.home;
        if home.subscriptions.lock().len() >= SUBSCRIPTIONS {
            return Err(home.error(Code::ServerBusy, "has too many subscriptions. End one first."));
        }
        self.tell_session("resources/subscribe", uri).await?;
        let is_new = home.subscriptions.lock().insert(uri.to_owned());
        if is_new && self.is_stateless() {
            self.link.listen_afresh().await;
        }
        Ok(())
    }

    pub async fn unsubscribe(&self, uri: &str) -> Result<()> {
        let was_there = self.link.home.subscriptions.lock().remove(uri);
        if was_there && self.is_stateless() {
            self.link.listen_afresh().await;
        }
        self.tell_session("resources/unsubscribe", uri).await
    }

    async fn tell_session(&self, method: &str, uri: &str) -> Result<()> {
        if !self.is_stateless() {
            let reply = self.link.request(Purpose::Upkeep, method, json!({ "uri": uri })).await?;
            reply.map_err(|error| self.link.refused(method, &error))?;
        }
        Ok(())
    }
}
