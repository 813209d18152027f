//! Pinning a project's remotes again.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Effect, Need, Output, Project, Result, Spec, Tool};
use superagent_workspace::git::{pin_remotes, remotes_over_ssh};

use crate::Gateway;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct PinRemotes {
    project_id: String,
}

impl Tool for PinRemotes {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_pin_remotes",
        "Pin the URLs that a project's Git remotes have now. Fetch and push go only to pinned URLs.",
    )
    .example(r#"{"projectId":"demo"}"#);

    fn needs(&self) -> Vec<Need> {
        vec![Need::Sight { project_id: self.project_id.clone() }]
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let old = call.standing().main_project(&self.project_id)?;
        let remotes = match old.ssh() {
            Some(target) => remotes_over_ssh(&target, call.patience()).await?,
            None => old.root.as_deref().map(pin_remotes).unwrap_or_default(),
        };
        let project = Project { remotes, updated_at: call.standing().now, ..Project::clone(old) };
        gateway.store.update_project(&project, false).await?;
        Ok(json!({ "projectId": project.id, "remotes": project.remotes }).into())
    }
}
