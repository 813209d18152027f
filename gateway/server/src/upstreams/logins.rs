//! Saved OAuth logins, kept fresh. `mcp login` makes them; the CLI and upstreams use them.

mod file;
mod session;

use std::collections::HashMap;
use std::sync::Arc;

use superagent_core::{Code, ToolError};
use superagent_upstream::{Tokens, Transport};
use tokio::sync::Mutex;
use url::Url;

pub use self::file::LoginFile;
pub use self::session::{CodeGrant, Session};
use crate::StateDir;

type Result<T, E = LoginError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct LoginError {
    pub code: &'static str,
    pub message: String,
}

impl LoginError {
    fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Whether only a new sign-in will help.
    pub fn has_ended(&self) -> bool {
        self.code == "unauthorized"
    }
}

impl From<crate::Error> for LoginError {
    fn from(error: crate::Error) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

impl From<std::io::Error> for LoginError {
    fn from(error: std::io::Error) -> Self {
        Self::new("io_error", error.to_string())
    }
}

#[derive(Clone)]
pub struct SavedLogin {
    file: Arc<LoginFile>,
    /// Held while this process renews.
    renewing: Arc<Mutex<()>>,
}

impl SavedLogin {
    pub fn of(state: &StateDir, url: &Url) -> Result<Self> {
        Ok(Self { file: Arc::new(LoginFile::of(state, url)?), renewing: Arc::default() })
    }

    /// Reads the file each time, so that a login or a logout holds from the next request.
    pub async fn token(&self) -> Result<Option<String>> {
        let Some(session) = self.file.load()? else { return Ok(None) };
        if !session.is_due() {
            return Ok(Some(session.access_token));
        }
        match self.replace(&session.access_token).await {
            // The old token may have minutes left. If not, the server's 401 leads here again.
            Err(error) if !error.has_ended() => Ok(Some(session.access_token)),
            renewed => renewed.map(Some),
        }
    }

    /// A token in place of one that is refused or about to expire.
    pub async fn replace(&self, stale: &str) -> Result<String> {
        let turn = Arc::clone(&self.renewing).lock_owned().await;
        let (file, stale) = (Arc::clone(&self.file), stale.to_owned());
        // In a task of its own: if a cancelled request dropped it halfway, the next refresh token would be lost.
        let renewal = tokio::spawn(async move { (renew(&file, &stale).await, turn).0 });
        renewal.await.map_err(std::io::Error::other)?
    }

    /// Waits for a renewal that is under way.
    pub async fn settle(&self) {
        drop(self.renewing.lock().await);
    }
}

async fn renew(file: &LoginFile, stale: &str) -> Result<String> {
    let _lock = file.lock().await?;
    let session = file.load()?.ok_or_else(signed_out)?;
    if session.access_token != stale {
        return Ok(session.access_token);
    }
    let session = session.refresh().await.map_err(|error| match error.has_ended() {
        true => LoginError::new(error.code, format!("The login has ended. {error}")),
        false => error,
    })?;
    file.save(&session)?;
    Ok(session.access_token)
}

fn signed_out() -> LoginError {
    LoginError::new("unauthorized", "You are not signed in.")
}

pub(crate) fn of(state: &StateDir) -> Arc<dyn Tokens> {
    Arc::new(Logins { state: state.clone(), opened: parking_lot::Mutex::default() })
}

struct Logins {
    state: StateDir,
    opened: parking_lot::Mutex<HashMap<Url, SavedLogin>>,
}

impl Logins {
    fn login(&self, url: &Url) -> Result<SavedLogin> {
        let mut opened = self.opened.lock();
        if let Some(login) = opened.get(url) {
            return Ok(login.clone());
        }
        Ok(opened.entry(url.clone()).or_insert(SavedLogin::of(&self.state, url)?).clone())
    }
}

#[async_trait::async_trait]
impl Tokens for Logins {
    async fn token(&self, url: &Url) -> Result<String, ToolError> {
        let token = async { self.login(url)?.token().await?.ok_or_else(signed_out) };
        token.await.map_err(|error| for_client(url, &error))
    }

    async fn renew(&self, url: &Url, stale: &str) -> Result<String, ToolError> {
        async { self.login(url)?.replace(stale).await }.await.map_err(|error| for_client(url, &error))
    }
}

/// The cause goes to the log, since it may name private paths.
fn for_client(url: &Url, error: &LoginError) -> ToolError {
    let url = Transport::Http { url: url.clone(), headers: Default::default(), oauth: true }.summary();
    tracing::warn!("the login for {url} can't be used: {error}");
    Code::ProviderUnavailable.because(if error.has_ended() {
        format!("The gateway is not signed in to this upstream. The owner can run `superagent mcp login {url}`.")
    } else {
        format!("The gateway's login for {url} could not be read or renewed. Try again; its log has the cause.")
    })
}
