//! Where a Chrome on this machine takes commands.

use std::time::Duration;

use serde_json::Value;
use superagent_core::{Code, Result};
use url::Url;

const ANSWER_TIME: Duration = Duration::from_secs(10);
const MAX_ANSWER: usize = 64 << 10;

#[derive(Clone)]
pub struct Endpoint {
    pub port: u16,
    /// Chrome makes a new one each time that it starts.
    pub identity: String,
}

impl Endpoint {
    pub fn parse(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        Some(Self { port: url.port()?, identity: url.path().strip_prefix("/devtools/browser/")?.into() })
    }

    pub async fn discover(port: u16) -> Result<Self> {
        // Only the identity is taken from the answer, which could name any host and port.
        ask(port).await.map(|found| Self { port, ..found }).ok_or_else(|| {
            Code::ProviderUnavailable.because(format!(
                "No Chrome answers on port {port}. The owner can start one with `--remote-debugging-port={port}` and \
                 a `--user-data-dir` of its own."
            ))
        })
    }

    pub fn url(&self) -> String {
        format!("ws://127.0.0.1:{}/devtools/browser/{}", self.port, self.identity)
    }
}

async fn ask(port: u16) -> Option<Endpoint> {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]);
    let client = client.timeout(ANSWER_TIME).build().ok()?;
    let mut answer = client.get(format!("http://127.0.0.1:{port}/json/version")).send().await.ok()?;
    let mut body = Vec::new();
    while body.len() < MAX_ANSWER
        && let Some(chunk) = answer.chunk().await.ok()?
    {
        body.extend(chunk);
    }
    Endpoint::parse(serde_json::from_slice::<Value>(&body).ok()?["webSocketDebuggerUrl"].as_str()?)
}
