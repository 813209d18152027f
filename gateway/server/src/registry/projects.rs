//! Listing and removing projects.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Effect, Need, Output, Result, Spec, Tool};

use super::remote::as_seen;
use crate::Gateway;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListProjects {
    #[serde(default)]
    offset: usize,
}

impl Tool for ListProjects {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_list_projects",
        "List the registered projects that this connection can see.",
    )
    .listed()
    .keywords("repositories workspaces available");

    async fn run(self, _: &Gateway, call: &Call) -> Result<Output> {
        let standing = call.standing();
        let mut rest = standing.visible_projects().skip(self.offset).map(|project| as_seen(project, standing));
        let page: Vec<_> = rest.by_ref().take(if standing.is_owner() { usize::MAX } else { 100 }).collect();
        let listing = Output::from(json!({ "projects": page }));
        Ok(if rest.next().is_some() { listing.with("nextOffset", self.offset + page.len()) } else { listing })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct GetProject {
    project_id: String,
}

impl Tool for GetProject {
    type Context = Gateway;

    const SPEC: Spec =
        Spec::new(Effect::Safe, "superagent_get_project", "Get one project's name, root, description and tags.")
            .listed()
            .keywords("details show")
            .example(r#"{"projectId":"demo"}"#);

    fn needs(&self) -> Vec<Need> {
        vec![Need::Sight { project_id: self.project_id.clone() }]
    }

    async fn run(self, _: &Gateway, call: &Call) -> Result<Output> {
        Ok(json!({ "project": as_seen(call.standing().project(&self.project_id)?, call.standing()) }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct RemoveProject {
    project_id: String,
}

impl Tool for RemoveProject {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Admin,
        "superagent_remove_project",
        "Unregister a project and revoke its grants. Its files stay.",
    )
    .listed()
    .keywords("delete forget")
    .example(r#"{"projectId":"demo"}"#);

    fn needs(&self) -> Vec<Need> {
        vec![Need::Sight { project_id: self.project_id.clone() }]
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let project = call.standing().project(&self.project_id)?;
        let revoked = gateway.store.remove_project(&project.id).await?;
        Ok(json!({ "removed": as_seen(project, call.standing()), "filesDeleted": false, "revokedGrants": revoked })
            .into())
    }
}
