//! Telling whether what listens on a port is ours.
//!
//! A server holds a lock from before it listens until after it has stopped. So a listener without
//! the lock is a stranger.

mod parcel;

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use superagent_tunnels::{Presence, lock};

use super::socket::FOLDER;
use crate::{Error, StateDir};

const RETRY: Duration = Duration::from_millis(20);
const CONNECT_TIME: Duration = Duration::from_secs(1);

pub(super) struct PortClaim {
    _lock: File,
}

fn lock_path(state: &StateDir, port: u16) -> PathBuf {
    state.path().join(FOLDER).join(format!("{port}.lock"))
}

impl PortClaim {
    pub async fn take(state: &StateDir, port: u16) -> Result<Self, Error> {
        state.folder(FOLDER)?;
        let path = lock_path(state, port);
        let lock = lock::take(&path, 10).await.map_err(Error::at(&path))?;
        Ok(Self { _lock: lock.ok_or(Error::PortTaken(port))? })
    }
}

pub async fn presence(state: &StateDir, port: u16) -> Presence {
    let is_claimed = || lock::is_held(&lock_path(state, port));
    // Twice, since a server that is killed loses its lock and its port in no fixed order.
    for _ in 0..2 {
        if is_claimed() {
            return Presence::Ours;
        }
        if let Ok(Err(_)) =
            tokio::time::timeout(CONNECT_TIME, tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port))).await
        {
            return Presence::Absent;
        }
        tokio::time::sleep(RETRY).await;
    }
    if is_claimed() { Presence::Ours } else { Presence::Stranger }
}
