//! What a server says outside any call: that a list or a resource has changed, or an elicitation is complete.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::exchange::Wishes;
use crate::link::{Link, Wire};
use crate::switchboard::Purpose;

/// A burst within this time is passed on once.
const SPACING: Duration = Duration::from_millis(100);
const WAITING: usize = 64;
const URI_BYTES: usize = 8 << 10;
/// A server that doesn't confirm its stream holds nothing up for longer.
const CONFIRM_TIME: Duration = Duration::from_secs(2);
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(30));
const ELICITED: &str = "notifications/elicitation/complete";
const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

#[derive(Clone, Debug)]
pub struct Notice {
    pub upstream: String,
    /// Set if the peer is one connection's own.
    pub connection: Option<String>,
    pub method: String,
    pub params: Value,
}

#[derive(Default)]
pub(crate) struct Notices {
    pub list_changes: AtomicU64,
    waiting: Mutex<BTreeSet<(String, Option<String>)>>,
    arrived: Notify,
    /// Wakes the listener to open its stream afresh.
    outdated: Notify,
    /// Changes when a stream is open, or known not to be had.
    pub confirmed: watch::Sender<()>,
}

fn subject_key(method: &str) -> &'static str {
    if method == ELICITED { "elicitationId" } else { "uri" }
}

impl Link {
    pub fn notice(&self, method: &str, params: &Value) {
        let list = method.strip_prefix("notifications/").and_then(|rest| rest.strip_suffix("/list_changed"));
        let subject = match (method, params[subject_key(method)].as_str()) {
            ("notifications/subscriptions/acknowledged", _) => return self.notices.confirmed.send_replace(()),
            ("notifications/resources/updated" | ELICITED, Some(it)) if it.len() <= URI_BYTES => Some(it.to_owned()),
            _ if list.is_some_and(|list| LISTS.contains(&list)) => {
                self.notices.list_changes.fetch_add(1, Ordering::Relaxed);
                None
            }
            _ => return,
        };
        let mut waiting = self.notices.waiting.lock();
        if subject.is_none() || waiting.len() < WAITING {
            waiting.insert((method.to_owned(), subject));
            self.notices.arrived.notify_one();
        }
    }

    /// The channel is every upstream's, so none may fill it.
    pub async fn publish_notices(&self) {
        loop {
            self.notices.arrived.notified().await;
            for (method, subject) in std::mem::take(&mut *self.notices.waiting.lock()) {
                let params = subject.map_or_else(|| json!({}), |subject| json!({ subject_key(&method): subject }));
                let (upstream, connection) = (self.home.upstream.name.clone(), self.home.connection.clone());
                let _ = self.home.shared.notices.send(Notice { upstream, connection, method, params });
            }
            sleep(SPACING).await;
        }
    }

    /// Opens the stream for the present session and subscriptions, and waits until it is.
    pub async fn listen_afresh(&self) {
        let mut confirmed = self.notices.confirmed.subscribe();
        self.notices.outdated.notify_one();
        let _ = timeout(CONFIRM_TIME, confirmed.changed()).await;
    }

    /// Keeps a stream open, from the first [`Self::listen_afresh`] on.
    pub async fn listen(self: &Arc<Self>, capabilities: &Value) {
        self.notices.outdated.notified().await;
        let (mut pause, mut earlier) = (PAUSES.0, None);
        loop {
            let (since, mut confirmed) = (Instant::now(), self.notices.confirmed.subscribe());
            let mut stream = AbortOnDropHandle::new(tokio::spawn(Arc::clone(self).hear(self.filter(capabilities))));
            // The two overlap, so that nothing falls between them.
            if earlier.is_some() {
                let _ = timeout(CONFIRM_TIME, confirmed.changed()).await;
            }
            drop(earlier.take());
            let is_worth_retrying = tokio::select! {
                ended = &mut stream => ended.unwrap_or_default(),
                () = self.notices.outdated.notified() => {
                    earlier = Some(stream);
                    continue;
                }
            };
            self.notices.confirmed.send_replace(());
            pause = if since.elapsed() > PAUSES.1 { PAUSES.0 } else { PAUSES.1.min(pause * 2) };
            if is_worth_retrying {
                // A change may go unheard now, so the definitions are to be checked before the next call.
                self.notices.list_changes.fetch_add(1, Ordering::Relaxed);
            }
            let _ =
                timeout(if is_worth_retrying { pause } else { Duration::MAX }, self.notices.outdated.notified()).await;
        }
    }

    fn filter(&self, capabilities: &Value) -> Value {
        let changing = LISTS.into_iter().filter(|list| capabilities[list]["listChanged"] == true);
        let mut filter: Value = changing.map(|list| (format!("{list}ListChanged"), true)).collect();
        let subscriptions = self.home.subscriptions.lock();
        if !subscriptions.is_empty() {
            filter["resourceSubscriptions"] = json!(*subscriptions);
        }
        filter
    }

    /// True if the stream broke, and false if the server has none to give.
    async fn hear(self: Arc<Self>, filter: Value) -> bool {
        if !self.is_stateless() {
            let Wire::Http(endpoint) = &self.wire else { return false };
            return self.hear_session(endpoint).await;
        }
        if filter == json!({}) {
            return false;
        }
        let params = json!({ "notifications": filter });
        match self.open(Purpose::Listen, "subscriptions/listen", params, Wishes::default()) {
            Ok(mut exchange) => !matches!(exchange.reply().await, Ok(Err(_))),
            Err(_) => true,
        }
    }

    /// Tells a new process or session what the last one was subscribed to.
    pub async fn restore_subscriptions(self: &Arc<Self>) {
        let uris = self.home.subscriptions.lock().clone();
        for uri in uris.into_iter().filter(|_| !self.is_stateless()) {
            if self.request(Purpose::Handshake, "resources/subscribe", json!({ "uri": uri })).await.is_err() {
                break;
            }
        }
    }
}
