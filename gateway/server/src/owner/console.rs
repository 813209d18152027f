//! Opening the console, and its one button.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Effect, Output, Result, Spec, Tool};

use crate::Gateway;
use crate::policy::PAUSED_SETTING;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ConsoleLink {}

impl Tool for ConsoleLink {
    type Context = Gateway;

    const SPEC: Spec =
        Spec::new(Effect::Owner, "superagent_owner_console_link", "Issue a link that signs in to the console once.");

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        Ok(json!({ "consoleUrl": gateway.console()?.link()? }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Pause {
    paused: bool,
}

impl Tool for Pause {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_pause",
        "Refuse every remote connection's calls and stop its processes, or serve them again.",
    )
    .example(r#"{"paused":false}"#);

    fn subject(&self) -> String {
        if self.paused { "pause" } else { "resume" }.to_owned()
    }

    /// Whatever runs for a connection, in any process, ends once that has no standing.
    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        gateway.store.set_setting(PAUSED_SETTING, &self.paused.to_string()).await?;
        let policy = gateway.policy().await?;
        let remote: Vec<_> = policy.clients().filter(|it| it.kind.is_remote() && it.revoked_at.is_none()).collect();
        for connection in remote.iter().filter(|_| self.paused) {
            gateway.upstreams.pool.forget_connection(&connection.id).await;
            gateway.browsers.forget(&connection.id).await;
        }
        if self.paused {
            // So that every process has seen it, however soon it is lifted.
            tokio::time::sleep(3 * crate::leases::POLL).await;
        }
        Ok(json!({ "paused": self.paused, "connectionCount": remote.len() }).into())
    }
}
