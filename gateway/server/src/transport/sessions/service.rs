//! The MCP server of one session.

use std::io;
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::serve_server_with_ct;
use rmcp::transport::Transport;
use tokio_util::sync::CancellationToken;

use super::session::{Inbox, Session};
use crate::mcp::Handler;
use crate::{Caller, Gateway};

/// Serves until the session ends or the gateway stops. A request runs as its own token's caller, not as `opener`.
pub(super) async fn run(gateway: Arc<Gateway>, opener: Caller, session: Arc<Session>, inbox: Inbox) {
    let ended = session.ended.clone();
    let queues = Queues { session, inbox, stopping: gateway.stopping.clone() };
    match serve_server_with_ct(Handler::new(gateway, Some(opener)), queues, ended.child_token()).await {
        Ok(running) => drop(running.waiting().await),
        Err(error) => tracing::debug!("a session did not start: {error}"),
    }
    ended.cancel();
}

struct Queues {
    session: Arc<Session>,
    inbox: Inbox,
    stopping: CancellationToken,
}

impl Transport<RoleServer> for Queues {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let session = Arc::clone(&self.session);
        async move {
            // Only a request waits for an answer. A client that reads no notifications is still there.
            let must_arrive = matches!(message, ServerJsonRpcMessage::Request(_));
            if session.deliver(message).await || !must_arrive { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
        }
    }

    /// Stopping reads as the end of input, after which the running calls still get to reply.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.stopping.run_until_cancelled(self.inbox.recv()).await?
    }

    async fn close(&mut self) -> io::Result<()> {
        self.inbox.close();
        Ok(())
    }
}
