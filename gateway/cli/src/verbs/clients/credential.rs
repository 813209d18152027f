//! The bearer token for a remote gateway: one that was given, or the saved login's, kept fresh.

use superagent_server::StateDir;
use superagent_server::logins::{LoginError, SavedLogin};
use url::Url;

use crate::client::Client;
use crate::failure::{Failure, Result};

pub enum Credential {
    Given(String),
    Saved(Url, SavedLogin),
}

impl Credential {
    pub fn new(url: &Url, given: Option<&str>) -> Result<Self> {
        Ok(match given.map(str::trim).filter(|token| !token.is_empty()) {
            Some(token) => Self::Given(token.to_owned()),
            None => Self::Saved(url.clone(), SavedLogin::of(&StateDir::from_environment()?, url)?),
        })
    }

    pub async fn token(&self) -> Result<Option<String>> {
        match self {
            Self::Given(token) => Ok(Some(token.clone())),
            Self::Saved(url, login) => login.token().await.map_err(|error| advised(url, error)),
        }
    }

    /// A token in place of one that is refused.
    pub async fn replace(&self, stale: &str) -> Result<String> {
        let Self::Saved(url, login) = self else {
            let advice = "Get another from its owner, or unset SUPERAGENT_MCP_TOKEN and run `superagent mcp login`.";
            return Err(Failure::new("unauthorized", format!("The gateway refuses the token. {advice}")));
        };
        login.replace(stale).await.map_err(|error| advised(url, error))
    }

    /// Waits for a renewal that is under way.
    pub async fn settle(&self) {
        if let Self::Saved(_, login) = self {
            login.settle().await;
        }
    }
}

impl From<LoginError> for Failure {
    fn from(error: LoginError) -> Self {
        Self::new(error.code, error.message)
    }
}

fn advised(url: &Url, error: LoginError) -> Failure {
    if error.has_ended() { sign_in_again(url, &error.message) } else { error.into() }
}

pub fn signed_out(url: &Url) -> Failure {
    sign_in_again(url, "You are not signed in.")
}

pub fn sign_in_again(url: &Url, why: &str) -> Failure {
    Failure::new("unauthorized", format!("{why} Run `superagent mcp login {url}`, or set SUPERAGENT_MCP_TOKEN."))
}

impl Client {
    /// A client of `url`, with `token` or else the saved login.
    pub async fn remote(url: &Url, token: Option<&str>) -> Result<Self> {
        let credential = Credential::new(url, token)?;
        let token = credential.token().await?;
        match (Self::http(url, token.clone()).await, token) {
            (Err(failure), None) if failure.code == "unauthorized" => Err(signed_out(url)),
            (Err(failure), Some(stale)) if failure.code == "unauthorized" => {
                Self::http(url, Some(credential.replace(&stale).await?)).await
            }
            (connected, _) => connected,
        }
    }
}
