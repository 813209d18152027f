//! What ties a confirmation to what was prepared.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result};

use super::store::Book;
use super::{required, secret, sha256};

const LIFETIME: Millis = 60_000;
const OPEN_AT_ONCE: i64 = 32;

/// What a challenge stands for.
pub trait Terms: Serialize + DeserializeOwned {
    const PURPOSE: &str;
}

impl Book<'_> {
    pub fn challenge<T: Terms>(&self, terms: &T) -> Result<Value> {
        let (challenge, expires_at) = (secret("bch")?, self.now + LIFETIME);
        let row = params![sha256(&challenge), T::PURPOSE, json!(terms).to_string(), expires_at];
        self.execute("INSERT INTO challenges VALUES (?1, ?2, ?3, ?4)", row)?;
        let old = "DELETE FROM challenges WHERE expires_at <= ?1 OR rowid NOT IN (SELECT rowid FROM challenges ORDER BY rowid DESC LIMIT ?2)";
        self.execute(old, [self.now, OPEN_AT_ONCE])?;
        Ok(json!({ "challenge": challenge, "expiresAt": expires_at }))
    }

    /// Uses it up.
    pub fn redeem<T: Terms>(&self, challenge: &Option<String>) -> Result<T> {
        let take = "DELETE FROM challenges WHERE hash = ?1 AND purpose = ?2 AND expires_at > ?3 RETURNING terms";
        self.select(take, params![sha256(required(challenge, "challenge")?), T::PURPOSE, self.now])?.pop().ok_or_else(
            || Code::NotFound.because("That challenge is unknown, used or over 60 seconds old. Prepare again."),
        )
    }
}
