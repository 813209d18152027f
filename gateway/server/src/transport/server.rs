//! `superagent serve`: the MCP port and the owner's socket, from binding to shutdown or restart.

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use superagent_auth::{Authority, Fetcher, Keys};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::mcp_route::McpRoute;
use super::port::PortClaim;
use super::socket::OwnerSocket;
use super::{Endpoint, HttpOptions, http};
use crate::{Error, Gateway};

/// For the last replies to be sent before a restart.
const REPLY_TIME: Duration = Duration::from_secs(5);

/// A server that holds its port, and has yet to answer on it.
pub struct HttpServer {
    gateway: Arc<Gateway>,
    endpoint: Arc<Endpoint>,
    owner: OwnerSocket,
    listener: TcpListener,
    claim: PortClaim,
}

/// What a server leaves for the binary that takes its place. Meanwhile, clients wait in the port's queue.
pub struct Handover {
    pub binary: PathBuf,
    pub console_port: u16,
    /// For [`HttpServer::inherit`].
    pub parcel: OwnedFd,
}

impl HttpServer {
    pub async fn bind(gateway: Arc<Gateway>, options: HttpOptions) -> Result<Self, Error> {
        let (state, asked) = (&gateway.state, options.port);
        let failed = |source: std::io::Error| match source.kind() {
            ErrorKind::AddrInUse => Error::PortTaken(asked),
            _ => Error::Listen { port: asked, source },
        };
        let early_claim = if asked == 0 { None } else { Some(PortClaim::take(state, asked).await?) };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, asked)).await.map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        let claim = match early_claim {
            Some(claim) => claim,
            None => PortClaim::take(state, port).await?,
        };
        Self::on(gateway, HttpOptions { port, ..options }, listener, claim)
    }

    /// Takes the port of the server that this process was.
    pub fn inherit(gateway: Arc<Gateway>, options: HttpOptions, parcel: impl AsFd) -> Result<Self, Error> {
        let failed = |source| Error::Listen { port: options.port, source };
        let (claim, listener) = PortClaim::unpack(parcel).map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        let listener = TcpListener::from_std(listener).map_err(failed)?;
        Self::on(gateway, HttpOptions { port, ..options }, listener, claim)
    }

    fn on(gateway: Arc<Gateway>, options: HttpOptions, listener: TcpListener, claim: PortClaim) -> Result<Self, Error> {
        let (state, port) = (&gateway.state, options.port);
        let keys = Arc::new(Keys::derive(&state.secret()?)?);
        // The socket comes before the tunnel's status is read, so that no change falls between the two.
        let owner = OwnerSocket::bind(state, port)?;
        let endpoint = Arc::new(Endpoint::new(options, keys, state.tunnel(port)));
        let _ = gateway.endpoint.set(Arc::clone(&endpoint));
        Ok(Self { gateway, endpoint, owner, listener, claim })
    }

    pub fn port(&self) -> u16 {
        self.endpoint.options.port
    }

    /// Serves until the gateway stops or restarts. `documents` fetches clients' metadata documents.
    pub async fn run(self, documents: Arc<dyn Fetcher>) -> Option<Handover> {
        let Self { gateway, endpoint, owner, listener, claim } = self;
        let (options, store) = (&endpoint.options, Arc::new(gateway.store.clone()));
        let authority = Arc::new(Authority::new(
            store,
            gateway.clone(),
            documents,
            Arc::clone(&endpoint.keys),
            options.refresh_grace,
        ));
        let mcp = McpRoute::new(Arc::clone(&gateway), options, Arc::clone(&authority));
        // Each socket holds the router, so this is empty once the last reply is out.
        let sockets = TaskTracker::new();
        let router = http::router(endpoint, authority, mcp).layer(Extension(Arc::new(sockets.token())));
        sockets.close();
        // Packed now, since a server that is out of descriptors is one that its owner wants to restart.
        let parcel = claim.pack(&listener).inspect_err(|error| tracing::warn!("a restart will fail: {error}"));
        let (refusing, unattended) = (CancellationToken::new(), CancellationToken::new());
        let serve_clients = async {
            http::serve(listener, router, &refusing).await;
            unattended.cancel();
        };
        let serve_owner = async {
            owner.serve(&gateway).await;
            drop(owner);
            refusing.cancel();
        };
        let drain = async {
            let (order, parcel) = (gateway.succession.next_order().await?, parcel.ok()?);
            refusing.cancel();
            // Requests that are still arriving are not calls yet.
            let calls_ended = async {
                unattended.cancelled().await;
                gateway.until_no_call_runs().await;
            };
            let _ = timeout(order.drain_time, calls_ended).await;
            let console_port = gateway.console.get().map_or(0, |console| console.port);
            Some(Handover { binary: order.binary.clone(), console_port, parcel })
        };
        let give_way = async {
            let handover = gateway.stopping.run_until_cancelled(drain).await??;
            gateway.stop();
            let _ = timeout(REPLY_TIME, sockets.wait()).await;
            Some(handover)
        };
        let ((), (), handover) = tokio::join!(serve_clients, serve_owner, give_way);
        drop(claim);
        handover
    }
}
