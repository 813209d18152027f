//! Cloudflare Tunnel, through `cloudflared`.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::provider::{Invocation, Probe};
use crate::signs::{self, Sign};
use crate::{CLOUDFLARED, Folder, Identity, Program, Provider};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cloudflare {
    /// No account, and a new name at each start.
    Quick,
    /// Set up in the dashboard, which also holds the port that it leads to.
    Token { token: String, origin: String },
    /// Made with `cloudflared tunnel create`.
    Named { id: String, credentials: PathBuf, origin: String },
}

#[async_trait]
impl Provider for Cloudflare {
    fn program(&self) -> &'static Program {
        &CLOUDFLARED
    }

    fn identity(&self) -> Identity {
        let (kind, tunnel_id, origin) = match self {
            Self::Quick => ("quick", None, None),
            Self::Token { origin, .. } => ("token", None, Some(origin.clone())),
            Self::Named { id, origin, .. } => ("named", Some(id.clone()), Some(origin.clone())),
        };
        Identity { provider: CLOUDFLARED.provider.into(), kind: kind.into(), tunnel_id, origin, audience_alias: None }
    }

    fn secrets(&self) -> Vec<&str> {
        if let Self::Token { token, .. } = self { vec![token] } else { Vec::new() }
    }

    fn prepare(&self, folder: &Folder) -> std::io::Result<Invocation> {
        // Without a file of our own it reads the owner's, whose ingress rules silently beat `--url`.
        let config = folder.write("cloudflared.yml", b"no-autoupdate: true\n")?;
        let words = |text: &str| text.split(' ').map(OsString::from).collect::<Vec<_>>();
        let local = words(&format!("--url http://127.0.0.1:{}", folder.port));
        let (tail, environment) = match self {
            // Unless it is told a protocol, a quick tunnel never falls back from QUIC.
            Self::Quick => ([words("--protocol auto"), local].concat(), Vec::new()),
            Self::Token { token, .. } => (words("run"), vec![("TUNNEL_TOKEN", token.clone())]),
            Self::Named { id, credentials, .. } => (
                [words("run --credentials-file"), vec![credentials.into()], local, vec![id.into()]].concat(),
                Vec::new(),
            ),
        };
        let common = words("--no-autoupdate --output json --metrics 127.0.0.1:0 --grace-period 2s");
        Ok(Invocation {
            arguments: [words("tunnel --config"), vec![config.into()], common, tail].concat(),
            environment,
        })
    }

    fn read(&self, line: &str) -> Option<Sign> {
        signs::in_cloudflared(line, *self == Self::Quick)
    }

    async fn is_ready(&self, _: &Folder, metrics: Option<SocketAddr>, probe: &Probe) -> bool {
        let Some(metrics) = metrics else { return false };
        probe.get(metrics, "/ready").await.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_banner_gives_the_origin() {
        let read = |message: &str| {
            Cloudflare::Quick.read(&serde_json::json!({ "level": "info", "message": message, "time": "1" }).to_string())
        };
        assert_eq!(
            read("|  https://Two-Words.trycloudflare.com     |"),
            Some(Sign::Origin("https://two-words.trycloudflare.com".into()))
        );
        for misleading in [
            "Requesting new quick Tunnel on trycloudflare.com...",
            "failed to request quick Tunnel: Post \"https://api.trycloudflare.com/tunnel\"",
            "|  https://API.trycloudflare.com  |",
            "request failed: https://evil.trycloudflare.com",
            "|  https://evil.example/.trycloudflare.com  |",
        ] {
            assert_eq!(read(misleading), None, "{misleading}");
        }
    }
}
