//! A connection's own grants.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{
    Call, Capabilities, Code, Effect, Grant, Mode, Need, Output, Project, Result, Scope, Spec, Standing, Tool, text,
};

use crate::Gateway;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListProjectAccess {}

impl Tool for ListProjectAccess {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_list_project_access",
        "List what this connection is granted in each project.",
    )
    .listed()
    .keywords("permissions capabilities rights allowed");

    async fn run(self, _: &Gateway, call: &Call) -> Result<Output> {
        let Standing { connection, grants, services, .. } = &**call.standing();
        Ok(json!({ "connection": connection, "grants": grants, "services": services, "capabilities": Capabilities::ALL }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct GrantProjectAccess {
    project_id: String,
    capabilities: Capabilities,
}

impl GrantProjectAccess {
    /// The *ask* marks and the expiry stay. To shed one, a client must give the capability up and widen again.
    fn grant(&self, standing: &Standing) -> Result<Grant> {
        let project = standing.main_project(&self.project_id)?;
        if standing.is_owner() {
            return Err(Code::InvalidArguments
                .because("The owner needs no grant. `superagent mcp grant` gives one to a client."));
        }
        if self.capabilities.is_empty() {
            return Err(Code::InvalidArguments
                .because("`capabilities` is empty. superagent_revoke_project_access gives a grant up."));
        }
        if !project.enabled {
            return Err(
                Code::ProjectDisabled.because(format!("The project {} is disabled. Enable it first.", project.id))
            );
        }
        let fresh = Grant::new(project.id.clone(), self.capabilities, Capabilities::NONE, standing.now);
        Ok(match standing.grant(&project.id) {
            Some(held) => Grant {
                ask: held.ask & self.capabilities,
                expires_at: held.expires_at,
                granted_at: held.granted_at,
                ..fresh
            },
            None => fresh,
        })
    }
}

impl Tool for GrantProjectAccess {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Admin,
        "superagent_grant_project_access",
        "Set this connection's capabilities in a project, replacing the earlier set. More than it had needs the owner's approval.",
    )
    .listed()
    .keywords("allow give widen")
    .example(r#"{"projectId":"demo","capabilities":["read","write"]}"#);

    fn needs(&self) -> Vec<Need> {
        vec![Need::Holding { project_id: self.project_id.clone(), capabilities: self.capabilities }]
    }

    fn subject(&self) -> String {
        self.capabilities.to_string()
    }

    async fn rehearse(&self, _: &Gateway, call: &Call) -> Result<Option<String>> {
        let grant = self.grant(call.standing())?;
        let (id, until) =
            (&grant.project_id, if grant.expires_at.is_some() { "until its grant expires" } else { "with no expiry" });
        Ok(Some(format!(
            "Grant {} in {id} without asking, {until}. That project is {}.",
            grant.outright(),
            call.standing().main_project(&self.project_id)?.location()
        )))
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let standing = call.standing();
        let grant = self.grant(standing)?;
        let held = standing.grant(&grant.project_id);
        save(gateway, standing, &grant).await?;
        let Grant { project_id, capabilities, ask, .. } = grant;
        Ok(json!({ "grant": { "projectId": project_id, "capabilities": capabilities, "ask": ask, "updated": held.is_some() } }).into())
    }
}

async fn save(gateway: &Gateway, standing: &Standing, grant: &Grant) -> Result<()> {
    match standing.grant(&grant.project_id) {
        Some(held) if gateway.store.amend_grant(&standing.connection, grant, held.updated_at).await? => Ok(()),
        Some(_) => Err(superagent_store::Error::Conflict.into()),
        None => Ok(gateway.store.put_grant(&standing.connection, grant).await?),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct RequestProjectAccess {
    project_id: Option<String>,
    /// A registered project's root, if you have no projectId.
    project_path: Option<String>,
    capabilities: Capabilities,
    /// Shown to the owner. 5 to 500 characters.
    reason: String,
}

impl RequestProjectAccess {
    /// The grant with what is requested added to it, and which capabilities are new.
    fn widened(&self, call: &Call) -> Result<(Grant, Capabilities)> {
        let standing = call.standing();
        if self.capabilities.is_empty() || !(5..=500).contains(&self.reason.trim().chars().count()) {
            return Err(Code::InvalidArguments
                .because("Name at least one of `capabilities`, and give a `reason` of 5 to 500 characters."));
        }
        let project = match (&self.project_id, &self.project_path) {
            (Some(id), _) => standing.main_project(id)?,
            (None, Some(path)) => {
                let is_there = |project: &&Arc<Project>| project.folder().as_deref() == Some(Path::new(path));
                // Several hosts may have the path. The default project's is the one that the caller has been shown.
                let local = standing.projects.values().filter(|project| project.root.is_some());
                standing.default_project().into_iter().chain(local).find(is_there).ok_or_else(|| {
                    Code::UnknownProject.because(format!(
                        "{} is no project's root. The owner can register it: superagent mcp project add ID PATH",
                        text::quote(path)
                    ))
                })?
            }
            (None, None) => return Err(Code::InvalidArguments.because("Pass `projectId` or `projectPath`.")),
        };
        let held = standing.grant(&project.id).map(|grant| grant.capabilities).unwrap_or_default();
        let whole = GrantProjectAccess { project_id: project.id.to_string(), capabilities: held | self.capabilities };
        let (grant, added) = (whole.grant(standing)?, self.capabilities - held);
        // This tool is safe, so trust counts only where superagent_grant_project_access would run as well.
        let may_widen = standing.trusted && standing.mode == Mode::Full && standing.scope == Scope::Admin;
        if !added.is_empty() && !may_widen && !call.is_approved() {
            return Err(
                Code::ApprovalRequired.because(format!("The owner must approve a wider grant on {}.", project.id))
            );
        }
        Ok((grant, added))
    }
}

impl Tool for RequestProjectAccess {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_request_project_access",
        "Ask the owner for more capabilities in a project. Once approved, they are added to this connection's grant.",
    )
    .read_only(false)
    .keywords("permission denied missing need")
    .example(r#"{"projectId":"demo","capabilities":["read","write"],"reason":"To fix the failing test."}"#);

    fn needs(&self) -> Vec<Need> {
        let holding = |id: &String| Need::Holding { project_id: id.clone(), capabilities: self.capabilities };
        self.project_id.iter().map(holding).collect()
    }

    fn subject(&self) -> String {
        self.capabilities.to_string()
    }

    async fn rehearse(&self, _: &Gateway, call: &Call) -> Result<Option<String>> {
        let (Grant { project_id, expires_at, .. }, added) = self.widened(call)?;
        let until = if expires_at.is_some() { "until its grant expires" } else { "with no expiry" };
        Ok(Some(format!(
            "Add {added} in {project_id}, to use without asking, {until}. That project is {}.\nThe client's reason: {}",
            call.standing().project(project_id.as_str())?.location(),
            text::one_line(self.reason.trim())
        )))
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let (grant, added) = self.widened(call)?;
        if !added.is_empty() {
            save(gateway, call.standing(), &grant).await?;
        }
        let Grant { project_id, capabilities, ask, .. } = grant;
        Ok(json!({ "projectId": project_id, "status": "granted", "added": added, "capabilities": capabilities, "ask": ask }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct RevokeProjectAccess {
    project_id: String,
}

impl Tool for RevokeProjectAccess {
    type Context = Gateway;

    const SPEC: Spec =
        Spec::new(Effect::Admin, "superagent_revoke_project_access", "Give up this connection's grant on a project.")
            .listed()
            .keywords("drop leave")
            .example(r#"{"projectId":"demo"}"#);

    fn needs(&self) -> Vec<Need> {
        vec![Need::Sight { project_id: self.project_id.clone() }]
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let id = &call.standing().main_project(&self.project_id)?.id;
        let revoked = gateway.store.remove_grant(&call.standing().connection, id).await?;
        Ok(json!({ "projectId": id, "revoked": revoked }).into())
    }
}
