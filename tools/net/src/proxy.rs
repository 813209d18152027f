//! An HTTP proxy that applies the rule, and plain forwarding of a port.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use url::Host;

use crate::{Error, Rule, is_public};

const MAX_CONNECTIONS: usize = 256;
const REVIEW_EVERY: Duration = Duration::from_secs(1);
const CONNECT_TIME: Duration = Duration::from_secs(20);

type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// What one client's connection has led to, which ends with it.
#[derive(Default)]
struct Onward {
    tunnel: Option<(OnUpgrade, TcpStream, Host)>,
    _request: Option<AbortOnDropHandle<hyper::Result<()>>>,
}

pub struct Proxy {
    rule: Rule,
    authorization: Option<String>,
    on_refusal: Box<dyn Fn(String) + Send + Sync>,
}

impl Proxy {
    /// `credentials` is `user:password`.
    pub fn new(rule: Rule, credentials: &str) -> Self {
        let authorization = Some(format!("Basic {}", data_encoding::BASE64.encode(credentials.as_bytes())));
        Self { authorization, ..Self::without_password(rule) }
    }

    /// For a browser, which would ask its user for one.
    pub fn without_password(rule: Rule) -> Self {
        Self { rule, authorization: None, on_refusal: Box::new(drop) }
    }

    /// `tell` gets the rule's words.
    #[must_use]
    pub fn on_refusal(self, tell: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { on_refusal: Box::new(tell), ..self }
    }

    /// Dropping this future closes every connection.
    pub async fn serve(self, listener: TcpListener) {
        let proxy = Arc::new(self);
        accept(listener, |client| Arc::clone(&proxy).serve_one(client)).await;
    }

    async fn serve_one(self: Arc<Self>, client: TcpStream) {
        let onward = Mutex::new(Onward::default());
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.answer(request, &onward).await.unwrap_or_else(refusal))
        });
        let _ = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(client), service)
            .with_upgrades()
            .await;
        if let Some((upgrade, mut server, host)) = onward.into_inner().tunnel
            && let Ok(client) = upgrade.await
            && let Ok(address) = server.peer_addr()
        {
            let mut client = TokioIo::new(client);
            tokio::select! {
                _ = copy_bidirectional(&mut client, &mut server) => {}
                () = self.withdrawal(&host, address), if !is_public(address.ip()) => {}
            }
        }
    }

    /// Ends when the rule stops allowing what a tunnel leads to.
    async fn withdrawal(&self, host: &Host, address: SocketAddr) {
        while self.rule.judge.judge(&host.to_string(), address.port(), &[address.ip()]).await.is_ok() {
            tokio::time::sleep(REVIEW_EVERY).await;
        }
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        onward: &Mutex<Onward>,
    ) -> Result<Answer, (StatusCode, String)> {
        let given = request.headers_mut().remove(PROXY_AUTHORIZATION);
        if self.authorization.as_ref().is_some_and(|expected| given.is_none_or(|given| given != expected)) {
            return Err((StatusCode::PROXY_AUTHENTICATION_REQUIRED, "this proxy is another command's".into()));
        }
        let (uri, is_tunnel) = (request.uri().clone(), request.method() == Method::CONNECT);
        let host = uri
            .host()
            .filter(|_| is_tunnel || uri.scheme_str() == Some("http"))
            .and_then(|host| Host::parse(host).ok());
        let host = host.ok_or((StatusCode::BAD_REQUEST, "send CONNECT, or a whole http URL".into()))?;
        let server = self.connect(&host, uri.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 })).await?;
        if is_tunnel {
            onward.lock().await.tunnel = Some((hyper::upgrade::on(request), server, host));
            return Ok(Response::new(Either::Right(Full::default())));
        }

        let failed = |error: hyper::Error| (StatusCode::BAD_GATEWAY, error.to_string());
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(server)).await.map_err(failed)?;
        onward.lock().await._request = Some(AbortOnDropHandle::new(tokio::spawn(connection)));
        *request.uri_mut() = uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
        request.headers_mut().remove("proxy-connection");
        if let Some(authority) =
            uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()?.parse().ok())
        {
            request.headers_mut().insert(HOST, authority);
        }
        Ok(sender.send_request(request).await.map_err(failed)?.map(Either::Left))
    }

    async fn connect(&self, host: &Host, port: u16) -> Result<TcpStream, (StatusCode, String)> {
        let borrowed = match host {
            Host::Domain(name) => Host::Domain(name.as_str()),
            Host::Ipv4(address) => Host::Ipv4(*address),
            Host::Ipv6(address) => Host::Ipv6(*address),
        };
        let addresses = self.rule.addresses(borrowed, port).await.map_err(|error| match error {
            Error::Refused(why) => {
                (self.on_refusal)(why.clone());
                (StatusCode::FORBIDDEN, why)
            }
            _ => (StatusCode::BAD_GATEWAY, error.to_string()),
        })?;
        let connected = tokio::time::timeout(CONNECT_TIME, TcpStream::connect(&addresses[..])).await;
        connected.ok().and_then(Result::ok).ok_or_else(|| (StatusCode::BAD_GATEWAY, format!("{host} does not answer")))
    }
}

fn refusal((status, why): (StatusCode, String)) -> Answer {
    let mut answer = Response::new(Either::Right(format!("Superagent's proxy: {why}.\n").into()));
    *answer.status_mut() = status;
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        answer
            .headers_mut()
            .insert(PROXY_AUTHENTICATE, hyper::header::HeaderValue::from_static("Basic realm=\"sandbox\""));
    }
    answer
}

/// Joins each connection to one that `connect` makes. Dropping this future closes them all.
pub async fn forward<F: Future<Output = io::Result<TcpStream>> + Send + 'static>(
    listener: TcpListener,
    connect: impl Fn() -> F,
) {
    accept(listener, move |mut client| {
        let connecting = connect();
        async move {
            if let Ok(Ok(mut server)) = tokio::time::timeout(CONNECT_TIME, connecting).await {
                let _ = copy_bidirectional(&mut client, &mut server).await;
            }
        }
    })
    .await;
}

async fn accept<F: Future<Output = ()> + Send + 'static>(listener: TcpListener, serve: impl Fn(TcpStream) -> F) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((client, _)) => drop(connections.spawn(serve(client))),
                // Out of descriptors: trying again at once would spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(250)).await,
            },
        }
    }
}
