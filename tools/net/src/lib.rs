//! Reaching addresses that someone else chose. Internal to Superagent: no stable API.
//!
//! The rule judges resolved addresses, never names, and the connection is then made to those very
//! addresses. So a name that resolves differently the second time gains nothing.

mod address;
mod fetch;
mod proxy;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

pub use address::is_public;
use async_trait::async_trait;
pub use fetch::{Fetcher, Page};
pub use proxy::{Proxy, forward};
use url::Host;

const RESOLVE_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// By the rule, in its words.
    #[error("{0}")]
    Refused(String),
    #[error("{0} could not be resolved")]
    Unresolved(String),
    #[error("only https URLs are fetched")]
    NotHttps,
    #[error("it answered with status {0}")]
    Status(u16),
    #[error("it is over {0} bytes")]
    TooLarge(usize),
    #[error("it redirects too often, or to nowhere")]
    Redirects,
    #[error("it took too long")]
    Timeout,
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

#[async_trait]
pub trait Resolver: Send + Sync {
    async fn resolve(&self, name: &str) -> std::io::Result<Vec<IpAddr>>;
}

struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, name: &str) -> std::io::Result<Vec<IpAddr>> {
        Ok(tokio::net::lookup_host((name, 0)).await?.map(|address| address.ip()).collect())
    }
}

/// A rule that depends on who asks, and when.
#[async_trait]
pub trait Judge: Send + Sync {
    /// `addresses` are all that `host` resolves to.
    async fn judge(&self, host: &str, port: u16, addresses: &[IpAddr]) -> Result<(), String>;
}

#[async_trait]
impl Judge for fn(IpAddr) -> bool {
    async fn judge(&self, host: &str, _: u16, addresses: &[IpAddr]) -> Result<(), String> {
        if addresses.iter().copied().all(self) { Ok(()) } else { Err(format!("{host} is not a public address")) }
    }
}

/// Which addresses may be reached.
#[derive(Clone)]
pub struct Rule {
    resolver: Arc<dyn Resolver>,
    judge: Arc<dyn Judge>,
}

impl Rule {
    pub fn public() -> Self {
        Self::new(Arc::new(SystemResolver), is_public)
    }

    pub fn new(resolver: Arc<dyn Resolver>, allows: fn(IpAddr) -> bool) -> Self {
        Self { resolver, judge: Arc::new(allows) }
    }

    pub fn judged_by(judge: Arc<dyn Judge>) -> Self {
        Self { resolver: Arc::new(SystemResolver), judge }
    }

    /// Where to connect for `host`. One address that is not allowed refuses them all.
    pub async fn addresses(&self, host: Host<&str>, port: u16) -> Result<Vec<SocketAddr>, Error> {
        let addresses = match host {
            Host::Ipv4(address) => vec![address.into()],
            Host::Ipv6(address) => vec![address.into()],
            Host::Domain(name) => {
                let resolved = tokio::time::timeout(RESOLVE_TIME, self.resolver.resolve(name)).await;
                resolved
                    .ok()
                    .and_then(Result::ok)
                    .filter(|found| !found.is_empty())
                    .ok_or_else(|| Error::Unresolved(name.into()))?
            }
        };
        self.judge.judge(&host.to_string(), port, &addresses).await.map_err(Error::Refused)?;
        Ok(addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect())
    }
}
