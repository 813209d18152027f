//! How much of the audit log is kept.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::{Gateway, now};

pub(crate) const DAYS_SETTING: &str = "audit_days";
pub(crate) const ENTRIES_SETTING: &str = "audit_entries";
/// A command that makes one call has ended by then.
const FIRST_AFTER: Duration = Duration::from_secs(30);
const EVERY: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Retention {
    days: u32,
    entries: u32,
}

impl Retention {
    pub fn of(settings: &BTreeMap<String, String>) -> Self {
        let number = |name: &str, usual| settings.get(name).and_then(|set| set.parse().ok()).unwrap_or(usual);
        Self { days: number(DAYS_SETTING, 90), entries: number(ENTRIES_SETTING, 1_000_000) }
    }
}

impl Gateway {
    pub(crate) async fn prune_audit(&self) -> superagent_store::Result<()> {
        let Retention { days, entries } = self.policy().await?.retention;
        self.store.prune_audit(now() - i64::from(days) * 24 * 60 * 60_000, entries.into()).await
    }

    pub(crate) async fn keep_audit_pruned(self: Arc<Self>) {
        let prune = async {
            tokio::time::sleep(FIRST_AFTER).await;
            loop {
                if let Err(error) = self.prune_audit().await {
                    tracing::warn!("the audit log was not pruned: {error}");
                }
                tokio::time::sleep(EVERY).await;
            }
        };
        self.stopping.run_until_cancelled(prune).await;
    }
}
