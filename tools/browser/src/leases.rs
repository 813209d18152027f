//! Who may use a tab, and in which order.
//!
//! The rules are plain data ([`ledger`], [`claim`], [`queue`]) that read no clock or file. [`store`] keeps
//! one ledger for each browser, and changes it atomically.

mod claim;
mod commands;
mod gateway;
mod ledger;
mod locks;
mod queue;
mod seat;
mod sharing;
mod store;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::{Call, Code, Entry, Millis, Result};

pub use commands::{COMMANDS, run};
use locks::Lock;
use queue::Ticket;
use seat::Caller;
use store::{Desk, Store};

use crate::{Browsers, Window};

const DEFAULT_WAIT_MS: u64 = 8_000;
const LONGEST_WAIT_MS: u64 = 120_000;
const DEFAULT_PRIORITY: u8 = 5;
const LAST_PRIORITY: u8 = 9;
const POLL: Duration = Duration::from_millis(20);

pub fn tools<S: AsRef<Browsers> + Sync>() -> Vec<Entry<S>> {
    vec![Entry::of::<gateway::BrowserGateway>()]
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bearer {
    /// The agent that claimed the tab.
    pub agent_id: Option<String>,
    /// From claim_target.
    pub session_token: Option<String>,
    /// How long to wait for a turn on the tab. Default 8000.
    #[serde(alias = "queue_wait_ms")]
    pub queue_wait_ms: Option<u64>,
    /// 0 goes first and 9 last. Default 5.
    pub priority: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Observe,
    Act,
}

/// The right to run one command on a tab. Dropping it lets the next in line go.
#[derive(Default)]
#[must_use]
pub struct Turn {
    _place: Option<Lock>,
    /// The claim's, with this command counted.
    revision: Option<u64>,
}

/// What a command asks of a tab.
#[derive(Clone)]
struct Visit {
    target: String,
    purpose: Use,
    /// An unclaimed tab won't do.
    needs_seat: bool,
    expected_revision: Option<u64>,
}

pub struct Leases {
    store: Arc<Store>,
}

impl Leases {
    pub fn new(folder: &Path) -> Self {
        Self { store: Arc::new(Store::new(folder)) }
    }

    pub async fn admit(
        &self,
        call: &Call,
        window: &Window,
        target_id: Option<&str>,
        bearer: Bearer,
        purpose: Use,
    ) -> Result<Turn> {
        if !window.is_shared() && bearer.session_token.is_none() && !self.store.has_private_claims(window.connection())
        {
            return Ok(Turn::default());
        }
        let desk = self.desk(window, &bearer)?;
        let Some(target) = target_id else {
            return desk.update(|ledger, caller| ledger.allow_unnamed(caller)).await.map(|()| Turn::default());
        };
        let visit = Visit { target: target.to_owned(), purpose, needs_seat: false, expected_revision: None };
        self.line_up(call, &desk, &bearer, visit).await
    }

    /// Whether any tab that shares this window's cookies is claimed.
    pub(crate) async fn any_claims(&self, window: &Window) -> Result<bool> {
        self.desk(window, &Bearer::default())?.update(|ledger, _| Ok(!ledger.claims.is_empty())).await
    }

    fn desk(&self, window: &Window, bearer: &Bearer) -> Result<Desk> {
        let caller = Caller::new(window.connection(), bearer)?;
        let port = window.port().filter(|_| window.is_shared());
        Ok(Desk { store: Arc::clone(&self.store), port, identity: window.identity().to_owned(), caller })
    }

    async fn line_up(&self, call: &Call, desk: &Desk, bearer: &Bearer, visit: Visit) -> Result<Turn> {
        let priority = bearer.priority.unwrap_or(DEFAULT_PRIORITY);
        let wait = bearer.queue_wait_ms.unwrap_or(DEFAULT_WAIT_MS);
        if priority > LAST_PRIORITY || wait > LONGEST_WAIT_MS {
            return Err(Code::InvalidArguments.because(format!(
                "`priority` goes up to {LAST_PRIORITY} and `queueWaitMs` to {LONGEST_WAIT_MS}. Use less."
            )));
        }
        let end = Instant::now() + Duration::from_millis(wait);
        let (locks, joining) = (self.store.locks.clone(), visit.clone());
        let (place, mut started) = desk
            .update(move |ledger, caller| {
                ledger.check(&joining, caller)?;
                let place = locks.take()?;
                let is_held = |name: &str| locks.is_held(name);
                let ticket = Ticket::new(place.name(), priority, caller.now, wait as Millis);
                ledger.queues.entry(joining.target.clone()).or_default().join(ticket, is_held)?;
                let started = ledger.start(&joining, caller, place.name(), is_held)?;
                Ok((place, started))
            })
            .await?;
        loop {
            if let Some(started) = started {
                return Ok(Turn { _place: Some(place), revision: started.revision });
            }
            if !pause(call, end, POLL).await? {
                return Err(Code::ServerBusy.because(
                    "Other commands kept the tab busy, and this one did not run. Try again, or raise `queueWaitMs`.",
                ));
            }
            let (locks, visit, name) = (self.store.locks.clone(), visit.clone(), place.name().to_owned());
            started = desk.update(move |ledger, who| ledger.start(&visit, who, &name, |it| locks.is_held(it))).await?;
        }
    }
}

/// Sleeps before the next look at what another process may change. False once there is no time left.
async fn pause(call: &Call, end: Instant, step: Duration) -> Result<bool> {
    let patience = call.patience();
    let left = end.min(patience.deadline).saturating_duration_since(Instant::now());
    let slept = patience.cancelled.run_until_cancelled(tokio::time::sleep(left.min(step))).await;
    slept.map(|()| !left.is_zero()).ok_or_else(|| Code::Cancelled.because("The call was cancelled while it waited."))
}

fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Code::InvalidArguments.because(format!("`{name}` is missing. Add it.")))
}
