//! One gateway's login on disk, which every process of this owner shares.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use superagent_upstream::web;
use tokio::time::Instant;
use url::Url;

use super::{LoginError, Result, Session};
use crate::{StateDir, Vault};

/// A holder makes one request at most, so this outlasts several.
const LOCK_TIME: Duration = Duration::from_secs(40);
const LOCK_POLL: Duration = Duration::from_millis(20);

pub struct LoginFile {
    path: PathBuf,
    vault: Vault,
}

impl LoginFile {
    pub fn of(state: &StateDir, url: &Url) -> Result<Self> {
        let name = data_encoding::HEXLOWER.encode(&digest(&SHA256, web::stem(url).as_bytes()).as_ref()[..16]);
        Ok(Self { path: state.folder("logins")?.join(name), vault: Vault::of(state)? })
    }

    /// Needs no lock, since the file is replaced in one step.
    pub fn load(&self) -> Result<Option<Session>> {
        Ok(self.vault.load(&self.path)?)
    }

    pub fn save(&self, session: &Session) -> Result<()> {
        Ok(self.vault.save(&self.path, session)?)
    }

    pub fn forget(&self) -> Result<()> {
        Ok(std::fs::remove_file(&self.path)?)
    }

    /// Held, until it is dropped, around every change: a refresh token that is used twice ends the login.
    pub async fn lock(&self) -> Result<File> {
        let path = self.path.with_extension("lock");
        let lock = File::options().create(true).append(true).mode(0o600).open(&path)?;
        let give_up = Instant::now() + LOCK_TIME;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if Instant::now() < give_up => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::WouldBlock) => {
                    let why =
                        format!("Another process holds {}. End it if it is stuck, and try again.", path.display());
                    return Err(LoginError::new("timeout", why));
                }
            }
        }
    }
}
