//! The names that the HTTP server answers to, and the pages that may call it.
//!
//! A page on any site can make a browser send requests to loopback, under a name that the page
//! controls or with its own origin. Only the names and origins here get past that.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use superagent_auth::{Keys, Site};
use superagent_tunnels::{Folder, Identity, State};

const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum AuthMode {
    /// OAuth, with named bearer tokens beside it.
    Oauth,
    /// Named bearer tokens alone.
    StaticBearer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpOptions {
    /// 0 picks a free one.
    pub port: u16,
    pub auth: AuthMode,
    /// The origin that a proxy serves us under.
    pub public_url: Option<String>,
    /// Other URLs that clients know the endpoint by, and ask for tokens for.
    pub audience_aliases: Vec<String>,
    /// Origins of browser pages that may call, besides our own.
    pub allowed_origins: Vec<String>,
    pub refresh_grace: Duration,
    /// Requests a second for each connection, or 0 for no limit.
    pub rate_limit: u32,
    /// Gives clients of the 2025 revisions a session. A tunnel's saved setup may be older than this field.
    #[serde(default)]
    pub sessions: bool,
}

pub(crate) struct Endpoint {
    /// With the port that was bound.
    pub options: HttpOptions,
    pub keys: Arc<Keys>,
    pub tunnel: Folder,
    names: RwLock<Names>,
}

#[derive(Default)]
struct Names {
    /// The loopback origins first.
    origins: Vec<String>,
    audiences: Arc<[String]>,
    tunnel: Identity,
}

impl Endpoint {
    pub fn new(options: HttpOptions, keys: Arc<Keys>, tunnel: Folder) -> Self {
        let endpoint = Self { options, keys, tunnel, names: RwLock::default() };
        endpoint.refresh();
        endpoint
    }

    /// Takes up the tunnel's names as they are now. A server that restarts under a running tunnel
    /// has them before its first request, so no client is told that its token is no good.
    pub fn refresh(&self) {
        let mut names = self.names.write();
        let tunnel = self
            .tunnel
            .status()
            .filter(|status| status.state != State::Stopped)
            .map(|status| status.identity)
            .unwrap_or_default();
        let port = if self.options.port == 80 { String::new() } else { format!(":{}", self.options.port) };
        let loopback = LOOPBACK_NAMES.iter().map(|name| format!("http://{name}{port}"));
        let origins: Vec<_> = loopback.chain(self.options.public_url.clone()).chain(tunnel.origin.clone()).collect();
        let aliases = self.options.audience_aliases.iter().chain(&tunnel.audience_alias).cloned();
        let audiences = origins.iter().map(|origin| format!("{origin}/mcp")).chain(aliases).collect();
        *names = Names { origins, audiences, tunnel };
    }

    pub fn local_url(&self) -> String {
        format!("{}/mcp", self.names.read().origins[0])
    }

    /// The URL to give to clients.
    pub fn url(&self) -> String {
        let public = self.names.read().tunnel.origin.clone().or_else(|| self.options.public_url.clone());
        public.map_or_else(|| self.local_url(), |origin| format!("{origin}/mcp"))
    }

    /// `None` for a name that is not ours.
    pub fn site(&self, host: &str) -> Option<Site> {
        let (names, host) = (self.names.read(), host.strip_suffix(":443").unwrap_or(host));
        let reached = names
            .origins
            .iter()
            .find(|origin| origin.split_once("://").is_some_and(|(_, name)| name.eq_ignore_ascii_case(host)))?;
        let tunnel = names.tunnel.origin.as_ref();
        // A tunnel keeps `Host`. Another proxy may replace it, so its URL holds under any other name.
        let origin = self.options.public_url.as_ref().filter(|_| tunnel != Some(reached)).unwrap_or(reached);
        let issuer = tunnel.filter(|_| names.tunnel.audience_alias.is_some()).unwrap_or(origin);
        Some(Site {
            origin: origin.as_str().into(),
            issuer: issuer.as_str().into(),
            audiences: Arc::clone(&names.audiences),
        })
    }

    pub fn allows_origin(&self, origin: &str) -> bool {
        self.names
            .read()
            .origins
            .iter()
            .chain(&self.options.allowed_origins)
            .any(|allowed| allowed.eq_ignore_ascii_case(origin))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_saved_before_there_were_sessions_load_with_none() {
        let saved = r#"{"port":9227,"auth":"oauth","publicUrl":null,"audienceAliases":[],"allowedOrigins":[],
            "refreshGrace":{"secs":120,"nanos":0},"rateLimit":200}"#;
        assert!(!serde_json::from_str::<HttpOptions>(saved).unwrap().sessions);
    }
}
