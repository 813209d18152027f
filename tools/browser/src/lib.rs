//! Chrome over its DevTools protocol, leases and vision. Internal to Superagent: no stable API.
//!
//! A connection gets a [`Window`]: its own context in a Chrome that we launch, or its view of one
//! that the owner runs. Every request of a window's tabs is judged by that connection's rule.

mod approach;
mod cdp;
mod cdp_tool;
mod chrome;
mod chromes;
mod downloads;
mod guard;
mod leases;
mod page;
mod pool;
mod tab;
mod vision;
mod window;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use superagent_core::{Call, Code, Entry, Result, Service, ServiceGrant};
use superagent_net::Rule;
use superagent_workspace::Workspaces;

pub use cdp::Session;
pub use chrome::Launched;
use pool::Pool;
pub use tab::{Dialog, FrameSession, Loaded, LogLine, Tab, Watch};
pub use window::{TargetInfo, Window};

/// What the browser tools need to know of the gateway around them.
#[async_trait]
pub trait Surroundings: Send + Sync {
    fn rule(&self, connection: &str) -> Rule;

    /// `None` once it has ended.
    async fn grant(&self, connection: &str) -> Option<ServiceGrant>;

    fn models(&self) -> PathBuf;
}

pub struct Browsers {
    pub folder: PathBuf,
    pub workspaces: Arc<Workspaces>,
    leases: leases::Leases,
    vision: vision::Eyes,
    pool: Arc<Pool>,
}

impl Browsers {
    /// Does nothing until first use.
    pub fn new(folder: PathBuf, workspaces: Arc<Workspaces>, surroundings: Arc<dyn Surroundings>) -> Self {
        Self {
            leases: leases::Leases::new(&folder),
            vision: vision::Eyes::new(surroundings.models()),
            pool: Pool::new(folder.join("running"), surroundings),
            folder,
            workspaces,
        }
    }

    /// The caller's context in our own Chrome, or with a port, its view of the owner's.
    pub async fn window(&self, call: &Call, debug_port: Option<u16>) -> Result<Arc<Window>> {
        let standing = call.standing();
        let Some(port) = debug_port else { return self.pool.window(&standing.connection, None).await };
        let launched = self.launched().into_iter().find(|launched| launched.port == port);
        let granted = standing.service(&Service::Browser).is_some_and(|grant| grant.debug_ports.contains(&port));
        match launched {
            Some(Launched { ours: true, .. }) => self.pool.window(&standing.connection, None).await,
            // It holds other connections' contexts.
            Some(_) => Err(Code::CapabilityDenied.because(format!(
                "The Chrome on port {port} is another gateway process's. Leave out debugPort to use this one's."
            ))),
            None if granted || standing.is_owner() => self.pool.window(&standing.connection, Some(port)).await,
            None => Err(Code::CapabilityDenied.because(format!(
                "This connection may not attach to the Chrome on port {port}. Leave out debugPort to use a Chrome of \
                 its own, or ask the owner to run `superagent mcp grant {} browser --attach {port}`.",
                standing.connection
            ))),
        }
    }

    /// A connection's context in our own Chrome, if it has one. Launches nothing.
    pub async fn open_window(&self, connection: &str) -> Option<Arc<Window>> {
        self.pool.own(connection).await
    }

    /// Every running Chrome that any gateway process launched.
    pub fn launched(&self) -> Vec<Launched> {
        chrome::launched(&self.pool.folder)
    }

    pub fn debug_ports(&self) -> Vec<u16> {
        self.launched().iter().map(|launched| launched.port).collect()
    }

    /// Closes a connection's context in our own Chrome, and that Chrome with its last context.
    /// Returns whether there was one.
    pub async fn close_own(&self, connection: &str) -> bool {
        self.pool.close_where(|window| window.connection() == connection && !window.is_shared()).await
    }

    pub async fn forget(&self, connection: &str) {
        self.pool.close_where(|window| window.connection() == connection).await;
    }

    pub async fn close(&self) {
        self.pool.close_where(|_| true).await;
    }
}

pub fn tools<S: AsRef<Browsers> + Sync>() -> Vec<Entry<S>> {
    [cdp_tool::tools(), leases::tools(), vision::tools(), chromes::tools()].into_iter().flatten().collect()
}
