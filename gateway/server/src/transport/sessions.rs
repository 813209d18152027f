//! `serve --sessions`: HTTP sessions for the 2025 revisions, whose server can only ask its client something in one.
//!
//! rmcp has sessions too, but they know no owner, and answer every call with a stream whose status is sent before
//! the gate has spoken.

mod service;
mod session;
mod table;

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::header::{ALLOW, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorCode, GetExtensions, JsonRpcMessage, JsonRpcRequest, ServerJsonRpcMessage,
};
use superagent_core::{Code, Scope};

use self::session::{Session, is_reply};
use self::table::Table;
use super::http::refuse;
use super::{error_message, malformed};
use crate::{Caller, Gateway};

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
/// A revocation may come from another process, so it is polled for.
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Sessions {
    gateway: Arc<Gateway>,
    table: Mutex<Table>,
}

/// Whether the headers leave room for a revision that has sessions. The oldest ones send no version.
pub(super) fn may_have_session(headers: &HeaderMap) -> bool {
    headers.get_all("mcp-protocol-version").iter().all(|version| REVISIONS.iter().any(|old| version == old))
}

impl Sessions {
    pub fn start(gateway: Arc<Gateway>) -> Arc<Self> {
        let sessions = Arc::new(Self { gateway, table: Mutex::default() });
        tokio::spawn(Arc::clone(&sessions).sweep());
        sessions
    }

    async fn sweep(self: Arc<Self>) {
        while self.gateway.stopping.run_until_cancelled(tokio::time::sleep(SWEEP_PERIOD)).await.is_some() {
            self.table.lock().expire(Instant::now());
            let connections: HashSet<_> = self.table.lock().connections().map(str::to_owned).collect();
            for connection in connections {
                let standing = self.gateway.standing(&Caller::new(connection.clone(), Scope::Admin)).await;
                if standing.is_err_and(|error| error.code == Code::ConnectionRevoked) {
                    self.table.lock().end_where(|session| session.connection == connection);
                }
            }
        }
    }

    pub async fn serve(&self, caller: &Caller, parts: Parts, body: &[u8]) -> Result<Response, Response> {
        match parts.method {
            Method::POST => self.post(caller, parts, body).await,
            Method::GET => Ok(events(self.find(caller, &parts.headers)?.listen())),
            Method::DELETE => {
                self.find(caller, &parts.headers)?.end();
                Ok(StatusCode::NO_CONTENT.into_response())
            }
            _ => Err((StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "GET, POST, DELETE")]).into_response()),
        }
    }

    fn find(&self, caller: &Caller, headers: &HeaderMap) -> Result<Arc<Session>, Response> {
        let id = headers.get(SESSION_ID).ok_or_else(|| {
            refuse(StatusCode::BAD_REQUEST, "The Mcp-Session-Id header is missing. Send `initialize` to get one.")
        })?;
        self.table.lock().find(id.to_str().unwrap_or_default(), &caller.connection).ok_or_else(gone)
    }

    async fn post(&self, caller: &Caller, parts: Parts, body: &[u8]) -> Result<Response, Response> {
        if !is_json(&parts.headers) {
            return Err(refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, "The Content-Type must be application/json."));
        }
        let bad_message = || (StatusCode::BAD_REQUEST, Json(malformed(body))).into_response();
        match serde_json::from_slice::<ClientJsonRpcMessage>(body).map_err(|_| bad_message())? {
            JsonRpcMessage::Request(request) if matches!(request.request, ClientRequest::InitializeRequest(_)) => {
                self.open(caller, request, parts).await
            }
            JsonRpcMessage::Request(request) if request.request.method() == "initialize" => Err(bad_message()),
            JsonRpcMessage::Request(request) => call(&self.find(caller, &parts.headers)?, request, parts).await,
            message => {
                self.find(caller, &parts.headers)?.accept(message).await.ok_or_else(gone)?;
                Ok(StatusCode::ACCEPTED.into_response())
            }
        }
    }

    async fn open(
        &self,
        caller: &Caller,
        request: JsonRpcRequest<ClientRequest>,
        parts: Parts,
    ) -> Result<Response, Response> {
        let (session, inbox) = Session::new(caller.connection.clone())
            .ok_or_else(|| refuse(StatusCode::INTERNAL_SERVER_ERROR, "The system gave no random bytes. Try again."))?;
        if !self.table.lock().admit(Arc::clone(&session)) {
            return Err(refuse(
                StatusCode::TOO_MANY_REQUESTS,
                "There are too many sessions, and each has a call running. Try again when one has ended.",
            ));
        }
        tokio::spawn(service::run(Arc::clone(&self.gateway), caller.clone(), Arc::clone(&session), inbox));
        Ok(([(SESSION_ID, session.id.as_str())], call(&session, request, parts).await?).into_response())
    }
}

/// JSON if the reply comes first, and otherwise a stream that ends with it.
async fn call(
    session: &Arc<Session>,
    mut request: JsonRpcRequest<ClientRequest>,
    parts: Parts,
) -> Result<Response, Response> {
    request.request.extensions_mut().insert(parts);
    let mut messages = Box::pin(session.expect(&request).ok_or_else(|| {
        let problem = "A request with this id is still running. Use another id.";
        let message = error_message(&serde_json::json!(request.id), ErrorCode::INVALID_REQUEST, problem);
        (StatusCode::BAD_REQUEST, Json(message)).into_response()
    })?);
    session.accept(JsonRpcMessage::Request(request)).await.ok_or_else(gone)?;
    let first = messages.next().await.ok_or_else(gone)?;
    Ok(if is_reply(&first) { Json(first).into_response() } else { events(stream::iter([first]).chain(messages)) })
}

fn events(messages: impl Stream<Item = ServerJsonRpcMessage> + Send + 'static) -> Response {
    let events = messages.filter_map(|message| async move { Event::default().json_data(message).ok() });
    Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
}

/// The same for another connection's session as for one that never was.
fn gone() -> Response {
    refuse(StatusCode::NOT_FOUND, "There is no such session. Send `initialize` to open a new one.")
}

fn is_json(headers: &HeaderMap) -> bool {
    let essence = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case("application/json"))
}
