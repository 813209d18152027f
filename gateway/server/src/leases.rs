//! Ending a command or a transfer once the owner takes back what it runs under.

use std::sync::Arc;
use std::time::Duration;

use superagent_core::{Code, Scope};
use superagent_workspace::Lease;

use crate::{Caller, Gateway};

/// The change may come from another process, or be an expiry, so it is polled for while commands run.
pub(crate) const POLL: Duration = Duration::from_millis(200);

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

    /// Ends once the connection is paused or revoked.
    pub(crate) async fn put_out(&self, connection: String) {
        let caller = Caller::new(connection, Scope::Admin);
        loop {
            tokio::time::sleep(POLL).await;
            if self
                .standing(&caller)
                .await
                .is_err_and(|error| matches!(error.code, Code::Paused | Code::ConnectionRevoked))
            {
                return;
            }
        }
    }

    async fn still_holds(&self, lease: &Lease) -> bool {
        let standing = self.standing(&Caller::new(lease.connection.clone(), Scope::Admin)).await;
        standing.is_ok_and(|standing| lease.holds(&standing))
    }
}
