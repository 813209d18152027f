//! Folders that could be projects: those used before, and the Git repositories beside them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use superagent_auth::sha256;
use superagent_core::{Call, Effect, Millis, Output, ProjectId, ProjectKind, Result, Spec, Standing, Tool};
use superagent_store::Folder;

use super::remote::as_seen;
use super::roots::is_too_wide;
use crate::Gateway;

/// How many entries of one parent folder are looked at.
const SIBLINGS: usize = 5000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Classification {
    Project,
    NestedProject,
    Worktree,
    Temporary,
    TestFixture,
    Missing,
    Unsafe,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Source {
    Registry,
    History,
    Sibling,
    Trusted,
    Active,
    Chain,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Candidate {
    pub catalog_id: String,
    pub name: String,
    #[serde(rename = "type")]
    kind: ProjectKind,
    pub target: String,
    sources: Vec<Source>,
    registered: bool,
    registered_project_id: Option<ProjectId>,
    /// The owner has launched in it or registered it.
    trusted: bool,
    /// It is the caller's default project.
    active: bool,
    available: bool,
    session_count: i64,
    first_seen_at: Option<Millis>,
    last_used_at: Option<Millis>,
    classification: Classification,
    pub importable: bool,
    pub rejection_reasons: Vec<&'static str>,
    requires_manual_profile: bool,
}

/// Everything that the caller may learn of, in the order of its paths.
pub(super) async fn candidates(gateway: &Gateway, standing: &Arc<Standing>) -> Result<Vec<Candidate>> {
    let (history, standing) = (gateway.store.folders().await?, Arc::clone(standing));
    superagent_host::blocking(move || {
        let history: BTreeMap<&str, &Folder> = history.iter().map(|folder| (folder.path.as_str(), folder)).collect();
        let mut targets: BTreeSet<String> = standing.visible_projects().map(|project| project.location()).collect();
        if standing.sees_registry() {
            targets.extend(history.keys().map(|&path| path.to_owned()));
            let parents: BTreeSet<_> =
                targets.iter().map(Path::new).filter(|path| path.is_absolute()).filter_map(Path::parent).collect();
            let siblings: Vec<_> = parents.into_iter().flat_map(repositories_in).collect();
            targets.extend(siblings);
        }
        let shown = targets.into_iter().filter(|target| !standing.blocklist.covers(Path::new(target)));
        Ok(shown.map(|target| Candidate::new(history.get(&*target).copied(), target, &standing)).collect())
    })
    .await
}

fn repositories_in(parent: &Path) -> impl Iterator<Item = String> {
    let entries = parent.read_dir().into_iter().flatten().flatten().take(SIBLINGS);
    let folders = entries.filter(|entry| {
        entry.file_type().is_ok_and(|kind| kind.is_dir()) && !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    folders
        .map(|entry| entry.path())
        .filter(|path| path.join(".git").exists())
        .filter_map(|path| path.into_os_string().into_string().ok())
}

impl Candidate {
    fn new(used: Option<&Folder>, target: String, standing: &Standing) -> Self {
        let path = PathBuf::from(&target);
        let project = standing.projects.values().find(|project| project.location() == target);
        let kind = project.map_or(ProjectKind::Local, |project| project.kind);
        let classification =
            if kind == ProjectKind::Local { classify(&path, standing) } else { Classification::Unknown };
        let trusted = project.is_some() || used.is_some();
        let active = project.is_some() && project == standing.default_project();
        let sources = [
            (project.is_some(), Source::Registry),
            (used.is_some(), Source::History),
            (!trusted, Source::Sibling),
            (trusted, Source::Trusted),
            (active, Source::Active),
            (kind == ProjectKind::Chain, Source::Chain),
        ];
        let rejections = [
            (project.is_some(), "already registered"),
            (classification == Classification::Missing, "the folder is gone"),
            (classification == Classification::Unsafe, "a home folder, or one above it"),
        ];
        let rejection_reasons = those_that_hold(rejections);
        Self {
            catalog_id: format!("cat_{}", &sha256(&target)[..16]),
            name: project.map_or_else(
                || path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                |project| project.name.clone(),
            ),
            kind,
            target: project.map_or(target, |project| as_seen(project, standing).location()),
            sources: those_that_hold(sources),
            registered: project.is_some(),
            registered_project_id: project.map(|project| project.id.clone()),
            trusted,
            active,
            available: kind == ProjectKind::Local && classification != Classification::Missing,
            session_count: used.map_or(0, |folder| folder.uses),
            first_seen_at: used.map(|folder| folder.first_seen_at),
            last_used_at: used.map(|folder| folder.last_used_at),
            classification,
            importable: rejection_reasons.is_empty(),
            rejection_reasons,
            requires_manual_profile: kind != ProjectKind::Local,
        }
    }
}

fn those_that_hold<T>(facts: impl IntoIterator<Item = (bool, T)>) -> Vec<T> {
    facts.into_iter().filter_map(|(holds, fact)| holds.then_some(fact)).collect()
}

fn classify(path: &Path, standing: &Standing) -> Classification {
    let git = path.join(".git");
    let nested =
        || path.parent().is_some_and(|parent| standing.projects.values().any(|project| project.contains(parent)));
    if !path.is_dir() {
        Classification::Missing
    } else if is_too_wide(path) {
        Classification::Unsafe
    } else if path.iter().any(|name| ["fixtures", "__fixtures__", "testdata"].iter().any(|fixture| name == *fixture)) {
        Classification::TestFixture
    } else if git.is_file() {
        Classification::Worktree
    } else if nested() {
        Classification::NestedProject
    } else if git.is_dir() {
        Classification::Project
    } else if path.starts_with(std::env::temp_dir()) {
        Classification::Temporary
    } else {
        Classification::Unknown
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct DiscoverProjects {
    /// A part of the name or path.
    query: Option<String>,
    classification: Option<Classification>,
    #[serde(rename = "type")]
    kind: Option<ProjectKind>,
    source: Option<Source>,
    registered: Option<bool>,
    available: Option<bool>,
    trusted: Option<bool>,
    active: Option<bool>,
    #[serde(default)]
    importable_only: bool,
    /// Default 50, at most 200.
    limit: Option<usize>,
    #[serde(default)]
    offset: usize,
}

impl DiscoverProjects {
    fn wants(&self, it: &Candidate) -> bool {
        let flags = [
            (self.registered, it.registered),
            (self.available, it.available),
            (self.trusted, it.trusted),
            (self.active, it.active),
        ];
        flags.iter().all(|&(wanted, actual)| wanted.is_none_or(|wanted| wanted == actual))
            && self.classification.is_none_or(|wanted| wanted == it.classification)
            && self.kind.is_none_or(|wanted| wanted == it.kind)
            && self.source.is_none_or(|wanted| it.sources.contains(&wanted))
            && (it.importable || !self.importable_only)
            && self.query.as_ref().is_none_or(|query| {
                format!("{}\n{}", it.name, it.target).to_lowercase().contains(&query.to_lowercase())
            })
    }
}

impl Tool for DiscoverProjects {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_discover_projects",
        "Discover folders that could be registered: those used before, and Git repositories beside them.",
    )
    .listed()
    .keywords("scan unregistered candidates");

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let mut found = candidates(gateway, call.standing()).await?;
        found.retain(|candidate| self.wants(candidate));
        let limit = self.limit.unwrap_or(50).clamp(1, 200);
        let page: Vec<_> = found.iter().skip(self.offset).take(limit).collect();
        let reply =
            Output::from(json!({ "projects": page, "total": found.len(), "limit": limit, "offset": self.offset }));
        if call.standing().sees_registry() {
            return Ok(reply);
        }
        Ok(reply.with("note", "Only your granted projects are shown. Seeing other folders needs the admin scope."))
    }
}
