//! A restore: all of the backup is unpacked and checked before anything is changed.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use superagent_store::{AuditEntry, Decision, Error as StoreError, Store};
use tempfile::TempDir;

use crate::contents::{self, CONTROL, KEY, Kind};
use crate::{Error, FOLDER, Manifest, Result, State, archive, control, make_parent, sqlite};

/// A backup that is whole, and that this release can read.
pub struct Unpacked<'a> {
    state: State<'a>,
    staging: TempDir,
    pub manifest: Manifest,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub restored: Vec<String>,
    /// In the backup, but the present file is the better one.
    pub kept: Vec<String>,
    /// The connections that were revoked, and now are not.
    pub revived: Vec<String>,
    /// Where the files that were damaged, and a key that was replaced, are now.
    pub set_aside: Vec<String>,
    /// A backup of what was there. `None` if that was damaged.
    pub previous: Option<String>,
}

impl<'a> State<'a> {
    pub async fn unpack(self, from: &Path) -> Result<Unpacked<'a>> {
        let staging = self.staging()?;
        let manifest = archive::unpack(from, staging.path())?;
        for name in manifest.files.keys().filter(|name| Kind::of(name).is_some_and(Kind::is_database)) {
            let checked = sqlite::check(&staging.path().join(name));
            checked.map_err(|cause| Error::DamagedBackup(format!("{name}: {cause}")))?;
        }
        if manifest.files.contains_key(CONTROL) {
            // Opening it brings it to this release's format.
            let read = async { Store::open(&staging.path().join(CONTROL)).await?.snapshot().await };
            read.await.map_err(|error| match error {
                StoreError::TooNew { .. } => Error::TooNew(manifest.release.clone()),
                _ => Error::DamagedBackup(format!("{CONTROL} can't be read")),
            })?;
        }
        Ok(Unpacked { state: self, staging, manifest })
    }
}

impl Unpacked<'_> {
    pub fn has_store(&self) -> bool {
        self.manifest.files.contains_key(CONTROL)
    }

    /// A server derives its keys when it starts.
    pub fn changes_key(&self) -> bool {
        let [saved, live] = [self.staging.path(), self.state.path].map(|folder| fs::read(folder.join(KEY)).ok());
        saved.is_some() && live.is_some() && saved != live
    }

    /// If it is cut short, doing it again completes it.
    pub async fn restore(self, is_served: bool, now: i64) -> Result<Restored> {
        let (state, changes_key, mut done) = (self.state, self.changes_key(), Restored::default());
        let (store, restores_store) = (state.path.join(CONTROL), state.holds_store && self.has_store());
        // A server would go on with the file that was deleted.
        if restores_store && is_served && !store.exists() {
            return Err(Error::InUse);
        }
        if restores_store && is_store_damaged(&store).await? {
            if is_served {
                return Err(Error::InUse);
            }
            done.set_aside.push(self.set_aside(CONTROL, now)?);
            Store::open(&store).await?;
        }
        done.previous = self.keep_previous(now)?;

        for (name, kind) in contents::find(self.staging.path()).map_err(Error::at(self.staging.path()))? {
            let (saved, live) = (self.staging.path().join(&name), state.path.join(&name));
            let is_in_the_way = match kind {
                Kind::Control => false,
                Kind::Key => changes_key,
                _ => kind.is_database() && live.exists() && sqlite::is_damaged(&live)?,
            };
            if is_in_the_way {
                done.set_aside.push(self.set_aside(&name, now)?);
            }
            let keeps = match kind {
                Kind::Control => !restores_store,
                Kind::History | Kind::Activity => live.exists(),
                Kind::Login => live.exists() && !changes_key,
                Kind::Key | Kind::Notes | Kind::Setting => false,
            };
            if keeps {
                done.kept.push(name);
                continue;
            }
            match kind {
                Kind::Control => done.revived = control::replace(&live, &saved)?,
                Kind::Notes if live.exists() => sqlite::copy(&saved, &live)?,
                _ => {
                    make_parent(&live)?;
                    if kind.is_database() {
                        // Those of a file that was deleted would be played into this one.
                        companions(&live).for_each(|stale| drop(fs::remove_file(stale)));
                    }
                    fs::rename(&saved, &live).map_err(Error::at(&live))?;
                }
            }
            done.restored.push(name);
        }
        if restores_store {
            Store::open(&store).await?.append_audit(&[self.audit_entry(now)]).await?;
        }
        Ok(done)
    }

    fn keep_previous(&self, now: i64) -> Result<Option<String>> {
        let path = self.state.path.join(FOLDER).join(format!("before-restore-{now}.tar.gz"));
        make_parent(&path)?;
        match self.state.back_up(&path, now) {
            Err(Error::DamagedDatabase { .. }) => Ok(None),
            saved => saved.map(|_| Some(path.to_string_lossy().into_owned())),
        }
    }

    fn set_aside(&self, name: &str, now: i64) -> Result<String> {
        let live = self.state.path.join(name);
        let aside = self.state.path.join(FOLDER).join(format!("replaced-{now}")).join(name);
        make_parent(&aside)?;
        if name == KEY {
            // Never missing, or another process would make a new one.
            fs::copy(&live, &aside).map_err(Error::at(&live))?;
        } else {
            companions(&live).zip(companions(&aside)).for_each(|(from, to)| drop(fs::rename(from, to)));
            fs::rename(&live, &aside).map_err(Error::at(&live))?;
        }
        Ok(aside.to_string_lossy().into_owned())
    }

    fn audit_entry(&self, now: i64) -> AuditEntry {
        AuditEntry {
            id: 0,
            at: now,
            connection: "owner".to_owned(),
            tool: "restore".to_owned(),
            project_id: None,
            subject: format!("the backup made at {}", self.manifest.created_at),
            decision: Decision::Allowed,
            reason: "ok".to_owned(),
            duration_ms: Some(0.0),
            evidence: None,
            is_change: true,
        }
    }
}

/// A sound store is left in this release's format, and a missing one is made.
async fn is_store_damaged(path: &Path) -> Result<bool> {
    match async { Store::open(path).await?.verify().await }.await {
        Ok(()) => Ok(false),
        Err(StoreError::Damaged { .. }) => Ok(true),
        Err(error) => Err(error.into()),
    }
}

fn companions(database: &Path) -> impl Iterator<Item = PathBuf> {
    ["db-wal", "db-shm", "db-journal"].map(|ending| database.with_extension(ending)).into_iter()
}
