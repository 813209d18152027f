//! Takes one message to the gateway, and its replies back.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use serde_json::json;
use superagent_server::Code;
use superagent_upstream::headers::SESSION;
use superagent_upstream::web::{self, JSON_OR_EVENTS};
use tokio::time::{Instant, timeout};
use url::Url;

use super::headers::Context;
use super::message::{Message, Outbox};
use super::replies;
use crate::discovery;
use crate::failure::{Failure, Result};
use crate::verbs::clients::credential::{Credential, sign_in_again, signed_out};

/// How long a request waits for a gateway that is restarting.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(250);
/// Between a request's messages. Cloudflare gives up after 125 s.
const SILENCE: Duration = Duration::from_secs(130);
const GOODBYE_TIME: Duration = Duration::from_secs(2);
/// Cloudflare's status for a tunnel with nothing at its end.
const NO_TUNNEL: u16 = 530;

pub struct Relay {
    url: Url,
    http: reqwest::Client,
    credential: Credential,
    context: Mutex<Context>,
    /// Held while a lost session is replaced.
    reopening: tokio::sync::Mutex<()>,
    pub outbox: Outbox,
}

impl Relay {
    pub fn new(url: Url, credential: Credential, outbox: Outbox) -> Result<Self> {
        let http = web::http(&url).map_err(lost)?;
        Ok(Self { url, http, credential, context: Mutex::default(), reopening: Default::default(), outbox })
    }

    fn context(&self) -> MutexGuard<'_, Context> {
        self.context.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_session(&self) -> bool {
        self.context().session.is_some()
    }

    /// A request gets exactly one response, whatever goes wrong.
    pub async fn forward(&self, message: &Message) {
        match (self.exchange(message).await, message.request_id()) {
            (Ok(Some(response)), _) => self.outbox.send(&response).await,
            (Ok(None), _) => {}
            (Err(failure), id) => {
                tracing::warn!("{failure}");
                if let Some(id) = id {
                    self.outbox.fail(id, &failure).await;
                }
            }
        }
    }

    pub async fn close(&self) {
        let headers = self.context().of_session();
        let goodbye = async {
            let token = self.credential.token().await.ok()??;
            self.http.delete(self.url.clone()).bearer_auth(token).headers(headers).send().await.ok()
        };
        if self.has_session() {
            let _ = timeout(GOODBYE_TIME, goodbye).await;
        }
        self.credential.settle().await;
    }

    async fn exchange(&self, message: &Message) -> Result<Option<Message>> {
        let headers = self.context().headers(message);
        let mut response = self.deliver(message, &headers).await?;
        if let Some(session) = headers.get(SESSION).filter(|_| response.status() == StatusCode::NOT_FOUND) {
            self.reopen(session).await?;
            let headers = self.context().headers(message);
            response = self.deliver(message, &headers).await?;
        }
        self.receive(message, response).await
    }

