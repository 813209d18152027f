//! Restoring the control store in one transaction, under the processes that have it open.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use crate::{Result, sqlite};

/// Each row is good for one use, which it may have had since.
const SINGLE_USE: [&str; 2] = ["approvals", "approval_codes"];

/// Both files have this release's format. Gives the connections that are no longer revoked.
pub(crate) fn replace(live: &Path, backup: &Path) -> Result<Vec<String>> {
    let replace = || {
        let mut database = sqlite::open(live)?;
        database.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST")?;
        database.execute("ATTACH ?1 AS saved", [backup.to_string_lossy()])?;
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let revived = column(
            &transaction,
            "SELECT id FROM main.connections WHERE revoked_at IS NOT NULL
             INTERSECT SELECT id FROM saved.connections WHERE revoked_at IS NULL",
        )?;
        replace_tables(&transaction)?;
        merge_audit(&transaction)?;
        transaction.commit().map(|()| revived)
    };
    replace().map_err(sqlite::explain(live))
}

fn replace_tables(database: &Connection) -> rusqlite::Result<()> {
    // A session that was refreshed since keeps its count, or the client's token would fail and a spent one work.
    database.execute_batch(
        "INSERT OR REPLACE INTO saved.oauth_sessions
         SELECT * FROM main.oauth_sessions WHERE id IN (SELECT id FROM saved.oauth_sessions)",
    )?;
    let tables = "SELECT name FROM main.sqlite_schema
                  WHERE type = 'table' AND name NOT IN ('audit', 'policy') AND name NOT LIKE 'sqlite%'";
    for table in column(database, tables)? {
        database.execute(&format!(r#"DELETE FROM main."{table}""#), [])?;
        if !SINGLE_USE.contains(&table.as_str()) {
            database.execute(&format!(r#"INSERT INTO main."{table}" SELECT * FROM saved."{table}""#), [])?;
        }
    }
    // Processes reload when these differ from what they hold, so they must be numbers that none has seen.
    database.execute_batch(
        "UPDATE main.policy SET revision = max(revision, (SELECT revision FROM saved.policy)) + 1;
         UPDATE main.upstreams SET version = (SELECT revision FROM main.policy)",
    )
}

/// No entry is lost. The present ones keep their ids, by which running calls will complete them.
fn merge_audit(database: &Connection) -> rusqlite::Result<()> {
    let fields = column(database, "SELECT name FROM pragma_table_info('audit', 'main') WHERE name != 'id'")?.join(",");
    database.execute_batch(&format!(
        "INSERT OR IGNORE INTO main.audit SELECT * FROM saved.audit;
         INSERT INTO main.audit ({fields}) SELECT {fields} FROM saved.audit WHERE (at, connection, tool) IN
             (SELECT at, connection, tool FROM saved.audit EXCEPT SELECT at, connection, tool FROM main.audit)"
    ))
}

fn column(database: &Connection, select: &str) -> rusqlite::Result<Vec<String>> {
    database.prepare(select)?.query_map([], |row| row.get(0))?.collect()
}
