//! One edit at a time, across all the processes that share a state folder.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use superagent_core::{Code, Result, ToolError};
use tokio::sync::{Mutex, OwnedMutexGuard};

const RETRY: Duration = Duration::from_millis(2);

/// One lock serves all of a machine's projects, since nested roots and hard links give one file several names.
pub(crate) struct EditLock {
    path: PathBuf,
    /// Makes this process's own edits queue in order, where the file lock can only be polled.
    turn: Arc<Mutex<()>>,
}

pub(crate) struct Held {
    file: File,
    _turn: OwnedMutexGuard<()>,
}

impl Drop for Held {
    /// Closing is not enough while a child that is being started shares the descriptor.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl EditLock {
    pub fn new(path: PathBuf) -> Self {
        Self { path, turn: Arc::default() }
    }

    pub async fn acquire(&self, deadline: Instant) -> Result<Held> {
        let acquire = async {
            let turn = Arc::clone(&self.turn).lock_owned().await;
            let file = File::options().create(true).append(true).open(&self.path).map_err(ToolError::internal)?;
            loop {
                match file.try_lock() {
                    Ok(()) => return Ok(Held { file, _turn: turn }),
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY).await,
                    Err(TryLockError::Error(error)) => return Err(ToolError::internal(error)),
                }
            }
        };
        let busy =
            |_| Code::ServerBusy.because("Other edits took all of this call's time. Nothing was written. Try again.");
        tokio::time::timeout_at(deadline.into(), acquire).await.map_err(busy)?
    }
}
