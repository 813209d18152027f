//! What the owner chooses among, which the gateway knows and this crate only shows.

use async_trait::async_trait;

use crate::{Scope, Unavailable};

#[async_trait]
pub trait Directory: Send + Sync {
    /// The widest scope that is of use now.
    async fn default_scope(&self) -> Result<Scope, Unavailable>;

    async fn offer(&self, scope: Scope) -> Result<Offer, Unavailable>;

    /// Creates a connection with its grants, and returns its id.
    async fn admit(&self, admission: Admission<'_>) -> Result<String, Unavailable>;

    async fn report(&self, event: Event<'_>);
}

/// What the owner should be able to find on record.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    WrongApprovalCode,
    TokenRejected(&'a str),
    /// The client gave its own tokens up.
    SignedOut {
        connection: &'a str,
    },
    /// Its tokens were revoked because a code or refresh token was used twice.
    Replay {
        connection: &'a str,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub projects: Vec<OfferedProject>,
    /// Never ticked beforehand.
    pub services: Vec<OfferedService>,
    /// Connections whose grants can be carried over.
    pub connections: Vec<OfferedConnection>,
    /// What the owner should know before deciding. Backticks mark commands.
    pub notices: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct OfferedProject {
    pub id: String,
    pub location: String,
    pub capabilities: Vec<OfferedCapability>,
}

#[derive(Clone, Debug)]
pub struct OfferedCapability {
    pub name: String,
    pub meaning: &'static str,
    pub ticked: bool,
    pub ask: bool,
}

#[derive(Clone, Debug)]
pub struct OfferedService {
    pub name: String,
    /// What granting it allows, and at what risk.
    pub meaning: &'static str,
}

#[derive(Clone, Debug)]
pub struct OfferedConnection {
    pub id: String,
    pub name: String,
    pub grants: String,
    /// What is ticked is added to these grants. Otherwise they stay exactly as they are.
    pub widened: bool,
}

/// One ticked capability.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub project: String,
    pub capability: String,
    pub ask: bool,
}

/// One ticked service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceChoice {
    pub service: String,
    pub ask: bool,
}

#[derive(Debug)]
pub struct Admission<'a> {
    pub name: String,
    pub client_id: &'a str,
    pub scope: Scope,
    pub choices: &'a [Choice],
    pub services: &'a [ServiceChoice],
    pub carry_over: Option<&'a str>,
}
