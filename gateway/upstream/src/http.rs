//! Streamable HTTP. A message is sent again only after a status that says it was not run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use serde_json::Value;
use superagent_core::Result;
use url::Url;

use crate::exchange::Event;
use crate::headers::{self, SESSION, VERSION_KEY};
use crate::link::{Link, Wire};
use crate::switchboard::Purpose;
use crate::{MESSAGE_BYTES, sse, web};

mod session;
mod streams;

const REDIRECTS: usize = 3;
/// Under the 5 s after which common servers close a socket. A request that crosses the close has an unknown fate.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

pub struct Endpoint {
    client: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    oauth: bool,
    session: Mutex<Option<HeaderValue>>,
    /// Held while an expired session is replaced.
    reopening: tokio::sync::Mutex<()>,
}

impl Endpoint {
    pub fn new(url: &Url, given: &BTreeMap<String, String>, oauth: bool) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in given {
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
                return Err("has a header that HTTP can't carry. Add it again with another.".to_owned());
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let origin = url.origin();
        let within_origin = reqwest::redirect::Policy::custom(move |step| {
            let keeps_method = matches!(step.status().as_u16(), 307 | 308);
            let is_safe = keeps_method && step.url().origin() == origin && step.previous().len() <= REDIRECTS;
            if is_safe { step.follow() } else { step.stop() }
        });
        let client = web::builder(url).redirect(within_origin).retry(reqwest::retry::never());
        let client = client.referer(false).pool_idle_timeout(KEEP_ALIVE).build();
        let client = client.map_err(|error| format!("has no HTTP client: {}.", web::cause(&error)))?;
        Ok(Self { client, url: url.clone(), headers, oauth, session: Mutex::default(), reopening: Default::default() })
    }
}

impl Link {
    /// Takes a request to the server, and all that comes back to the switchboard.
    pub fn carry(self: Arc<Self>, id: u64, purpose: Purpose, message: Value) -> BoxFuture<'static, ()> {
        async move {
            if let Wire::Http(endpoint) = &self.wire
                && let Err(error) = self.exchange(endpoint, id, purpose, &message).await
            {
                self.finish(id, Event::Lost(error));
            }
        }
        .boxed()
    }

    async fn exchange(self: &Arc<Self>, endpoint: &Endpoint, id: u64, purpose: Purpose, message: &Value) -> Result<()> {
        let mut may_reopen = purpose != Purpose::Handshake;
        loop {
            if purpose != Purpose::Handshake {
                drop(endpoint.reopening.lock().await);
            }
            let (epoch, had_session) = (self.id.load(Ordering::Relaxed), endpoint.session.lock().is_some());
            let response = self.post(endpoint, message).await?;
            let status = response.status();
            if status.is_success() && message["method"] == "initialize" {
                *endpoint.session.lock() = response.headers().get(SESSION).cloned();
            }
            if status.is_success() && sse::is_stream(&response) {
                return self.follow(endpoint, id, response).await;
            }
            let body = web::body(response, MESSAGE_BYTES).await;
            let body = body.map_err(|_| self.cut_off(id, "sent a reply that broke off, or is too large."))?;
            if had_session && std::mem::take(&mut may_reopen) && session::has_expired(status, &body) {
                self.reopen(epoch).await?;
                self.check_unchanged(message).await?;
                continue;
            }
            let is_answer =
                !status.is_redirection() && !matches!(status.as_u16(), 401 | 403 | 429) && is_json_rpc(&body);
            if is_answer && self.receive(&body, Some(id)) && !self.requests.lock().contains_key(&id) {
                return Ok(());
            }
            let advice = match status.as_u16() {
                _ if status.is_redirection() => {
                    "It redirects elsewhere, and is not followed. Add it again with the final URL."
                }
                401 | 403 if endpoint.oauth => "The owner can sign in again with `superagent mcp login URL`.",
                401 | 403 => "The owner can add it again with --oauth, or with the right --header.",
                404 | 405 => "Check that its URL is a Streamable HTTP endpoint, which usually ends in /mcp.",
                429 => "Wait, and try again.",
                _ if status.is_client_error() => "Its own log may say why.",
                _ => return Err(self.cut_off(id, &format!("answered {status} with no MCP reply."))),
            };
            return Err(self.home.unavailable(&format!("answered {status}. {advice}")));
        }
    }

    pub async fn post(&self, endpoint: &Endpoint, message: &Value) -> Result<Response> {
        let (method, params) = (message["method"].as_str().unwrap_or_default(), &message["params"]);
        let headers = match params["_meta"][VERSION_KEY].as_str() {
            _ if method == "initialize" => HeaderMap::new(),
            Some(version) => {
                let tools = self.tools.lock();
                let tool = params["name"].as_str().and_then(|name| tools.get(name));
                headers::routing(version, method, params, tool.map(|tool| &tool.mirrored))
            }
            None => self.session_headers(endpoint),
        };
        self.deliver(endpoint, Method::POST, headers, Some(message)).await
    }

    fn session_headers(&self, endpoint: &Endpoint) -> HeaderMap {
        let revision = self.revision.lock().clone();
        headers::of_session(revision.as_deref(), endpoint.session.lock().as_ref())
    }

    /// Sends once, and once more with another token if the first is refused.
    async fn deliver(&self, to: &Endpoint, method: Method, own: HeaderMap, body: Option<&Value>) -> Result<Response> {
        let mut headers = to.headers.clone();
        headers.extend(own);
        headers.insert(ACCEPT, HeaderValue::from_static(web::JSON_OR_EVENTS));
        let send = async |token: Option<&str>| {
            let mut request = to.client.request(method.clone(), to.url.clone()).headers(headers.clone());
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            if let Some(body) = body {
                request = request.json(body);
            }
            request.send().await.map_err(|error| {
                let is_unsent = error.is_connect() || error.is_builder();
                let cause = web::cause(&error.without_url());
                match body.and_then(|body| body["id"].as_u64()) {
                    Some(id) if !is_unsent => self.cut_off(id, &format!("hung up: {cause}.")),
                    _ => self.home.unavailable(&format!("can't be reached: {cause}. Check that it is running.")),
                }
            })
        };
        if !to.oauth {
            return send(None).await;
        }
        let token = self.home.shared.tokens.token(&to.url).await?;
        let response = send(Some(&token)).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        send(Some(&self.home.shared.tokens.renew(&to.url, &token).await?)).await
    }
}

/// As opposed to a proxy's own JSON, which may have an `error` too.
fn is_json_rpc(body: &[u8]) -> bool {
    body.windows(b"\"jsonrpc\"".len()).any(|window| window == b"\"jsonrpc\"")
}
