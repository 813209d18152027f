//! The audit log.

use serde::Serialize;
use strum::{Display, EnumString};
use superagent_core::Millis;

use crate::db::{Statement, Survives};
use crate::{Result, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Decision {
    Allowed,
    /// Allowed, after the owner approved this call.
    Approved,
    Denied,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    /// Given by the store.
    pub id: i64,
    pub at: Millis,
    pub connection: String,
    pub tool: String,
    pub project_id: Option<String>,
    pub subject: String,
    pub decision: Decision,
    /// `ok`, an error's code, or `started` for a call that has not ended.
    pub reason: String,
    pub duration_ms: Option<f64>,
    /// The id of the checkpoint, command, job or terminal session that it led to.
    pub evidence: Option<String>,
    /// The call could change something.
    #[serde(skip)]
    pub is_change: bool,
}

impl AuditEntry {
    fn duration_us(&self) -> Option<i64> {
        self.duration_ms.map(|ms| (ms * 1000.0).round() as i64)
    }

    fn statement(&self, text: &'static str) -> Statement {
        sql!(
            text,
            self.at,
            self.connection,
            self.tool,
            self.project_id,
            self.subject,
            self.decision,
            self.reason,
            self.duration_us(),
            self.is_change
        )
    }
}

macro_rules! insert {
    ($suffix:literal) => {
        concat!(
            "INSERT INTO audit (at, connection, tool, project, subject, decision, reason, duration_us, is_change)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            $suffix
        )
    };
}

impl Store {
    pub async fn append_audit(&self, entries: &[AuditEntry]) -> Result<()> {
        let statements = entries.iter().map(|entry| entry.statement(insert!(""))).collect();
        self.db.write_surviving(Survives::Crash, statements).await.map(drop)
    }

    /// Records a call that is about to run, and gives the entry's id.
    pub async fn begin_audit(&self, entry: &AuditEntry) -> Result<i64> {
        let mut rows =
            self.db.write_surviving(Survives::Crash, vec![entry.statement(insert!(" RETURNING id"))]).await?;
        rows.pop().unwrap_or_default().take()
    }

    pub async fn finish_audit(&self, entry: &AuditEntry) -> Result<()> {
        let update = sql!(
            "UPDATE audit SET decision = ?2, reason = ?3, duration_us = ?4, evidence = ?5 WHERE id = ?1",
            entry.id,
            entry.decision,
            entry.reason,
            entry.duration_us(),
            entry.evidence
        );
        self.db.write_surviving(Survives::Crash, vec![update]).await.map(drop)
    }
}
