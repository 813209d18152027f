//! The start of a public OAuth client's sign-in: register and authorize.

use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, AuthorizationCode, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use serde::Deserialize;
use serde_json::json;
use superagent_server::VERSION;
use superagent_server::logins::{CodeGrant, Session};
use superagent_upstream::web::{self, DOCUMENT_BYTES};
use url::Url;

use super::callback::Answer;
use crate::discovery::OAuth;
use crate::failure::{Failure, Result};

/// A sign-in that waits for the owner.
pub struct Authorization {
    pub page: Url,
    server: OAuth,
    client_id: String,
    redirect: RedirectUrl,
    scope: Option<String>,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
}

impl Authorization {
    pub async fn start(server: OAuth, redirect: Url, scope: Option<String>) -> Result<Self> {
        let client_id = register(&server.registration_endpoint, &redirect)
            .await
            .map_err(|why| Failure::new("registration_failed", why))?;
        let redirect = RedirectUrl::from_url(redirect);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (page, state) = BasicClient::new(ClientId::new(client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(server.server.authorization_endpoint.clone()))
            .set_redirect_uri(redirect.clone())
            .authorize_url(CsrfToken::new_random)
            .add_scopes(scope.clone().map(Scope::new))
            .add_extra_param("resource", &server.resource)
            .set_pkce_challenge(challenge)
            .url();
        Ok(Self { page, server, client_id, redirect, scope, state, verifier })
    }

    pub fn state(&self) -> &str {
        self.state.secret()
    }

    pub async fn finish(self, answer: &Answer) -> Result<Session> {
        let OAuth { resource, server, .. } = self.server;
        let refused = |why: String| Failure::new("unauthorized", format!("{why} Nothing was saved."));
        // RFC 9207: the code of one server must not be handed to another, nor its error believed.
        let must_name_issuer = server.authorization_response_iss_parameter_supported;
        if answer.iss.as_ref().map_or(must_name_issuer, |issuer| *issuer != server.issuer) {
            return Err(refused(format!("The answer does not name {} as its issuer. Check the URL.", server.issuer)));
        }
        let (Some(code), None) = (&answer.code, &answer.error) else {
            let error = answer.error.as_deref().unwrap_or("no code");
            let description = answer.error_description.as_deref().unwrap_or("Run this again to retry.");
            return Err(refused(format!("The gateway refused the sign-in ({error}). {description}")));
        };
        let grant = CodeGrant {
            client_id: self.client_id,
            resource,
            token_endpoint: server.token_endpoint,
            revocation_endpoint: server.revocation_endpoint,
            scope: self.scope,
            redirect: self.redirect,
            code: AuthorizationCode::new(code.clone()),
            verifier: self.verifier,
        };
        Ok(Session::redeem(grant).await?)
    }
}

/// RFC 7591.
async fn register(endpoint: &Url, redirect: &Url) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Registered {
        client_id: String,
    }
    let metadata = json!({
        "client_name": "Superagent CLI",
        "software_version": VERSION,
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    let response = web::send(endpoint, |http| http.post(endpoint.clone()).json(&metadata)).await?;
    if !response.status().is_success() {
        return Err(web::refusal(response).await);
    }
    let registered = serde_json::from_slice::<Registered>(&web::body(response, DOCUMENT_BYTES).await?);
    registered.map(|it| it.client_id).map_err(|_| format!("{endpoint} gave no client id. Is it a Superagent gateway?"))
}