    /// A stdio client knows of no session, so it is for us to replace one that a restart ended.
    async fn reopen(&self, ended: &HeaderValue) -> Result<()> {
        let _turn = self.reopening.lock().await;
        let hello =
            Some(self.context()).filter(|it| it.session.as_ref() == Some(ended)).and_then(|it| it.hello.clone());
        let Some(hello) = hello else { return Ok(()) };
        for message in [hello, Message::of(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))] {
            let headers = self.context().headers(&message);
            self.receive(&message, self.deliver(&message, &headers).await?).await?;
        }
        Ok(())
    }

    /// Sends with a token, and once more with another if that one is refused.
    async fn deliver(&self, message: &Message, headers: &HeaderMap) -> Result<Response> {
        let token = self.credential.token().await?.ok_or_else(|| signed_out(&self.url))?;
        let mut response = self.post(message, headers, &token).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            response = self.post(message, headers, &self.credential.replace(&token).await?).await?;
        }
        let challenge = discovery::bearer_challenge(response.headers()).unwrap_or_default();
        match (response.status(), discovery::parameter(&challenge, "scope")) {
            (StatusCode::UNAUTHORIZED, _) => Err(sign_in_again(&self.url, "The gateway refuses the login.")),
            (StatusCode::FORBIDDEN, Some(scope)) => {
                // The words go into a command that a model may run.
                let is_safe = |c: &char| c.is_ascii_alphanumeric() || ":._-/, ".contains(*c);
                let scope = scope.chars().filter(is_safe).collect::<String>().replace(' ', ",");
                let why = format!("That needs a wider scope. Run `superagent mcp login {} --scope {scope}`.", self.url);
                Err(Failure::new(Code::InsufficientOauthScope, why))
            }
            _ => Ok(response),
        }
    }

    /// Tries again only where the message can't have been acted on, or can be twice.
    async fn post(&self, message: &Message, headers: &HeaderMap, token: &str) -> Result<Response> {
        let give_up = Instant::now() + PATIENCE;
        loop {
            let request = self.http.post(self.url.clone()).bearer_auth(token).headers(headers.clone());
            let request = request.header(ACCEPT, JSON_OR_EVENTS).header(CONTENT_TYPE, "application/json");
            let sent = timeout(SILENCE, request.body(message.bytes.clone()).send()).await.map_err(|_| silent())?;
            let pause = match sent.as_ref().map(|response| (response.status().as_u16(), response)) {
                Ok((429, response)) => Some(retry_after(response).max(PAUSE)),
                Ok((NO_TUNNEL, _)) => Some(PAUSE),
                Ok((status, _)) => ((502..=504).contains(&status) && message.is_repeatable()).then_some(PAUSE),
                Err(error) if error.is_builder() => return Err(sign_in_again(&self.url, "The token is malformed.")),
                Err(error) => (error.is_connect() || message.is_repeatable()).then_some(PAUSE),
            };
            match pause.filter(|pause| *pause < give_up.saturating_duration_since(Instant::now())) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => {
                    return sent.map_err(|error| {
                        let why = web::unreachable(&self.url, &error);
                        if error.is_connect() { lost(why) } else { cut_off(message, &why) }
                    });
                }
            }
        }
    }

    /// Passes on what comes before the response, and gives the response, if one is due.
    async fn receive(&self, request: &Message, response: Response) -> Result<Option<Message>> {
        let Some(id) = request.request_id() else {
            return if response.status().is_success() { Ok(None) } else { Err(lost(web::refusal(response).await)) };
        };
        let session = response.headers().get(SESSION).cloned();
        let mut replies = replies::of(response);
        loop {
            let silence = if request.is_endless() { Duration::MAX } else { SILENCE };
            let reply = timeout(silence, replies.next()).await.map_err(|_| silent())?;
            let reply = reply.unwrap_or_else(|| Err("The gateway hung up without an answer.".to_owned()));
            let mut reply = reply.map_err(|why| cut_off(request, &why))?;
            if !reply.is_response() {
                self.outbox.send(&reply).await;
                continue;
            }
            // What is refused before it is read comes back with no id.
            if reply.json["id"] != *id {
                reply.json["id"] = id.clone();
                reply = Message::of(reply.json);
            }
            self.context().learn(request, &reply, session.as_ref());
            return Ok(Some(reply));
        }
    }
}

fn retry_after(response: &Response) -> Duration {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(1))
}

fn lost(why: String) -> Failure {
    Failure::new("connection_failed", why)
}

fn cut_off(request: &Message, why: &str) -> Failure {
    let caution =
        if request.method() == "tools/call" { " The call may have run: check before repeating it." } else { "" };
    lost(format!("{why}{caution}"))
}

fn silent() -> Failure {
    let why =
        format!("The gateway was silent for {} s. Check whether the call ran before repeating it.", SILENCE.as_secs());
    Failure::new(Code::Timeout, why)
}
