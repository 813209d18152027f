//! `superagent serve`: the MCP port and the owner's socket, from binding to shutdown.

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::sync::Arc;

use superagent_auth::{Authority, Fetcher, Keys};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::mcp_route::McpRoute;
use super::port::PortClaim;
use super::socket::OwnerSocket;
use super::{Endpoint, HttpOptions, http};
use crate::{Error, Gateway};

/// A server that holds its port, and has yet to answer on it.
pub struct HttpServer {
    gateway: Arc<Gateway>,
    endpoint: Arc<Endpoint>,
    owner: OwnerSocket,
    listener: TcpListener,
    claim: PortClaim,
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
        let keys = Arc::new(Keys::derive(&state.secret()?)?);
        // The socket comes before the tunnel's status is read, so that no change falls between the two.
        let owner = OwnerSocket::bind(state, port)?;
        let endpoint = Arc::new(Endpoint::new(HttpOptions { port, ..options }, keys, state.tunnel(port)));
        let _ = gateway.endpoint.set(Arc::clone(&endpoint));
        Ok(Self { gateway, endpoint, owner, listener, claim })
    }

    pub fn port(&self) -> u16 {
        self.endpoint.options.port
    }

    /// Serves until the gateway stops. `documents` fetches clients' metadata documents.
    pub async fn run(self, documents: Arc<dyn Fetcher>) {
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
        let router = http::router(endpoint, authority, mcp);
        let socket_gone = CancellationToken::new();
        let serve_owner = async {
            owner.serve(&gateway).await;
            drop(owner);
            socket_gone.cancel();
        };
        tokio::join!(http::serve(listener, router, &socket_gone), serve_owner);
        drop(claim);
    }
}
