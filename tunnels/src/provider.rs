//! What differs from one tunnel service to another.

use std::ffi::OsString;
use std::net::SocketAddr;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::signs::Sign;
use crate::{Cloudflare, Folder, Identity, OpenAi, Program};

/// A tunnel to run, secrets included.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Plan {
    Cloudflare(Cloudflare),
    OpenAi(OpenAi),
}

impl Plan {
    pub fn provider(&self) -> &dyn Provider {
        match self {
            Self::Cloudflare(provider) => provider,
            Self::OpenAi(provider) => provider,
        }
    }
}

#[async_trait]
pub trait Provider: Send + Sync {
    fn program(&self) -> &'static Program;

    /// As far as it is known before the program runs.
    fn identity(&self) -> Identity;

    fn secrets(&self) -> Vec<&str>;

    /// Writes the files that the program needs, and says how to start it.
    fn prepare(&self, folder: &Folder) -> std::io::Result<Invocation>;

    /// What one line of the program's log tells us, if anything.
    fn read(&self, line: &str) -> Option<Sign>;

    /// Whether requests from outside would arrive now. `metrics` is from [`Sign::Metrics`].
    async fn is_ready(&self, folder: &Folder, metrics: Option<SocketAddr>, probe: &Probe) -> bool;
}

pub struct Invocation {
    pub arguments: Vec<OsString>,
    pub environment: Vec<(&'static str, String)>,
}

/// Asks a program's own health routes.
pub struct Probe(reqwest::Client);

impl Probe {
    const BODY_BYTES: usize = 1 << 20;

    pub(crate) fn new() -> std::io::Result<Self> {
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        client.timeout(std::time::Duration::from_secs(3)).build().map(Self).map_err(std::io::Error::other)
    }

    /// The body, if `path` answers 200 on loopback.
    pub(crate) async fn get(&self, address: SocketAddr, path: &str) -> Option<String> {
        let request = address.ip().is_loopback().then(|| self.0.get(format!("http://{address}{path}")))?;
        let mut response = request.send().await.ok().filter(|response| response.status() == 200)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.ok()?.filter(|_| body.len() < Self::BODY_BYTES) {
            body.extend_from_slice(&chunk);
        }
        Some(String::from_utf8_lossy(&body).into_owned())
    }
}
