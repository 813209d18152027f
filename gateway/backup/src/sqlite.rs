//! Copying SQLite files under SQLite's own locks, so that those who have them open never see half of it.

use std::path::Path;
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, ErrorCode};

use crate::{Error, Result};

const BUSY_WAIT: Duration = Duration::from_secs(30);

pub(crate) fn open(path: &Path) -> rusqlite::Result<Connection> {
    let database = Connection::open(path)?;
    database.busy_timeout(BUSY_WAIT)?;
    Ok(database)
}

pub(crate) fn explain(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
    move |error| {
        let (path, cause) = (path.to_owned(), error.to_string());
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Error::DamagedDatabase { path, cause },
            _ => Error::Database { path, cause },
        }
    }
}

pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    let (source, mut target) = (open(from).map_err(explain(from))?, open(to).map_err(explain(to))?);
    // In one step, since a copy in several starts over at each write to its source.
    match Backup::new(&source, &mut target).and_then(|backup| backup.step(-1)).map_err(explain(from))? {
        StepResult::Done => Ok(()),
        _ => Err(Error::Database { path: from.to_owned(), cause: "another process holds it".to_owned() }),
    }
}

/// Reads every page of a file that only we use, and gives the first fault.
pub(crate) fn check(path: &Path) -> Result<(), String> {
    match first_fault(path) {
        Ok(fault) => fault.map_or(Ok(()), Err),
        Err(error) => Err(error.to_string()),
    }
}

/// A file that is only busy is not damaged.
pub(crate) fn is_damaged(path: &Path) -> Result<bool> {
    match first_fault(path).map_err(explain(path)) {
        Err(Error::DamagedDatabase { .. }) => Ok(true),
        other => other.map(|fault| fault.is_some()),
    }
}

fn first_fault(path: &Path) -> rusqlite::Result<Option<String>> {
    let verdict: String = open(path)?.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    Ok(Some(verdict).filter(|verdict| verdict != "ok"))
}

/// After a restore, an edit that was under way would be taken for one that crashed, and be rolled
/// back. A command that was running would be blamed for every change since.
pub(crate) fn drop_unfinished_changes(history: &Path) -> Result<()> {
    const DROP: &str = "PRAGMA foreign_keys = ON; DELETE FROM checkpoints WHERE NOT finished; DELETE FROM snapshots";
    let drop = || {
        let database = open(history)?;
        if database.table_exists(None, "checkpoints")? { database.execute_batch(DROP) } else { Ok(()) }
    };
    drop().map_err(explain(history))
}
