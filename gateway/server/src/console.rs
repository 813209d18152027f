//! The owner's console: a page, and the owner's tools over HTTP, on a loopback port that no tunnel leads to.
//!
//! Any page in the owner's browser can send requests here, and any local program can connect. So the port
//! answers only to its own name and origin, and a session is a token in a header. A cookie would also go to
//! every other port of the same host.

mod api;
mod page;
mod sessions;

use std::fs::File;
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::header::{self, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use superagent_core::limits;
use superagent_tunnels::lock;
use tokio::net::TcpListener;
use tower_http::timeout::TimeoutLayer;

use self::sessions::Sessions;
use crate::{Error, Gateway, StateDir, transport};

const MARK: &str = "console";
const REQUEST_BYTES: usize = 1 << 20;
const HEADERS: [(HeaderName, &str); 7] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob: data:; \
         media-src blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
    ),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// What a process that serves the console knows of it.
pub(crate) struct Console {
    pub port: u16,
    sessions: Sessions,
}

impl Console {
    /// It signs in once.
    pub fn link(&self) -> superagent_core::Result<String> {
        Ok(format!("http://127.0.0.1:{}/#code={}", self.port, self.sessions.issue_code(crate::now())?))
    }
}

/// Which port to listen on.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ConsolePort {
    #[default]
    Any,
    IfFree(u16),
    Exactly(u16),
}

/// A console that holds its port, and has yet to answer on it.
pub struct ConsoleServer {
    gateway: Arc<Gateway>,
    listener: TcpListener,
    mark: (PathBuf, Option<File>),
}

impl ConsoleServer {
    pub async fn bind(gateway: Arc<Gateway>, wanted: ConsolePort) -> Result<Self, Error> {
        let asked = if let ConsolePort::IfFree(port) | ConsolePort::Exactly(port) = wanted { port } else { 0 };
        let failed = |source| Error::Listen { port: asked, source };
        let listener = match (TcpListener::bind((Ipv4Addr::LOCALHOST, asked)).await, wanted) {
            (Err(error), ConsolePort::IfFree(_)) if error.kind() == ErrorKind::AddrInUse => {
                TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await
            }
            (bound, _) => bound,
        };
        let listener = listener.map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        let path = gateway.state.folder(transport::RUN_FOLDER)?.join(format!("{port}.{MARK}"));
        let held = lock::take(&path, 10).await.map_err(Error::at(&path))?;
        let _ = gateway.console.set(Console { port, sessions: Sessions::default() });
        Ok(Self { gateway, listener, mark: (path, held) })
    }

    pub fn link(&self) -> Result<String, Error> {
        Ok(self.gateway.console()?.link()?)
    }

    /// Serves until the gateway stops.
    pub async fn run(self) {
        let Self { gateway, listener, mark: (path, _held) } = self;
        let signed_in = Router::new()
            .route("/call", post(api::call))
            .route("/file", post(api::file))
            .route_layer(middleware::from_fn_with_state(Arc::clone(&gateway), api::require_session));
        let router = signed_in
            .route("/session", post(api::sign_in).delete(api::sign_out))
            .route("/metrics", get(api::metrics))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(api::readiness))
            .fallback(get(page::serve))
            .layer(DefaultBodyLimit::max(REQUEST_BYTES))
            .layer(TimeoutLayer::with_status_code(
                StatusCode::REQUEST_TIMEOUT,
                limits::CALL_TIME + limits::REPLY_MARGIN,
            ))
            .layer(middleware::from_fn(check_names))
            .with_state(Arc::clone(&gateway));
        transport::serve_http(listener, router, &gateway.stopping).await;
        let _ = std::fs::remove_file(path);
    }
}

/// Those of the consoles that are running.
pub(crate) fn ports(state: &StateDir) -> Vec<u16> {
    let marks =
        state.path().join(transport::RUN_FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let held = marks.filter(|path| path.extension().is_some_and(|kind| kind == MARK) && lock::is_held(path));
    held.filter_map(|path| path.file_stem()?.to_str()?.parse().ok()).collect()
}

impl Gateway {
    pub(crate) fn console(&self) -> superagent_core::Result<&Console> {
        self.console.get().ok_or_else(|| superagent_core::Code::NotFound.because("No console is running."))
    }
}

/// The port may differ, as behind `ssh -L`. No outside name passes, so none can be rebound to this one.
fn is_ours(headers: &HeaderMap) -> bool {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header(HOST).unwrap_or_default();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost"].iter().any(|ours| ours.eq_ignore_ascii_case(name))
        && header(ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
}

async fn check_names(request: Request, next: Next) -> Response {
    let mut response = match is_ours(request.headers()) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, "The console answers only to 127.0.0.1 and its own page.\n").into_response(),
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
