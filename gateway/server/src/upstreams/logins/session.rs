//! The token requests of a public OAuth client: redeem, refresh and revoke.

use std::time::Duration;

use oauth2::basic::{BasicClient, BasicErrorResponse, BasicErrorResponseType, BasicTokenResponse};
use oauth2::{
    AuthorizationCode, ClientId, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, PkceCodeVerifier, RedirectUrl,
    RefreshToken, RequestTokenError, TokenResponse, TokenUrl,
};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use superagent_upstream::web::{self, DOCUMENT_BYTES};
use url::Url;

use super::{LoginError, Result};
use crate::now;

/// How long before its end an access token is replaced, unless that is over half its life.
const EARLY: Duration = Duration::from_mins(5);

/// An authorization code, and what it was asked for with.
pub struct CodeGrant {
    pub client_id: String,
    pub resource: String,
    pub token_endpoint: Url,
    pub revocation_endpoint: Option<Url>,
    pub scope: Option<String>,
    pub redirect: RedirectUrl,
    pub code: AuthorizationCode,
    pub verifier: PkceCodeVerifier,
}

/// A finished sign-in, with all that is needed to keep it alive.
#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    client_id: String,
    resource: String,
    token_endpoint: Url,
    revocation_endpoint: Option<Url>,
    pub scope: Option<String>,
    pub access_token: String,
    refresh_token: Option<String>,
    /// Milliseconds since the epoch, since a monotonic clock stops while a laptop sleeps.
    refresh_at: Option<i64>,
}

impl Session {
    pub async fn redeem(grant: CodeGrant) -> Result<Self> {
        let CodeGrant { client_id, resource, token_endpoint, revocation_endpoint, scope, .. } = grant;
        let tokens = token_client(&client_id, &token_endpoint)
            .set_redirect_uri(grant.redirect)
            .exchange_code(grant.code)
            .set_pkce_verifier(grant.verifier)
            .add_extra_param("resource", &resource)
            .request_async(&send)
            .await
            .map_err(failure)?;
        let (access_token, refresh_token, refresh_at) = (String::new(), None, None);
        let session = Self {
            client_id,
            resource,
            token_endpoint,
            revocation_endpoint,
            scope,
            access_token,
            refresh_token,
            refresh_at,
        };
        Ok(session.with(&tokens))
    }

    pub fn is_due(&self) -> bool {
        self.refresh_token.is_some() && self.refresh_at.is_some_and(|due| due <= now())
    }

    /// Fails as `unauthorized` only if the login has ended, and not if the gateway is merely away.
    pub async fn refresh(&self) -> Result<Self> {
        let token =
            self.refresh_token.clone().ok_or_else(|| LoginError::new("unauthorized", "It can't be renewed."))?;
        let tokens = token_client(&self.client_id, &self.token_endpoint)
            .exchange_refresh_token(&RefreshToken::new(token))
            .add_extra_param("resource", &self.resource)
            .request_async(&send)
            .await
            .map_err(failure)?;
        Ok(self.clone().with(&tokens))
    }

    /// RFC 7009. Not through the oauth2 crate, which refuses a loopback `http` endpoint.
    pub async fn revoke(&self) -> Result<(), String> {
        let endpoint = self.revocation_endpoint.as_ref().ok_or("The server has no revocation endpoint.")?;
        let token = self.refresh_token.as_ref().unwrap_or(&self.access_token);
        let form = [("token", token), ("client_id", &self.client_id)];
        let response = web::send(endpoint, |http| http.post(endpoint.clone()).form(&form)).await?;
        if response.status().is_success() { Ok(()) } else { Err(web::refusal(response).await) }
    }

    fn with(self, tokens: &BasicTokenResponse) -> Self {
        let scope = tokens.scopes().map(|names| names.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(" "));
        let useful_life = tokens.expires_in().map(|life| life - EARLY.min(life / 2));
        Self {
            scope: scope.or(self.scope),
            access_token: tokens.access_token().secret().clone(),
            refresh_token: tokens.refresh_token().map(|token| token.secret().clone()).or(self.refresh_token),
            refresh_at: useful_life.and_then(|life| now().checked_add(life.as_millis().try_into().ok()?)),
            ..self
        }
    }
}

type TokenClient = BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

fn token_client(id: &str, endpoint: &Url) -> TokenClient {
    BasicClient::new(ClientId::new(id.to_owned())).set_token_uri(TokenUrl::from_url(endpoint.clone()))
}

async fn send(request: HttpRequest) -> Result<HttpResponse> {
    let failed = |why: String| LoginError::new("connection_failed", why);
    let (head, form) = request.into_parts();
    let url = Url::parse(&head.uri.to_string()).map_err(|error| failed(error.to_string()))?;
    let request = |http: &reqwest::Client| http.request(head.method, url.clone()).headers(head.headers).body(form);
    let response = web::send(&url, request).await.map_err(failed)?;
    // Any other status is a proxy's, or passing.
    if ![StatusCode::OK, StatusCode::BAD_REQUEST, StatusCode::UNAUTHORIZED].contains(&response.status()) {
        return Err(failed(web::refusal(response).await));
    }
    let mut reply = HttpResponse::default();
    *reply.status_mut() = response.status();
    *reply.headers_mut() = response.headers().clone();
    *reply.body_mut() = web::body(response, DOCUMENT_BYTES).await.map_err(failed)?;
    Ok(reply)
}

fn failure(error: RequestTokenError<LoginError, BasicErrorResponse>) -> LoginError {
    use BasicErrorResponseType::{InvalidClient, InvalidGrant, UnauthorizedClient};
    match error {
        RequestTokenError::Request(failure) => failure,
        RequestTokenError::ServerResponse(refusal) => {
            let has_ended = matches!(refusal.error(), InvalidGrant | InvalidClient | UnauthorizedClient);
            let why = format!("The gateway answered {}.", refusal.to_string().trim_end_matches('.'));
            LoginError::new(if has_ended { "unauthorized" } else { "protocol_error" }, why)
        }
        // The parser's own message could quote a token.
        RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
            LoginError::new("protocol_error", "The token endpoint's reply is not OAuth. Is it a Superagent gateway?")
        }
    }
}
