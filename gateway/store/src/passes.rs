//! Approvals that last a while.

use serde::Serialize;
use superagent_core::Millis;

use crate::value::Row;
use crate::{Result, Store};

pub(crate) const SELECT: &str = "SELECT connection, what, given_at, expires_at FROM passes";

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pass {
    #[serde(skip)]
    pub connection: String,
    pub what: String,
    #[serde(skip)]
    pub given_at: Millis,
    pub expires_at: Millis,
}

pub(crate) fn from_row(mut row: Row) -> Result<Pass> {
    Ok(Pass { connection: row.take()?, what: row.take()?, given_at: row.take()?, expires_at: row.take()? })
}

impl Store {
    pub async fn give_passes(&self, connection: &str, passes: &[String], now: Millis, until: Millis) -> Result<()> {
        let give = |what| {
            sql!(
                "INSERT INTO passes VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (connection, what) DO UPDATE SET given_at = ?3, expires_at = ?4",
                connection,
                what,
                now,
                until
            )
        };
        let sweep = sql!("DELETE FROM passes WHERE expires_at <= ?1", now);
        self.change([sweep].into_iter().chain(passes.iter().map(give))).await.map(drop)
    }
}
