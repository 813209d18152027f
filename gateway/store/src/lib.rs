//! The control store: connections, projects, grants, approvals, OAuth state and the audit log.
//! Internal to Superagent: no stable API.
//!
//! Several processes share one store. So no method reads and then writes: each change is one batch
//! of statements, and a race is settled by a statement's own `WHERE`. The statements are the same
//! on SQLite and PostgreSQL.

#[macro_use]
mod db;

mod approvals;
mod audit;
mod audit_queries;
mod chains;
mod connections;
mod copy;
mod migrate;
mod oauth;
mod passes;
mod policy;
mod postgres;
mod projects;
mod services;
mod sqlite;
mod upstreams;
mod value;

use std::path::{Path, PathBuf};

pub use approvals::{ApprovalRequest, ApprovalState};
pub use audit::{AuditEntry, Decision};
pub use audit_queries::{AuditFilter, Bucket};
pub use chains::{ActiveChain, Chain, ChainNode};
pub use connections::{Connection, ConnectionKind};
pub use oauth::{from_oauth_scope, to_oauth_scope};
pub use passes::Pass;
pub use policy::Snapshot;
pub use postgres::Address;
pub use projects::Folder;
pub use upstreams::{Settings, StoredUpstream, Upstream};

use crate::db::Db;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("The store {} is damaged ({cause}). It was left as it is. Restore it from a backup, or move it away to start afresh.", .path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "The store {store} is from a newer release (format {found}; this one reads up to {known}). It was left as it is. Upgrade Superagent."
    )]
    TooNew { store: String, found: usize, known: usize },
    /// A unique value is taken, or a row that the change refers to is gone.
    #[error("Another change to the store came first.")]
    Conflict,
    #[error("The state folder's disk is full. The owner can free some of it.")]
    Full,
    #[error("The store {store} can't be used: {cause}.")]
    Unavailable { store: String, cause: String },
    #[error("The store's name can't be read: {0}. Write `sqlite`, or postgres://USER:PASSWORD@HOST:PORT/DATABASE.")]
    BadAddress(&'static str),
    #[error("The store holds a value that this release can't read, in column {0} of a row.")]
    Unreadable(usize),
}

impl From<Error> for superagent_core::ToolError {
    fn from(error: Error) -> Self {
        match error {
            Error::Conflict => superagent_core::Code::AlreadyExists.because(format!("{error} Look again, and retry.")),
            Error::Full => superagent_core::Code::IoError.because(error.to_string()),
            _ => Self::internal(error),
        }
    }
}

impl From<Error> for superagent_auth::Unavailable {
    fn from(error: Error) -> Self {
        Self::new(error)
    }
}

#[derive(Clone)]
pub struct Store {
    db: Db,
}

impl Store {
    /// Opens the store at `path`, creating or migrating it as needed.
    pub async fn open(path: &Path) -> Result<Self> {
        Ok(Self { db: Db::Sqlite(sqlite::Sqlite::open(path.to_owned()).await?) })
    }

    /// Opens the store in a PostgreSQL database, creating or migrating its tables as needed.
    pub async fn connect(address: &Address) -> Result<Self> {
        Ok(Self { db: Db::Postgres(Box::pin(postgres::Postgres::open(address)).await?) })
    }

    /// Replicas on other machines may be using it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.db, Db::Postgres(_))
    }

    /// Moves what is in the write-ahead log into the store's own file, so that a copy of that file is whole.
    pub async fn checkpoint(&self) -> Result<()> {
        match &self.db {
            Db::Sqlite(db) => db.checkpoint().await,
            Db::Postgres(_) => Ok(()),
        }
    }

    /// Finds damage that opening doesn't. On SQLite it reads every page.
    pub async fn verify(&self) -> Result<()> {
        match &self.db {
            Db::Sqlite(db) => db.verify().await,
            Db::Postgres(_) => self.snapshot().await.map(drop),
        }
    }
}
