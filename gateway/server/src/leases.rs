//! Ending a command or a transfer once the owner takes back what it runs under.

use std::sync::Arc;
use std::time::Duration;

use superagent_core::{Effect, Scope};
use superagent_workspace::Lease;

use crate::{Caller, Gateway};

/// The change may come from another process, or be an expiry, so it is polled for while commands run.
const POLL: Duration = Duration::from_millis(200);

impl Gateway {
    pub(crate) async fn watch_leases(self: Arc<Self>) {
        let commands = &self.workspaces.commands;
        while let Some(leases) = self.stopping.run_until_cancelled(commands.leases()).await {
            for lease in leases {
                if !self.still_holds(&lease).await {
                    commands.revoke(&lease);
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub(crate) async fn watch_transfers(self: Arc<Self>) {
        let transfers = &self.workspaces.transfers;
        while let Some(leases) = self.stopping.run_until_cancelled(transfers.leases()).await {
            for lease in leases {
                if !self.still_holds(&lease).await {
                    transfers.revoke(&lease);
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn still_holds(
        &self,
        Lease { connection, project: then, capabilities, outright, blocklist }: &Lease,
    ) -> bool {
        let Ok(standing) = self.standing(&Caller::new(connection.clone(), Scope::Admin)).await else { return false };
        let Ok(now) = standing.project(then.id.as_str()) else { return false };
        let granted = standing.grant(&now.id).is_some_and(|grant| {
            (*capabilities - grant.capabilities).is_empty() && (*outright - grant.outright()).is_empty()
        });
        let same_place = now.root == then.root && now.target == then.target;
        let same_terms = now.enabled && same_place && now.allowances.includes(&then.allowances);
        let none_newly_blocked = standing.blocklist.folded_paths().all(|path| blocklist.covers(path));
        same_terms && none_newly_blocked && (standing.is_owner() || granted && standing.mode.allows(Effect::Dangerous))
    }
}
