//! Subscriptions to an upstream's resources. The clients that share a peer share one.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use superagent_core::Result;
use superagent_upstream::{Notice, Peer};

use super::kept::Tenure;
use crate::Gateway;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Topic {
    upstream: String,
    /// Set where each connection has a peer of its own.
    connection: Option<String>,
    uri: String,
}

/// How many subscriptions each topic has.
#[derive(Clone, Default)]
pub(crate) struct Subscribers(Arc<Mutex<HashMap<Topic, usize>>>);

/// One client's. The upstream is unsubscribed from when the last is dropped.
pub(crate) struct Subscription {
    tenure: Tenure,
    topic: Topic,
    peer: Arc<Peer>,
    all: Subscribers,
}

impl Subscribers {
    pub(super) async fn add(
        &self,
        tenure: Tenure,
        interactive: bool,
        peer: Arc<Peer>,
        uri: &str,
    ) -> Result<Subscription> {
        peer.used_by(&tenure.connection);
        let connection = interactive.then(|| tenure.connection.clone());
        let topic = Topic { upstream: tenure.upstream.clone(), connection, uri: uri.to_owned() };
        *self.0.lock().entry(topic.clone()).or_default() += 1;
        let subscription = Subscription { tenure, topic, peer, all: self.clone() };
        subscription.peer.subscribe(uri).await?;
        Ok(subscription)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let (all, peer, topic) = (self.all.clone(), Arc::clone(&self.peer), self.topic.clone());
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn(async move {
            let was_last = {
                let mut counts = all.0.lock();
                counts.entry(topic.clone()).and_modify(|count| *count -= 1);
                counts.get(&topic) == Some(&0) && counts.remove(&topic).is_some()
            };
            if was_last {
                let _ = peer.unsubscribe(&topic.uri).await;
            }
        });
    }
}

/// What `uri` has after `whole`, if it names that resource or a part of it.
pub(crate) fn part_of<'u>(whole: &str, uri: &'u str) -> Option<&'u str> {
    uri.strip_prefix(whole).filter(|rest| rest.is_empty() || whole.ends_with('/') || rest.starts_with(['/', '?', '#']))
}

impl Subscription {
    /// What the updated resource's URI has after the subscribed one.
    pub fn updated_part<'n>(&self, notice: &'n Notice) -> Option<&'n str> {
        part_of(&self.topic.uri, notice.params["uri"].as_str()?).filter(|_| notice.upstream == self.tenure.upstream)
    }

    pub async fn holds(&self, gateway: &Gateway) -> bool {
        self.tenure.holds(gateway).await
    }
}
