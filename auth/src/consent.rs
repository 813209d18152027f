//! The authorization endpoint: a request, the owner's approval code, then the owner's decision.
//!
//! A pending request is kept by nobody. It travels signed inside the forms, so that a flood of
//! requests costs no memory and evicts no one.

mod directory;
mod guesses;

use serde::{Deserialize, Serialize};
use url::Url;

pub use self::directory::{
    Admission, Choice, Directory, Event, Offer, OfferedCapability, OfferedConnection, OfferedProject, OfferedService,
    ServiceChoice,
};
pub(crate) use self::guesses::Guesses;
use crate::client::display_name;
use crate::{Authority, Error, MINUTE, Millis, Scope, Session, Site, approval_code, document, random_id, redirect};

/// For each of the two forms, and for the code that the client then redeems.
const STEP_LIFETIME: Millis = 10 * MINUTE;
const MAX_CLIENT_ID_BYTES: usize = 512;
const MAX_STATE_BYTES: usize = 8192;

const LAPSED: Error =
    Error::InvalidRequest("This request has expired or was already answered. Connect again from the client.");

#[derive(Debug, Default, Deserialize)]
pub struct AuthorizeRequest {
    pub client_id: Option<String>,
    pub redirect_uri: Option<String>,
    pub response_type: Option<String>,
    pub code_challenge: Option<String>,
    pub code_challenge_method: Option<String>,
    pub state: Option<String>,
    pub scope: Option<String>,
    pub resource: Option<String>,
}

/// How much stands behind a client's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Provenance {
    /// The id was typed into the client, and the redirect URI is only this request's word.
    Unregistered,
    /// The client registered itself, under a name of its choosing.
    Registered,
    /// This host publishes the name and the redirect URIs.
    Published(String),
}

/// A valid request that waits for the owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    id: String,
    client_id: String,
    pub client_name: String,
    pub provenance: Provenance,
    pub scope: Scope,
    pub back: Return,
    code_challenge: String,
    audience: String,
    expires_at: Millis,
    /// Whoever holds this copy gave the approval code.
    unlocked: bool,
}

/// The way back to the client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Return {
    pub uri: Url,
    state: Option<String>,
    issuer: String,
}

impl Return {
    fn with(&self, parameters: &[(&str, &str)]) -> Url {
        let mut url = self.uri.clone();
        let state = self.state.as_ref().map(|state| ("state", state));
        // RFC 9207: `iss` goes with errors too.
        url.query_pairs_mut().extend_pairs(parameters).extend_pairs(state).append_pair("iss", &self.issuer);
        url
    }

    fn with_error(&self, error: &Error) -> Url {
        self.with(&[("error", error.code()), ("error_description", &error.to_string())])
    }
}

#[derive(Debug)]
pub struct AuthorizeError {
    pub error: Error,
    /// Set where the client can be told. Sending a browser on to a stranger's URI unasked would make
    /// us an open redirector (RFC 9700 §4.11.2).
    pub redirect: Option<Box<Url>>,
}

impl<E: Into<Error>> From<E> for AuthorizeError {
    fn from(error: E) -> Self {
        Self { error: error.into(), redirect: None }
    }
}

/// What came of an approval code.
#[derive(Debug)]
pub enum Unlock {
    Right(Pending, Offer),
    Wrong { pending: Pending, guesses_left: usize },
}

#[derive(Debug, Default)]
pub struct Decision {
    pub connection_name: Option<String>,
    pub choices: Vec<Choice>,
    pub services: Vec<ServiceChoice>,
    pub carry_over: Option<String>,
}

impl Authority {
    pub async fn authorize(
        &self,
        request: AuthorizeRequest,
        site: &Site,
        now: Millis,
    ) -> Result<Pending, AuthorizeError> {
        let client_id = request.client_id.as_deref().filter(|id| (1..=MAX_CLIENT_ID_BYTES).contains(&id.len()));
        let client_id = client_id.ok_or(Error::InvalidRequest("client_id is missing, or over 512 bytes."))?;
        if request.state.as_ref().is_some_and(|state| state.len() > MAX_STATE_BYTES) {
            return Err(Error::InvalidRequest("state is over 8192 bytes.").into());
        }
        let document = document::url_of(client_id)?;
        let client = match &document {
            Some(url) => Some(self.described_client(url, now).await?),
            None => self.known_client(client_id, now).await?,
        };
        let only_uri = client
            .as_ref()
            .filter(|client| client.redirect_uris.len() == 1)
            .and_then(|client| client.redirect_uris.first());
        let uri = request.redirect_uri.as_ref().or(only_uri).and_then(|uri| redirect::parse(uri)).ok_or(
            Error::InvalidRequest(
                "redirect_uri must be an https URI, an http one on loopback, or one in an app's own scheme.",
            ),
        )?;
        if client
            .as_ref()
            .is_some_and(|client| !client.redirect_uris.iter().any(|registered| redirect::matches(registered, &uri)))
        {
            return Err(Error::InvalidRequest("redirect_uri is not one that this client registered.").into());
        }

        let trusted = redirect::is_loopback(&uri) || client.as_ref().is_some_and(|client| client.expires_at.is_none());
        let back = Return { uri, state: request.state.clone(), issuer: site.issuer.to_string() };
        let (code_challenge, scope, audience) = check_terms(&request, site)
            .map_err(|error| AuthorizeError { redirect: trusted.then(|| back.with_error(&error).into()), error })?;
        let (client_name, provenance) = match (client, document.as_ref().and_then(Url::host_str)) {
            (Some(client), Some(host)) => (client.name, Provenance::Published(host.to_owned())),
            (Some(client), None) => (client.name, Provenance::Registered),
            (None, _) => (display_name(client_id), Provenance::Unregistered),
        };
        Ok(Pending {
            id: random_id::<16>()?,
            client_id: client_id.to_owned(),
            client_name,
            provenance,
            scope: match scope {
                Some(scope) => scope,
                None => self.default_scope().await?,
            },
            back,
            code_challenge,
            audience,
            expires_at: now + STEP_LIFETIME,
            unlocked: false,
        })
    }

