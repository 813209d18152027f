//! Bringing a store to this release's format. A migration that has been released never changes.

use std::fs::File;
use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use crate::sqlite::{explain, unavailable};
use crate::{Error, Result};

/// The format of a store is how many of these it has had.
pub(crate) const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_control.sql"),
    include_str!("../migrations/0002_chains.sql"),
    include_str!("../migrations/0003_upstreams.sql"),
    include_str!("../migrations/0004_browsing.sql"),
    include_str!("../migrations/0005_oversight.sql"),
];

/// Keeps other processes from opening the store meanwhile. So an empty file is never one that is
/// being made, but one that lost its content.
pub(crate) fn take_turn(path: &Path) -> Result<File> {
    let turn = File::create(path.with_extension("lock")).and_then(|lock| lock.lock().map(|()| lock));
    let turn = turn.map_err(|error| unavailable(path, error))?;
    if path.metadata().is_ok_and(|file| file.len() == 0) {
        return Err(Error::Damaged { path: path.to_owned(), cause: "it is empty".to_owned() });
    }
    Ok(turn)
}

pub(crate) fn run(connection: &mut Connection, path: &Path) -> Result<()> {
    let failed = |error| explain(path, &error);
    let found =
        connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map_err(failed)? as usize;
    let pending = MIGRATIONS.get(found..).ok_or_else(|| Error::TooNew {
        store: path.display().to_string(),
        found,
        known: MIGRATIONS.len(),
    })?;
    if pending.is_empty() {
        return Ok(());
    }
    connection.pragma_update(None, "journal_mode", "WAL").map_err(failed)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
    for migration in pending {
        transaction.execute_batch(migration).map_err(failed)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32).map_err(failed)?;
    transaction.commit().map_err(failed)
}
