//! Sign-in links and sessions. They are kept in memory, as hashes, and end with the process.

use std::collections::VecDeque;

use parking_lot::Mutex;
use superagent_auth::{random_id, sha256};
use superagent_core::{Millis, Result, ToolError};

const CODE_LIFETIME: Millis = 10 * 60_000;
const SESSION_LIFETIME: Millis = 24 * 60 * 60_000;
const KEPT: usize = 32;

#[derive(Default)]
pub(super) struct Sessions {
    codes: Secrets,
    tokens: Secrets,
}

/// Each with its expiry, oldest first.
#[derive(Default)]
struct Secrets(Mutex<VecDeque<(String, Millis)>>);

impl Secrets {
    fn issue(&self, expires_at: Millis) -> Result<String> {
        let (secret, mut kept) = (random_id::<24>().map_err(ToolError::internal)?, self.0.lock());
        if kept.len() == KEPT {
            kept.pop_front();
        }
        kept.push_back((sha256(&secret), expires_at));
        Ok(secret)
    }

    /// Gives its expiry.
    fn take(&self, secret: &str) -> Option<Millis> {
        let (hash, mut kept) = (sha256(secret), self.0.lock());
        let at = kept.iter().position(|(known, _)| *known == hash)?;
        kept.remove(at).map(|(_, expires_at)| expires_at)
    }
}

impl Sessions {
    pub fn issue_code(&self, now: Millis) -> Result<String> {
        self.codes.issue(now + CODE_LIFETIME)
    }

    /// Gives the session's token.
    pub fn redeem(&self, code: &str, now: Millis) -> Result<Option<String>> {
        let is_good = self.codes.take(code).is_some_and(|expires_at| now < expires_at);
        is_good.then(|| self.tokens.issue(now + SESSION_LIFETIME)).transpose()
    }

    pub fn is_open(&self, token: &str, now: Millis) -> bool {
        let hash = sha256(token);
        self.tokens.0.lock().iter().any(|(known, expires_at)| *known == hash && now < *expires_at)
    }

    pub fn close(&self, token: &str) {
        self.tokens.take(token);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_and_a_session_each_expire_and_neither_is_the_other() {
        let sessions = Sessions::default();
        let [late, good] = [(); 2].map(|()| sessions.issue_code(0).unwrap());
        assert!(!sessions.is_open(&good, 0));
        assert_eq!(sessions.redeem(&late, CODE_LIFETIME), Ok(None));
        let token = sessions.redeem(&good, 0).unwrap().unwrap();
        assert_eq!(sessions.redeem(&token, 0), Ok(None));
        assert!(sessions.is_open(&token, SESSION_LIFETIME - 1) && !sessions.is_open(&token, SESSION_LIFETIME));
    }
}
