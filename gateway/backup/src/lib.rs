//! Backing up and restoring a state folder while other processes use it. Internal to Superagent: no stable API.
//!
//! It works on the files and needs no gateway, since a restore is wanted most when none can start.

mod archive;
mod contents;
mod control;
mod restore;
mod sqlite;

use std::path::{Path, PathBuf};

use tempfile::TempDir;

pub use self::archive::Manifest;
use self::contents::{CONTROL, Kind};
pub use self::restore::{Restored, Unpacked};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// In the state folder.
pub const FOLDER: &str = "backups";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {source}.", .path.display())]
    File { path: PathBuf, source: std::io::Error },
    #[error("The backup is damaged, or is not Superagent's ({0}). Nothing was changed. Try another one.")]
    DamagedBackup(String),
    #[error("The backup is from a newer release ({0}). Nothing was changed. Upgrade Superagent.")]
    TooNew(String),
    #[error("{} is damaged ({cause}). Restore a backup, or move the file away.", .path.display())]
    DamagedDatabase { path: PathBuf, cause: String },
    #[error("{} can't be used: {cause}. Try again.", .path.display())]
    Database { path: PathBuf, cause: String },
    #[error("The store is damaged or gone, and a server uses it. Nothing was changed. Run `superagent stop` first.")]
    InUse,
    #[error(transparent)]
    Store(#[from] superagent_store::Error),
}

impl Error {
    fn at(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::File { path: path.to_owned(), source }
    }

    /// The `code` of the command line's JSON.
    pub fn code(&self) -> &'static str {
        match self {
            Self::File { .. } => "io_error",
            Self::DamagedBackup(_) => "backup_damaged",
            Self::TooNew(_) => "backup_too_new",
            Self::DamagedDatabase { .. } | Self::InUse => "store_damaged",
            Self::Store(superagent_store::Error::TooNew { .. }) => "store_too_new",
            Self::Database { .. } | Self::Store(_) => "store_unavailable",
        }
    }
}

/// A state folder.
#[derive(Clone, Copy)]
pub struct State<'a> {
    pub path: &'a Path,
    /// False where the control store is in PostgreSQL, and so a `control.db` is only a leftover.
    pub holds_store: bool,
}

impl State<'_> {
    /// Writes `to` in one step, with mode 0600. Each database is as it was at one moment.
    pub fn back_up(self, to: &Path, now: i64) -> Result<Manifest> {
        let (staging, mut manifest) = (self.staging()?, Manifest::new(now));
        for (name, kind) in contents::find(self.path).map_err(Error::at(self.path))? {
            if name == CONTROL && !self.holds_store {
                continue;
            }
            let (live, copy) = (self.path.join(&name), staging.path().join(&name));
            make_parent(&copy)?;
            if kind.is_database() {
                sqlite::copy(&live, &copy)?;
                if kind == Kind::History {
                    sqlite::drop_unfinished_changes(&copy)?;
                }
                sqlite::check(&copy).map_err(|cause| Error::DamagedDatabase { path: live, cause })?;
            } else {
                std::fs::copy(&live, &copy).map_err(Error::at(&live))?;
            }
            manifest.files.insert(name, copy.metadata().map_err(Error::at(&copy))?.len());
        }
        archive::write(&manifest, staging.path(), to).map_err(Error::at(to))?;
        Ok(manifest)
    }

    /// Where no client can look, and from where a file can be moved into place.
    fn staging(self) -> Result<TempDir> {
        tempfile::Builder::new().prefix("staging-").tempdir_in(self.path).map_err(Error::at(self.path))
    }
}

fn make_parent(path: &Path) -> Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    let folder = path.parent().unwrap_or(path);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(Error::at(folder))
}
