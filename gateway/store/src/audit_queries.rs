//! Reading and pruning the audit log. It has no index, which would slow every call: a scan is quick enough.

use serde::Serialize;
use superagent_core::Millis;

use crate::db::Survives;
use crate::value::Row;
use crate::{AuditEntry, Result, Store};

/// A summary goes through no more entries than this.
const SUMMARIZED: i64 = 200_000;
/// Deleted in one transaction, which other writers wait for.
const PRUNED_AT_ONCE: i64 = 10_000;
/// Entries of calls that can change something are kept this many times as far back.
const CHANGES_OUTLAST: i64 = 10;

#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    pub connection: Option<String>,
    pub project: Option<String>,
    pub tool: Option<String>,
    /// Part of the subject, in any letter case.
    pub text: Option<String>,
    pub denied_only: bool,
    /// Only entries with a lower id.
    pub before: Option<i64>,
    /// Only entries with a higher id.
    pub after: Option<i64>,
    /// Takes the first `limit`, and not the latest.
    pub from_oldest: bool,
    pub limit: i64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    pub at: Millis,
    pub calls: i64,
    pub refusals: i64,
    pub mean_ms: f64,
    pub max_ms: f64,
}

macro_rules! select {
    ($order:literal) => {
        concat!(
            "SELECT id, at, connection, tool, project, subject, decision, reason, duration_us, evidence, is_change FROM audit
             WHERE id < ?1 AND id > ?2 AND (connection = ?3 OR ?3 IS NULL) AND (project = ?4 OR ?4 IS NULL)
             AND (tool = ?5 OR ?5 IS NULL OR tool = ?6) AND (?7 = 0 OR decision = 'denied')
             AND (CAST(?8 AS TEXT) IS NULL OR subject LIKE ?8 ESCAPE '!') ORDER BY id ",
            $order,
            " LIMIT ?9"
        )
    };
}

fn entry(mut row: Row) -> Result<AuditEntry> {
    Ok(AuditEntry {
        id: row.take()?,
        at: row.take()?,
        connection: row.take()?,
        tool: row.take()?,
        project_id: row.take()?,
        subject: row.take()?,
        decision: row.take()?,
        reason: row.take()?,
        duration_ms: row.take::<Option<i64>>()?.map(millis),
        evidence: row.take()?,
        is_change: row.take()?,
    })
}

fn millis(microseconds: i64) -> f64 {
    microseconds as f64 / 1000.0
}

impl Store {
    /// The entries that pass `filter`, oldest first, and the highest id of all.
    pub async fn audit(&self, filter: &AuditFilter) -> Result<(Vec<AuditEntry>, i64)> {
        let pattern = |text: &String| format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let select = sql!(
            if filter.from_oldest { select!("ASC") } else { select!("DESC") },
            filter.before.unwrap_or(i64::MAX),
            filter.after.unwrap_or(0),
            filter.connection,
            filter.project,
            filter.tool,
            filter.tool.as_ref().map(|tool| [superagent_core::PREFIX, tool].concat()),
            filter.denied_only,
            filter.text.as_ref().map(pattern),
            filter.limit
        );
        let [rows, mut latest] = self.db.read([select, sql!("SELECT COALESCE(MAX(id), 0) FROM audit")]).await?;
        let mut entries: Vec<_> = rows.into_iter().map(entry).collect::<Result<_>>()?;
        entries.sort_by_key(|entry| entry.id);
        Ok((entries, latest.pop().unwrap_or_default().take()?))
    }

    /// Clients' calls since `from`, by spans of `width`. Spans with none are left out.
    pub async fn audit_summary(&self, from: Millis, width: Millis) -> Result<Vec<Bucket>> {
        let select = sql!(
            "SELECT at / ?2, COUNT(*), COUNT(*) FILTER (WHERE decision = 'denied'),
                    CAST(COALESCE(AVG(duration_us), 0) AS BIGINT), COALESCE(MAX(duration_us), 0)
             FROM audit WHERE id > (SELECT MAX(id) FROM audit) - ?3 AND at >= ?1 AND connection <> 'owner'
             GROUP BY 1 ORDER BY 1",
            from,
            width,
            SUMMARIZED
        );
        let bucket = |mut row: Row| {
            Ok(Bucket {
                at: row.take::<i64>()? * width,
                calls: row.take()?,
                refusals: row.take()?,
                mean_ms: millis(row.take()?),
                max_ms: millis(row.take()?),
            })
        };
        let [rows] = self.db.read([select]).await?;
        rows.into_iter().map(bucket).collect()
    }

    /// Deletes what is older than `oldest`, or more than `entries` back. The latest entry stays, so that no id
    /// is used twice. A flood of reads can't push out the record of a change.
    pub async fn prune_audit(&self, oldest: Millis, entries: i64) -> Result<()> {
        let bounds = sql!(
            "SELECT COALESCE((SELECT MIN(id) FROM audit), 0), COALESCE((SELECT MAX(id) FROM audit), 0),
                    (SELECT id FROM audit WHERE at >= ?1 ORDER BY id LIMIT 1)",
            oldest
        );
        let [mut rows] = self.db.read([bounds]).await?;
        let mut row = rows.pop().unwrap_or_default();
        let (first, last, first_young): (i64, i64, Option<i64>) = (row.take()?, row.take()?, row.take()?);
        let all_before =
            first_young.unwrap_or(last).max(last.saturating_sub(entries.saturating_mul(CHANGES_OUTLAST)) + 1);
        let reads_before = all_before.max(last.saturating_sub(entries) + 1);
        for from in (first..reads_before).step_by(PRUNED_AT_ONCE as usize) {
            let to = reads_before.min(from + PRUNED_AT_ONCE);
            let delete = sql!(
                "DELETE FROM audit WHERE id >= ?1 AND id < ?2 AND (id < ?3 OR is_change = 0)",
                from,
                to,
                all_before
            );
            self.db.write_surviving(Survives::Crash, vec![delete]).await?;
        }
        Ok(())
    }
}
