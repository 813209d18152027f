//! Copying a store into another, on either database.

use crate::db::{Db, Statement, Survives};
use crate::value::{Row, Value};
use crate::{Result, Store};

/// All but `policy` and `audit`, each after those that it refers to.
const TABLES: [&str; 15] = [
    "settings",
    "blocklist",
    "projects",
    "folders",
    "connections",
    "grants",
    "approvals",
    "oauth_clients",
    "approval_codes",
    "oauth_sessions",
    "chains",
    "active_chains",
    "upstreams",
    "service_grants",
    "passes",
];
const ENTRIES_AT_ONCE: i64 = 2000;
const DELETED_AT_ONCE: i64 = 100_000;

impl Store {
    /// It holds nothing that an owner would miss.
    pub async fn is_empty(&self) -> Result<bool> {
        let any = sql!(
            "SELECT name FROM upstreams UNION ALL SELECT id FROM projects UNION ALL SELECT path FROM blocklist
             UNION ALL SELECT id FROM connections WHERE kind <> 'owner' UNION ALL SELECT tool FROM audit LIMIT 1"
        );
        Ok(self.db.look_up(any).await?.is_none())
    }

    /// Whether `other` is this store under another name: it shows what is written here. `mark` is unique.
    pub async fn is_also(&self, other: &Self, mark: &str) -> Result<bool> {
        self.db.write([sql!("INSERT INTO settings VALUES (?1, '')", mark)]).await?;
        let seen = other.db.look_up(sql!("SELECT name FROM settings WHERE name = ?1", mark)).await;
        self.db.write([sql!("DELETE FROM settings WHERE name = ?1", mark)]).await?;
        Ok(seen?.is_some())
    }

    /// Replaces all that `target` holds, and gives the number of rows of each table. The audit log goes first,
    /// in pages. The rest is read at one moment and written in one step, so that the rules are never half there.
    pub async fn copy_to(&self, target: &Self) -> Result<Vec<(&'static str, usize)>> {
        let entries = self.copy_audit_to(target).await?;
        let select = |table| match table {
            "projects" => sql!("SELECT * FROM projects ORDER BY parent IS NOT NULL, created_at"),
            _ => sql!(format!("SELECT * FROM {table}")),
        };
        let tables = self.db.read(TABLES.map(select)).await?;
        let counts = TABLES.into_iter().zip(tables.iter().map(Vec::len)).chain([("audit", entries)]).collect();

        let mut statements: Vec<_> = TABLES.iter().rev().map(|table| sql!(format!("DELETE FROM {table}"))).collect();
        for (table, rows) in TABLES.into_iter().zip(tables) {
            statements.extend(rows.into_iter().map(|row| insert(table, row)));
        }
        // Above both stores' revisions: upstreams' versions come from the one, and caches from the other.
        statements.push(sql!("UPDATE policy SET revision = revision + ?1 + 1", self.revision().await?));
        target.db.write(statements).await?;
        Ok(counts)
    }

    async fn copy_audit_to(&self, target: &Self) -> Result<usize> {
        while target.db.look_up(sql!("SELECT id FROM audit LIMIT 1")).await?.is_some() {
            let clear = sql!("DELETE FROM audit WHERE id < (SELECT MIN(id) FROM audit) + ?1", DELETED_AT_ONCE);
            target.db.write_surviving(Survives::Crash, vec![clear]).await?;
        }
        // A log that grows meanwhile must not keep the copy from ending.
        let latest = self.db.look_up(sql!("SELECT COALESCE(MAX(id), 0) FROM audit")).await?;
        let (last, mut after, mut copied): (i64, _, _) = (latest.unwrap_or_default().take()?, 0, 0);
        loop {
            let page = sql!(
                "SELECT * FROM audit WHERE id > ?1 AND id <= ?2 ORDER BY id LIMIT ?3",
                after,
                last,
                ENTRIES_AT_ONCE
            );
            let [rows] = self.db.read([page]).await?;
            let inserts: Vec<_> = rows.into_iter().map(|row| insert("audit", row)).collect();
            let Some(&Value::Integer(id)) = inserts.last().and_then(|it| it.parameters.first()) else {
                return Ok(copied);
            };
            (after, copied) = (id, copied + inserts.len());
            target.db.write_surviving(Survives::Crash, inserts).await?;
            if let Db::Postgres(db) = &target.db {
                db.continue_audit_ids().await?;
            }
        }
    }
}

/// The same migrations made both tables, so their columns are in the same order.
fn insert(table: &str, row: Row) -> Statement {
    let parameters = row.into_values();
    let marks: Vec<_> = (1..=parameters.len()).map(|number| format!("?{number}")).collect();
    Statement { text: format!("INSERT INTO {table} VALUES ({})", marks.join(", ")).into(), parameters }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_table_is_copied() {
        let migrations = crate::migrate::MIGRATIONS.concat();
        let made = migrations.split("CREATE TABLE ").skip(1).filter_map(|rest| rest.split(' ').next());
        assert_eq!(made.filter(|table| !["policy", "audit"].contains(table)).collect::<Vec<_>>(), super::TABLES);
    }
}
