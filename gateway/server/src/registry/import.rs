//! Registering what discovery found.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Code, Effect, Need, Output, Project, Result, Spec, Standing, Tool, text};

use super::discovery::{Candidate, candidates};
use super::registering::{RegisterProject, announce, register};
use crate::Gateway;

const MAX_SYNCED: usize = 100;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ImportDiscoveredProject {
    /// From superagent_discover_projects. Or give `target`.
    catalog_id: Option<String>,
    target: Option<String>,
    project_id: Option<String>,
    name: Option<String>,
    description: Option<String>,
    tags: Option<Vec<String>>,
    #[serde(default)]
    dry_run: bool,
}

impl ImportDiscoveredProject {
    /// The project that it would register, and the id that discovery gave it.
    fn plan<'c>(&self, found: &'c [Candidate], standing: &Standing) -> Result<(Project, &'c str)> {
        let wanted = self
            .catalog_id
            .as_ref()
            .or(self.target.as_ref())
            .ok_or_else(|| Code::InvalidArguments.because("Pass `catalogId` or `target`."))?;
        let folder = super::resolve_folder(wanted.as_ref(), &standing.blocklist).ok();
        let is_wanted = |it: &&Candidate| it.catalog_id == *wanted || folder.as_deref() == Some(it.target.as_ref());
        let candidate = found.iter().find(is_wanted).ok_or_else(|| {
            Code::NotFound.because(format!(
                "{} was not discovered. superagent_register_project takes any folder.",
                text::quote(wanted)
            ))
        })?;
        if !candidate.importable {
            return Err(Code::InvalidArguments.because(format!(
                "{} can't be imported: {}.",
                text::quote(&candidate.target),
                candidate.rejection_reasons.join(", ")
            )));
        }
        let registration = RegisterProject {
            name: self.name.clone().unwrap_or_else(|| text::abridge(&candidate.name, 120)),
            project_id: self.project_id.clone(),
            root: Some(candidate.target.clone()),
            description: self.description.clone(),
            tags: self.tags.clone(),
            ..RegisterProject::default()
        };
        Ok((registration.project(standing)?, &candidate.catalog_id))
    }
}

impl Tool for ImportDiscoveredProject {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Admin,
        "superagent_import_discovered_project",
        "Register one discovered folder. That grants nobody access to it.",
    )
    .listed()
    .example(r#"{"target":"~/code/site"}"#);

    fn needs(&self) -> Vec<Need> {
        if self.dry_run { Vec::new() } else { vec![Need::Registration] }
    }

    fn subject(&self) -> String {
        self.target.clone().or_else(|| self.catalog_id.clone()).unwrap_or_default()
    }

    async fn rehearse(&self, gateway: &Gateway, call: &Call) -> Result<Option<String>> {
        let found = candidates(gateway, call.standing()).await?;
        Ok(Some(announce(&self.plan(&found, call.standing())?.0)))
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let found = candidates(gateway, call.standing()).await?;
        let (project, catalog_id) = self.plan(&found, call.standing())?;
        if self.dry_run {
            return Ok(json!({ "dryRun": true, "wouldRegister": project, "catalogId": catalog_id }).into());
        }
        register(gateway, &project).await?;
        let message = "Registered. Access to it is a separate grant.";
        Ok(json!({ "imported": project, "catalogId": catalog_id, "capabilitiesGranted": false, "message": message })
            .into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum SyncMode {
    DryRun,
    Apply,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SyncProjects {
    mode: SyncMode,
    /// For apply: 1 to 100.
    #[serde(default)]
    catalog_ids: Vec<String>,
}

impl SyncProjects {
    /// A plan for each id. Each sees the ones before it, so that two folders of one name get two ids.
    async fn plans(&self, gateway: &Gateway, standing: &Arc<Standing>) -> Result<Vec<Result<Project>>> {
        if !(1..=MAX_SYNCED).contains(&self.catalog_ids.len()) {
            return Err(Code::InvalidArguments
                .because(format!("`apply` takes 1 to {MAX_SYNCED} `catalogIds`. `dry-run` lists them.")));
        }
        let found = candidates(gateway, standing).await?;
        let mut standing = Standing::clone(standing);
        let plan = |id: &String| {
            let import = ImportDiscoveredProject { catalog_id: Some(id.clone()), ..Default::default() };
            let (project, _) = import.plan(&found, &standing)?;
            Arc::make_mut(&mut standing.projects).insert(project.id.clone(), Arc::new(project.clone()));
            Ok(project)
        };
        Ok(self.catalog_ids.iter().map(plan).collect())
    }
}

impl Tool for SyncProjects {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Admin,
        "superagent_sync_projects",
        "List the discovered folders that can be imported, or register many at once.",
    )
    .listed()
    .keywords("bulk batch")
    .example(r#"{"mode":"dry-run"}"#);

    fn needs(&self) -> Vec<Need> {
        if self.mode == SyncMode::Apply { vec![Need::Registration] } else { Vec::new() }
    }

    async fn rehearse(&self, gateway: &Gateway, call: &Call) -> Result<Option<String>> {
        if self.mode == SyncMode::DryRun {
            return Ok(None);
        }
        Ok(Some(self.plans(gateway, call.standing()).await?.iter().flatten().map(announce).collect()))
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        if self.mode == SyncMode::DryRun {
            let mut found = candidates(gateway, call.standing()).await?;
            found.retain(|candidate| candidate.importable);
            let shown = &found[..found.len().min(MAX_SYNCED)];
            return Ok(json!({ "mode": "dry-run", "totalImportable": found.len(), "candidates": shown }).into());
        }
        let (mut imported, mut errors) = (Vec::new(), Vec::new());
        for (id, plan) in self.catalog_ids.iter().zip(self.plans(gateway, call.standing()).await?) {
            let registered = async {
                let project = plan?;
                register(gateway, &project).await.map(|()| project)
            };
            match registered.await {
                Ok(project) => imported.push(project),
                Err(error) => errors.push(json!({ "catalogId": text::abridge(id, 100), "error": error.to_string() })),
            }
        }
        Ok(json!({
            "mode": "apply",
            "importedCount": imported.len(),
            "imported": imported,
            "errorsCount": errors.len(),
            "errors": errors,
            "capabilitiesGranted": false,
        })
        .into())
    }
}
