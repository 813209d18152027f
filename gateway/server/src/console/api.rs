//! The console's routes. Whatever the page does is a call of the owner's, through the gate.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Object, Output, Result, ToolError};
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use crate::dispatch::Ask;
use crate::upstreams::relay::Client;
use crate::{Caller, Gateway, SPOOL_FOLDER, now};

const PREVIEW_BYTES: u64 = 256 << 20;

type Shared = State<Arc<Gateway>>;

fn token(headers: &HeaderMap) -> &str {
    headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer ")).unwrap_or_default()
}

fn signed_out() -> Response {
    let error = "That link or session is no good any more. Run `superagent console` for a new link.";
    (StatusCode::UNAUTHORIZED, Json(json!({ "ok": false, "code": "unauthorized", "error": error }))).into_response()
}

fn failure(error: &ToolError) -> Json<Value> {
    Json(json!({ "ok": false, "code": error.code, "error": error.message }))
}

pub(super) async fn require_session(State(gateway): Shared, request: Request, next: Next) -> Response {
    let is_open = gateway.console().is_ok_and(|console| console.sessions.is_open(token(request.headers()), now()));
    if is_open { next.run(request).await } else { signed_out() }
}

#[derive(Deserialize)]
pub(super) struct SignIn {
    code: String,
}

pub(super) async fn sign_in(State(gateway): Shared, Json(SignIn { code }): Json<SignIn>) -> Response {
    let Ok(Some(token)) = gateway.console().and_then(|console| console.sessions.redeem(&code, now())) else {
        gateway.audit.note_stranger("console_sign_in", "a link that is used, late or wrong").await;
        return signed_out();
    };
    gateway.audit.note(superagent_core::OWNER, "console_sign_in", "", Ok(())).await;
    Json(json!({ "token": token })).into_response()
}

pub(super) async fn sign_out(State(gateway): Shared, headers: HeaderMap) -> StatusCode {
    gateway.console().iter().for_each(|console| console.sessions.close(token(&headers)));
    StatusCode::NO_CONTENT
}

#[derive(Deserialize)]
pub(super) struct ToolCall {
    name: String,
    #[serde(default)]
    arguments: Object,
}

async fn as_owner(gateway: &Arc<Gateway>, name: &str, arguments: Object) -> Result<Output> {
    let caller = Caller { is_watching: true, ..Caller::owner() };
    let ask = Ask::tool([superagent_core::PREFIX, name].concat(), arguments);
    gateway.call(caller, ask, Client::default(), &CancellationToken::new()).await
}

pub(super) async fn call(State(gateway): Shared, Json(ToolCall { name, arguments }): Json<ToolCall>) -> Json<Value> {
    match as_owner(&gateway, &name, arguments).await {
        Ok(Output::Record(record) | Output::Relayed(record)) => Json(json!({ "ok": true, "record": record })),
        Ok(Output::Content { text, meta, .. }) => Json(json!({ "ok": true, "text": text, "meta": meta })),
        Err(error) => failure(&error),
    }
}

/// The start of a project's file, as bytes that no browser takes for a page.
pub(super) async fn file(State(gateway): Shared, Json(mut arguments): Json<Object>) -> Response {
    let read = async {
        let folder = gateway.state.folder(SPOOL_FOLDER).map_err(ToolError::internal)?;
        let spool = tempfile::Builder::new().prefix("console").tempfile_in(folder).map_err(ToolError::internal)?;
        let most = arguments.get("maxBytes").and_then(Value::as_u64).unwrap_or(PREVIEW_BYTES).min(PREVIEW_BYTES);
        arguments.insert("maxBytes".to_owned(), most.into());
        arguments.insert("spool".to_owned(), json!(spool.path().file_name().and_then(|name| name.to_str())));
        let Output::Record(record) = as_owner(&gateway, "owner_read", arguments).await? else {
            return Err(ToolError::internal("a file came without its record"));
        };
        let content = Body::from_stream(ReaderStream::new(tokio::fs::File::from_std(spool.into_file())));
        let size = (HeaderName::from_static("x-file-size"), record["size"].to_string());
        Ok(([(CONTENT_TYPE, "application/octet-stream".to_owned()), size], content).into_response())
    };
    read.await.unwrap_or_else(|error| (StatusCode::BAD_REQUEST, failure(&error)).into_response())
}

pub(super) async fn metrics(State(gateway): Shared) -> Response {
    match gateway.exposition().await {
        Ok(text) => ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

pub(super) async fn readiness(State(gateway): Shared) -> (StatusCode, &'static str) {
    match gateway.policy().await {
        Ok(_) if !gateway.stopping.is_cancelled() => (StatusCode::OK, "ready\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}
