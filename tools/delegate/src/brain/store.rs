//! One connection's database, and its quota.

use std::path::PathBuf;
use std::time::Duration;

use rusqlite::{Connection, Params};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use superagent_core::{Call, Code, Millis, Result, ToolError, text};
use superagent_host::blocking;
use superagent_workspace::database::{Database, failed};

use super::is_plain_name;
use crate::{Delegates, now};

pub const MIGRATIONS: &[&str] = &["
    CREATE TABLE sessions (id TEXT PRIMARY KEY, title TEXT, created_at INTEGER NOT NULL, chosen INTEGER NOT NULL);
    INSERT INTO sessions VALUES ('main', NULL, unixepoch() * 1000, 0);
    CREATE TABLE files (
        id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, path TEXT NOT NULL COLLATE NOCASE,
        size INTEGER NOT NULL, sha256 TEXT NOT NULL, summary TEXT, tags TEXT NOT NULL, job TEXT,
        updated_at INTEGER NOT NULL, transfer TEXT UNIQUE, UNIQUE (session, path)
    );
    CREATE TABLE chunks (file INTEGER NOT NULL, number INTEGER NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (file, number));
    CREATE TRIGGER drop_chunks AFTER DELETE ON files BEGIN DELETE FROM chunks WHERE file = old.id; END;
    CREATE TABLE tasks (id TEXT PRIMARY KEY, session TEXT NOT NULL, size INTEGER NOT NULL, record TEXT NOT NULL);
    CREATE TABLE challenges (hash TEXT PRIMARY KEY, purpose TEXT NOT NULL, terms TEXT NOT NULL, expires_at INTEGER NOT NULL)
"];
const USUAL_QUOTA_MIB: u32 = 256;
const SHRINKING_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Brain {
    path: PathBuf,
    database: Database,
}

/// A Brain within one transaction.
pub struct Book<'a> {
    pub database: &'a Connection,
    pub now: Millis,
    pub quota: i64,
}

impl Brain {
    fn at(path: PathBuf) -> Self {
        Self { database: Database::new(path.clone(), MIGRATIONS), path }
    }

    fn folder(delegates: &Delegates) -> PathBuf {
        delegates.folder.with_file_name("brain")
    }

    /// The caller's own, or the one that the owner names.
    pub fn open(delegates: &Delegates, call: &Call, named: Option<&str>) -> Result<Self> {
        let of = |connection: &str| Self::at(Self::folder(delegates).join(format!("{connection}.db")));
        match named {
            None => Ok(of(&call.standing().connection)),
            Some(_) if !call.standing().is_owner() => {
                Err(Code::OwnerOnly.because("Only the owner can name a `connection`. Leave it out."))
            }
            Some(connection) if is_plain_name(connection) && of(connection).database.exists() => Ok(of(connection)),
            Some(connection) => Err(Code::NotFound.because(format!(
                "{} has no Brain. `superagent brain list` shows those that do.",
                text::quote(connection)
            ))),
        }
    }

    /// The size of everyone's, largest first.
    pub async fn all(delegates: &Delegates) -> Result<Vec<Value>> {
        let folder = Self::folder(delegates);
        blocking(move || {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            let measure = |entry: std::fs::DirEntry| {
                Some((entry.metadata().ok()?.len(), entry.file_name().to_str()?.strip_suffix(".db")?.to_owned()))
            };
            let mut brains: Vec<_> = entries.filter_map(measure).collect();
            brains.sort();
            Ok(brains.iter().rev().map(|(bytes, id)| json!({ "connection": id, "diskBytes": bytes })).collect())
        })
        .await
    }

    pub fn disk_bytes(&self) -> u64 {
        self.path.metadata().map_or(0, |metadata| metadata.len())
    }

    pub async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Book) -> Result<T> + Send + 'static) -> Result<T> {
        self.database.read(move |database| work(&Book::new(database)?)).await
    }

    pub async fn update<T: Send + 'static>(&self, work: impl FnOnce(&Book) -> Result<T> + Send + 'static) -> Result<T> {
        self.database.update(move |database| work(&Book::new(database)?)).await
    }

    /// What [`Self::update`] would give. Nothing is kept.
    pub async fn rehearse<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Book) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.update(|book| {
            book.execute("SAVEPOINT rehearsal", [])?;
            let outcome = work(book)?;
            book.execute("ROLLBACK TO rehearsal", []).map(|_| outcome)
        })
        .await
    }

    /// Gives free space back to the disk, once there is enough to be worth a rewrite. Until then, writes reuse it.
    pub async fn shrink(&self) {
        let path = self.path.clone();
        let vacuum = move || {
            let database = Connection::open(path).map_err(failed)?;
            database.busy_timeout(SHRINKING_WAIT).map_err(failed)?;
            let select = "SELECT freelist_count * 4 >= page_count FROM pragma_freelist_count, pragma_page_count";
            let is_worth_it = database.query_row(select, [], |row| row.get(0)).map_err(failed)?;
            if is_worth_it { database.execute_batch("VACUUM").map_err(failed) } else { Ok(()) }
        };
        if let Err(error) = blocking(vacuum).await {
            tracing::warn!("{} was not shrunk: {error}", self.path.display());
        }
    }
}

impl<'a> Book<'a> {
    fn new(database: &'a Connection) -> Result<Self> {
        const VARIABLE: &str = "SUPERAGENT_BRAIN_QUOTA_MIB";
        let quota = match std::env::var(VARIABLE).unwrap_or_default().trim() {
            "" => USUAL_QUOTA_MIB,
            set => set.parse().map_err(|_| {
                Code::ProviderUnavailable.because(format!("The owner must set {VARIABLE} to a number."))
            })?,
        };
        Ok(Self { database, now: now(), quota: i64::from(quota) << 20 })
    }

    pub fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.database.prepare_cached(sql).and_then(|mut statement| statement.execute(parameters)).map_err(failed)
    }

    pub fn number(&self, sql: &str, parameters: impl Params) -> Result<i64> {
        self.database.query_row(sql, parameters, |row| row.get(0)).map_err(failed)
    }

    /// The one column that `sql` selects is JSON.
    pub fn select<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        let mut statement = self.database.prepare_cached(sql).map_err(failed)?;
        let rows = statement.query_map(parameters, |row| row.get::<_, String>(0)).map_err(failed)?;
        rows.map(|row| serde_json::from_str(&row.map_err(failed)?).map_err(ToolError::internal)).collect()
    }

    /// An upload counts in full from its beginning.
    pub fn used_bytes(&self) -> Result<i64> {
        self.number("SELECT (SELECT ifnull(sum(size), 0) FROM files) + (SELECT ifnull(sum(size), 0) FROM tasks)", [])
    }

    /// Call it after adding to `table`: the error takes the transaction back.
    pub fn check_room(&self, table: &str, most_rows: i64) -> Result<()> {
        let limit = if self.used_bytes()? > self.quota {
            format!("{} MiB", self.quota >> 20)
        } else if self.number(&format!("SELECT count(*) FROM {table}"), [])? > most_rows {
            format!("{most_rows} {table}")
        } else {
            return Ok(());
        };
        Err(Code::TooLarge.because(format!("Your Brain would hold more than {limit}. Make room with cleanup.prepare.")))
    }
}
