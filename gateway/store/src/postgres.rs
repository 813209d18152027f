//! Running statements on PostgreSQL, with the outcomes that they have on SQLite.
//!
//! SQLite has one writer at a time, and the statements count on it: a cap is a `COUNT` in a `WHERE`, an
//! order is a `MAX` plus one, and whoever follows the audit log asks for the ids above the last one seen.
//! So every write here first takes a lock, which it holds until it is visible.

mod address;
mod dialect;
mod migrate;
mod pool;
mod session;
mod tls;

use std::sync::Arc;
use std::time::Duration;

pub use self::address::Address;
use self::pool::Pool;
use self::session::{Connector, Fault};
use crate::db::{Statement, Survives};
use crate::value::Row;
use crate::{Error, Result};

/// Each covers the wait for a session, connecting, and the answer.
const LOOK_UP_TIME: Duration = Duration::from_secs(5);
const TRANSACTION_TIME: Duration = Duration::from_secs(15);

const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
// Read committed, whatever the database's default: a statement must see what the lock's last holder wrote.
// The locks' first number is "supe" in ASCII.
const BEGIN_CONTROL: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1937076325, 1)";
const BEGIN_LOG: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1937076325, 2)";

/// Three pools, so that a look-up never waits behind a write or a long read.
#[derive(Clone)]
pub(crate) struct Postgres {
    lookers: Arc<Pool>,
    readers: Arc<Pool>,
    writers: Arc<Pool>,
}

impl Postgres {
    pub async fn open(address: &Address) -> Result<Self> {
        let connector = Arc::new(Connector::new(address)?);
        let session = migrate::run(&connector).await.map_err(|fault| connector.explain(fault))?;
        let pool = |size, limit| Arc::new(Pool::new(Arc::clone(&connector), size, limit));
        let lookers = pool(8, LOOK_UP_TIME);
        lookers.keep(session);
        Ok(Self { lookers, readers: pool(3, TRANSACTION_TIME), writers: pool(4, TRANSACTION_TIME) })
    }

    pub async fn look_up(&self, statement: Statement) -> Result<Option<Row>> {
        let results = run(&self.lookers, None, vec![statement]).await?;
        Ok(results.into_iter().flatten().next())
    }

    pub async fn read(&self, statements: Vec<Statement>) -> Result<Vec<Vec<Row>>> {
        run(&self.readers, Some(BEGIN_READ), statements).await
    }

    /// Every commit waits for the disk, since the database can crash while this process goes on.
    /// The logs have a lock of their own, so that a revocation never waits behind them.
    pub async fn write(&self, survives: Survives, statements: Vec<Statement>) -> Result<Vec<Row>> {
        let begin = if survives == Survives::Crash { BEGIN_LOG } else { BEGIN_CONTROL };
        Ok(run(&self.writers, Some(begin), statements).await?.into_iter().flatten().collect())
    }

    /// After entries were added with ids of their own.
    pub async fn continue_audit_ids(&self) -> Result<()> {
        let set = sql!("SELECT setval(pg_get_serial_sequence('audit', 'id'), MAX(id)) FROM audit");
        self.write(Survives::Crash, vec![set]).await.map(drop)
    }
}

/// A task of its own, so that a caller who goes away costs no session, and cuts no write short.
async fn run(pool: &Arc<Pool>, begin: Option<&'static str>, statements: Vec<Statement>) -> Result<Vec<Vec<Row>>> {
    let shared = Arc::clone(pool);
    let ran = tokio::spawn(async move { shared.run(begin, &statements).await }).await;
    ran.unwrap_or_else(|error| Err(Fault::Other(error.to_string()))).map_err(|fault| pool.connector.explain(fault))
}

fn unavailable(address: &Address, cause: impl ToString) -> Error {
    Error::Unavailable { store: address.to_string(), cause: cause.to_string() }
}
