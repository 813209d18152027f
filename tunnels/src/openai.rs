//! OpenAI's tunnel, through `tunnel-client`.

use std::net::SocketAddr;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::provider::{Invocation, Probe};
use crate::signs::{self, Sign, has_polled};
use crate::{Folder, Identity, Program, Provider, TUNNEL_CLIENT};

const HEALTH_URL_FILE: &str = "health.url";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenAi {
    pub tunnel_id: String,
    pub api_key: String,
    /// The name of the generated profile.
    pub profile: String,
    pub auth: OpenAiAuth,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum OpenAiAuth {
    /// Added to each request, so that whoever may use the tunnel is this token's connection.
    Bearer(String),
    /// The browser is never tunnelled, so sign-in needs a public origin of the owner's own.
    OAuth { origin: String, audience_alias: String },
}

impl OpenAi {
    pub fn is_tunnel_id(id: &str) -> bool {
        id.strip_prefix("tunnel_").is_some_and(|rest| {
            rest.len() == 32 && rest.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        })
    }

    /// What the service rewrites the endpoint's `resource` to, as far as is known.
    pub fn usual_audience(tunnel_id: &str) -> String {
        format!("https://tunnel-service.gateway.unified-0.internal.api.openai.org/v1/mcp/{tunnel_id}")
    }

    /// Names its secrets and holds none. A JSON string is a YAML string.
    fn profile_text(&self, folder: &Folder) -> String {
        let injection = match self.auth {
            OpenAiAuth::Bearer(_) => "  extra_headers:\n    Authorization: \"env:GATEWAY_AUTH\"\n",
            OpenAiAuth::OAuth { .. } => "",
        };
        format!(
            "config_version: 1\n\
             control_plane:\n  tunnel_id: {}\n  api_key: \"env:CONTROL_PLANE_API_KEY\"\n\
             mcp:\n  server_urls:\n    - channel: main\n      url: \"http://127.0.0.1:{}/mcp\"\n{injection}\
             health:\n  listen_addr: \"127.0.0.1:0\"\n  url_file: {}\n\
             log:\n  format: json\n",
            json!(self.tunnel_id),
            folder.port,
            json!(folder.file(HEALTH_URL_FILE).to_string_lossy()),
        )
    }
}

#[async_trait]
impl Provider for OpenAi {
    fn program(&self) -> &'static Program {
        &TUNNEL_CLIENT
    }

    fn identity(&self) -> Identity {
        let (kind, origin, audience_alias) = match self.auth.clone() {
            OpenAiAuth::Bearer(_) => ("bearer", None, None),
            OpenAiAuth::OAuth { origin, audience_alias } => ("oauth", Some(origin), Some(audience_alias)),
        };
        Identity {
            provider: TUNNEL_CLIENT.provider.into(),
            kind: kind.into(),
            tunnel_id: Some(self.tunnel_id.clone()),
            origin,
            audience_alias,
        }
    }

    fn secrets(&self) -> Vec<&str> {
        match &self.auth {
            OpenAiAuth::Bearer(token) => vec![&self.api_key, token],
            OpenAiAuth::OAuth { .. } => vec![&self.api_key],
        }
    }

    fn prepare(&self, folder: &Folder) -> std::io::Result<Invocation> {
        // The last run's address may be anyone's by now.
        folder.write(HEALTH_URL_FILE, b"")?;
        let profile = folder.write(&format!("{}.yaml", self.profile), self.profile_text(folder).as_bytes())?;
        let auth = match &self.auth {
            OpenAiAuth::Bearer(token) => ("GATEWAY_AUTH", format!("Bearer {token}")),
            // A variable, since older releases ignore that but reject the same setting in the profile.
            OpenAiAuth::OAuth { origin, .. } => ("MCP_OAUTH_TRUSTED_ORIGINS", origin.clone()),
        };
        let environment = vec![("CONTROL_PLANE_API_KEY", self.api_key.clone()), auth];
        Ok(Invocation { arguments: vec!["run".into(), "--profile-file".into(), profile.into()], environment })
    }

    /// Its probes of an OAuth gateway get a 401 too, which is as it should be.
    fn read(&self, line: &str) -> Option<Sign> {
        signs::in_tunnel_client(line)
    }

    /// `/readyz` alone says yes with a rejected key, so a poll of the service must have succeeded too.
    async fn is_ready(&self, folder: &Folder, _: Option<SocketAddr>, probe: &Probe) -> bool {
        let ready = async {
            let url = std::fs::read_to_string(folder.file(HEALTH_URL_FILE)).ok()?;
            let address = url.trim().trim_end_matches('/').strip_prefix("http://")?.parse().ok()?;
            probe.get(address, "/readyz").await?;
            Some(has_polled(&probe.get(address, "/metrics").await?))
        };
        ready.await == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_successful_poll_counts() {
        let name = "commands_poll_last_successful_timestamp_seconds";
        let texts = [
            format!("# HELP {name} 1\n{name} 0\nother 5"),
            format!("{name}{{scope=\"a 1\"}} 0 1700"),
            format!("{name}{{a=\"b\"}} 1.79e+09"),
        ];
        assert_eq!(texts.map(|text| has_polled(&text)), [false, false, true]);
    }
}
