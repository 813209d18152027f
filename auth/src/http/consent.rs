//! The authorization endpoint over HTTP: which page follows which form.

use axum::Extension;
use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use url::Url;

use super::{Routes, Shared, pages, parameters};
use crate::{AuthorizeError, Choice, Decision, Error, ServiceChoice, Site, Unlock};

pub(super) async fn start(
    State(routes): Shared,
    Extension(site): Extension<Site>,
    RawQuery(query): RawQuery,
) -> Response {
    let first_form = async {
        let request = parameters(query.unwrap_or_default().as_bytes())?;
        let pending = routes.authority.authorize(request, &site, (routes.clock)()).await?;
        Ok(pages::ask_for_code(&pending, &routes.authority.seal(&pending)?, None))
    };
    match first_form.await {
        Ok(page) => page.into_response(),
        Err(AuthorizeError { redirect: Some(url), .. }) => redirect(&url),
        Err(AuthorizeError { error, .. }) => refuse(&routes, &error),
    }
}

pub(super) async fn answer(State(routes): Shared, body: Bytes) -> Response {
    let form = Form(url::form_urlencoded::parse(&body).into_owned().collect());
    take_form(&routes, &form).await.unwrap_or_else(|error| refuse(&routes, &error))
}

async fn take_form(routes: &Routes, form: &Form) -> Result<Response, Error> {
    let (authority, now) = (&routes.authority, (routes.clock)());
    let sealed = form.one("request_id").unwrap_or_default();
    match (form.one("decision"), form.one("bootstrap_code")) {
        (Some("deny"), _) => Ok(redirect(&authority.deny(sealed, now).await?)),
        (Some("approve"), None) => Ok(redirect(&authority.approve(sealed, form.decision(), now).await?)),
        (_, code) => Ok(match authority.unlock(sealed, code.unwrap_or_default(), now).await? {
            Unlock::Right(pending, offer) => {
                pages::ask_for_grants(&pending, &authority.seal(&pending)?, &offer).into_response()
            }
            Unlock::Wrong { guesses_left: 0, .. } => {
                let page = pages::problem(
                    "Too many wrong codes ended this request. Your code still works: connect again from the client.",
                );
                routes.limits.failure((StatusCode::FORBIDDEN, page))
            }
            Unlock::Wrong { pending, guesses_left } => routes
                .limits
                .failure((StatusCode::FORBIDDEN, pages::ask_for_code(&pending, sealed, Some(guesses_left)))),
        }),
    }
}

fn refuse(routes: &Routes, error: &Error) -> Response {
    routes.limits.failure((error.status(), pages::problem(&format!("{error} (`{}`)", error.code()))))
}

/// Never 307, which would send the form on to the client (RFC 9700 §4.12).
fn redirect(url: &Url) -> Response {
    (StatusCode::FOUND, [(LOCATION, url.as_str())]).into_response()
}

struct Form(Vec<(String, String)>);

impl Form {
    fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(field, value)| field == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    fn one<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).last()
    }

    fn decision(&self) -> Decision {
        let choices = self.all("grant").filter_map(|ticked| {
            let (project, capability) = ticked.rsplit_once(':')?;
            Some(Choice {
                project: project.into(),
                capability: capability.into(),
                ask: self.all("ask").any(|ask| ask == ticked),
            })
        });
        let services = self.all("service").map(|ticked| ServiceChoice {
            service: ticked.into(),
            ask: self.all("ask_service").any(|ask| ask == ticked),
        });
        Decision {
            connection_name: self.one("connection_name").map(str::to_owned),
            choices: choices.collect(),
            services: services.collect(),
            carry_over: self.one("carry_over").map(str::to_owned),
        }
    }
}