    /// The form field that carries `pending`.
    pub fn seal(&self, pending: &Pending) -> Result<String, Error> {
        Ok(self.keys.form.sign(pending)?)
    }

    fn unseal(&self, sealed: &str, now: Millis) -> Result<Pending, Error> {
        self.keys.form.verify(sealed).filter(|pending: &Pending| now < pending.expires_at).ok_or(LAPSED)
    }

    /// Takes the first form. Sending it twice is harmless: the code stays with this request.
    pub async fn unlock(&self, sealed: &str, code: &str, now: Millis) -> Result<Unlock, Error> {
        let pending = self.unseal(sealed, now)?;
        if self.guesses.left(&pending.id) > 0 {
            if self.store.claim_approval_code(&approval_code::hash(code), &pending.id, now).await? {
                let offer = self.directory.offer(pending.scope).await?;
                return Ok(Unlock::Right(
                    Pending { unlocked: true, expires_at: now + STEP_LIFETIME, ..pending },
                    offer,
                ));
            }
            self.guesses.count_wrong(&pending.id);
            self.report(Event::WrongApprovalCode).await;
        }
        Ok(Unlock::Wrong { guesses_left: self.guesses.left(&pending.id), pending })
    }

    /// Takes the second form, and gives the redirect that carries the authorization code.
    pub async fn approve(&self, sealed: &str, decision: Decision, now: Millis) -> Result<Url, Error> {
        let pending = self.unseal(sealed, now)?;
        if !pending.unlocked {
            return Err(Error::InvalidRequest("The approval code has not been given."));
        }
        if !self.store.spend_approval_code(&pending.id).await? {
            return Err(LAPSED);
        }
        let name = decision.connection_name.as_deref().filter(|name| !name.trim().is_empty());
        let admission = Admission {
            name: display_name(name.unwrap_or(&pending.client_name)),
            client_id: &pending.client_id,
            scope: pending.scope,
            choices: &decision.choices,
            services: &decision.services,
            carry_over: decision.carry_over.as_deref(),
        };
        let session = Session {
            id: random_id::<16>()?,
            connection: self.directory.admit(admission).await?,
            client_id: pending.client_id,
            scope: pending.scope,
            audience: pending.audience,
            redirect_uri: pending.back.uri.to_string(),
            code_challenge: pending.code_challenge,
            generation: 0,
            retired_at: Vec::new(),
            expires_at: now + STEP_LIFETIME,
        };
        self.store.add_session(&session, now).await?;
        Ok(pending.back.with(&[("code", &self.credential(&session))]))
    }

    /// Takes either form, and gives the redirect that says no.
    pub async fn deny(&self, sealed: &str, now: Millis) -> Result<Url, Error> {
        let pending = self.unseal(sealed, now)?;
        if pending.unlocked {
            self.store.spend_approval_code(&pending.id).await?;
        }
        Ok(pending.back.with_error(&Error::AccessDenied))
    }
}

/// The PKCE challenge, scope and audience that a request asks for.
fn check_terms(request: &AuthorizeRequest, site: &Site) -> Result<(String, Option<Scope>, String), Error> {
    if request.response_type.as_ref().is_some_and(|kind| kind != "code") {
        return Err(Error::UnsupportedResponseType);
    }
    let is_sha256 = |challenge: &&String| {
        data_encoding::BASE64URL_NOPAD.decode(challenge.as_bytes()).is_ok_and(|bytes| bytes.len() == 32)
    };
    let challenge = request
        .code_challenge
        .as_ref()
        .filter(is_sha256)
        .filter(|_| request.code_challenge_method.as_deref() == Some("S256"));
    let challenge = challenge
        .ok_or(Error::InvalidRequest("PKCE is required: a code_challenge, with code_challenge_method S256."))?;
    let audience = match &request.resource {
        Some(resource) => site.audience(resource).ok_or(Error::InvalidTarget)?.to_owned(),
        None => site.resource(),
    };
    Ok((challenge.clone(), Scope::parse(request.scope.as_deref().unwrap_or_default())?, audience))
}
