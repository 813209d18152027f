//! Registering and changing projects.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{
    Call, Code, Effect, Need, Output, Project, ProjectId, ProjectKind, Result, Spec, SshTarget, Standing, Tool,
    ToolError,
};
use superagent_workspace::git::pin_remotes;

use super::remote::{Proposal, as_seen, unknown_key};
use super::roots;
use crate::Gateway;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct RegisterProject {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<ProjectKind>,
    /// Default: made from the name.
    pub project_id: Option<String>,
    /// An absolute path.
    pub root: Option<String>,
    pub target: Option<String>,
    /// The owner accepts any key of a host that known_hosts doesn't list.
    #[schemars(skip)]
    #[serde(default)]
    pub accept_host_key: bool,
    /// The owner accepts the key with this fingerprint.
    #[schemars(skip)]
    pub host_key: Option<String>,
    pub description: Option<String>,
    pub tags: Option<Vec<String>>,
    pub enabled: Option<bool>,
}

impl RegisterProject {
    /// The project as it would be, judged without connecting to anything.
    pub fn project(&self, standing: &Standing) -> Result<Project> {
        let kind = self.kind.unwrap_or(if self.target.is_some() { ProjectKind::Ssh } else { ProjectKind::Local });
        let (root, target) = match (kind, &self.root, &self.target) {
            (ProjectKind::Local, Some(root), None) => (Some(roots::check(root, standing, None)?), None),
            (ProjectKind::Ssh, None, Some(target)) => (None, Some(self.proposal(target, standing)?.target.to_string())),
            _ => return Err(misplaced(kind)),
        };
        let id = match &self.project_id {
            Some(id) => id.parse()?,
            None => ProjectId::unused(&self.name, |id| standing.projects.contains_key(id)),
        };
        if standing.projects.contains_key(&id) {
            return Err(Code::AlreadyExists.because(format!("The id {id} is taken. Choose another.")));
        }
        let mut project = Project {
            kind,
            remotes: root.as_deref().map(pin_remotes).unwrap_or_default(),
            root,
            target,
            ..Project::local(id, String::new(), Default::default(), standing.now)
        };
        project.enabled = self.enabled.unwrap_or(true);
        label(&mut project, Some(&self.name), self.description.as_deref(), self.tags.as_deref())?;
        Ok(project)
    }

    fn proposal<'a>(&self, target: &str, standing: &'a Standing) -> Result<Proposal<'a>> {
        Proposal::new(target, unknown_key(self.accept_host_key, self.host_key.as_deref())?, standing, None)
    }
}

impl Tool for RegisterProject {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Admin,
        "superagent_register_project",
        "Register a folder, or an ssh:// target. That grants no access.",
    )
    .listed()
    .keywords("add new create repository project remote host")
    .example(r#"{"name":"Site","type":"local","root":"~/code/site"}"#);

    fn needs(&self) -> Vec<Need> {
        vec![Need::Registration]
    }

    fn subject(&self) -> String {
        place(self.root.as_ref(), self.target.as_ref())
    }

    async fn rehearse(&self, _: &Gateway, call: &Call) -> Result<Option<String>> {
        Ok(Some(announce(&self.project(call.standing())?)))
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let (mut project, mut warning) = (self.project(call.standing())?, None);
        if let Some(target) = &self.target {
            let settled = self.proposal(target, call.standing())?.settle(call).await?;
            (project.target, project.remotes) = (Some(settled.target.to_string()), settled.remotes);
            warning = settled.warning;
        }
        register(gateway, &project).await?;
        Ok(with_warning(json!({ "registered": project }).into(), warning))
    }
}

pub(super) fn announce(project: &Project) -> String {
    format!("Register {} as the project {}.\n{}", project.location(), project.id, pinned(project))
}

fn pinned(project: &Project) -> String {
    if let Some(target) = project.ssh() {
        return format!(
            "The gateway will log in to {} with your SSH keys, and Git there may reach the folder's remotes.\n",
            target.machine()
        );
    }
    let urls = project.remotes.values().flat_map(|remote| [&remote.url].into_iter().chain(&remote.push_url));
    urls.map(|url| format!("Git may reach {url} with your credentials.\n")).collect()
}

pub(super) async fn register(gateway: &Gateway, project: &Project) -> Result<()> {
    gateway.store.add_project(project).await?;
    if project.kind == ProjectKind::Local {
        gateway.store.remember_folder(&project.location(), project.created_at).await?;
    }
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct UpdateProject {
    project_id: String,
    name: Option<String>,
    root: Option<String>,
    target: Option<String>,
    /// The owner accepts any key of a host that known_hosts doesn't list.
    #[schemars(skip)]
    #[serde(default)]
    accept_host_key: bool,
    /// The owner accepts the key with this fingerprint.
    #[schemars(skip)]
    host_key: Option<String>,
    description: Option<String>,
    tags: Option<Vec<String>>,
    enabled: Option<bool>,
}

impl UpdateProject {
    fn proposal<'a>(&self, standing: &'a Standing) -> Result<Option<Proposal<'a>>> {
        let old = standing.main_project(&self.project_id)?;
        if (self.root.is_some() && old.kind != ProjectKind::Local)
            || (self.target.is_some() && old.kind != ProjectKind::Ssh)
        {
            return Err(misplaced(old.kind));
        }
        let unknown = unknown_key(self.accept_host_key, self.host_key.as_deref())?;
        self.target.as_ref().map(|target| Proposal::new(target, unknown, standing, Some(&old.id))).transpose()
    }

    /// The project as it would be at `target`, and whether its grants would go.
    fn updated(&self, standing: &Standing, target: Option<&SshTarget>) -> Result<(Project, bool)> {
        let old = standing.main_project(&self.project_id)?;
        let mut project =
            Project { updated_at: standing.now, enabled: self.enabled.unwrap_or(old.enabled), ..Project::clone(old) };
        label(&mut project, self.name.as_deref(), self.description.as_deref(), self.tags.as_deref())?;
        if let Some(root) = &self.root {
            project.root = Some(roots::check(root, standing, Some(&old.id))?);
        }
        project.target = target.map(SshTarget::to_string).or(project.target);
        // What the owner allowed was about the old folder.
        let moved = project.root != old.root || project.ssh() != old.ssh();
        if moved {
            project.allowances = Default::default();
            project.remotes = project.root.as_deref().map(pin_remotes).unwrap_or_default();
        }
        let revokes = moved || !project.enabled;
        Ok((project, revokes))
    }
}

impl Tool for UpdateProject {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Admin,
        "superagent_update_project",
        "Rename, move, describe or disable a project. Moving or disabling it revokes its grants.",
    )
    .listed()
    .keywords("enable tag root settings")
    .example(r#"{"projectId":"demo","description":"The demo app"}"#);

    fn needs(&self) -> Vec<Need> {
        let sight = Need::Sight { project_id: self.project_id.clone() };
        [sight].into_iter().chain(self.root.as_ref().or(self.target.as_ref()).map(|_| Need::Registration)).collect()
    }

    fn subject(&self) -> String {
        place(self.root.as_ref(), self.target.as_ref())
    }

    async fn rehearse(&self, _: &Gateway, call: &Call) -> Result<Option<String>> {
        let proposal = self.proposal(call.standing())?;
        let (project, _) = self.updated(call.standing(), proposal.as_ref().map(|proposal| &proposal.target))?;
        let project = as_seen(&project, call.standing());
        Ok(Some(format!("Point the project {} at {}.\n{}", project.id, project.location(), pinned(&project))))
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let settled = match self.proposal(call.standing())? {
            Some(proposal) => Some(proposal.settle(call).await?),
            None => None,
        };
        // Connecting takes a while, and what the owner changed meanwhile must not be written over.
        let standing =
            Standing { projects: gateway.policy().await?.projects.clone(), ..Standing::clone(call.standing()) };
        let (mut project, revokes) = self.updated(&standing, settled.as_ref().map(|settled| &settled.target))?;
        let warning = settled.and_then(|settled| {
            // Pins stay, unless the project moved or the owner never had the chance to make any.
            let has_moved = standing.projects.get(&project.id).is_some_and(|old| old.ssh() != project.ssh());
            if has_moved || (standing.is_owner() && project.remotes.is_empty()) {
                project.remotes = settled.remotes;
            }
            settled.warning
        });
        let revoked = gateway.store.update_project(&project, revokes).await?;
        let project = as_seen(&project, &standing);
        let reply = json!({ "updated": project, "previousAccessGrantsRevoked": revokes, "revokedGrants": revoked });
        Ok(with_warning(reply.into(), warning))
    }
}

fn with_warning(reply: Output, warning: Option<String>) -> Output {
    warning.into_iter().fold(reply, |reply, warning| reply.with("warning", warning))
}

/// Without its query, which may name a key file.
fn place(root: Option<&String>, target: Option<&String>) -> String {
    root.map(String::as_str).or_else(|| target?.split('?').next()).unwrap_or_default().to_owned()
}

fn misplaced(kind: ProjectKind) -> ToolError {
    match kind {
        ProjectKind::Local => Code::InvalidArguments.because("A local project takes `root`, and no `target`."),
        ProjectKind::Ssh => Code::InvalidArguments
            .because("An SSH project takes `target`, such as ssh://user@host/srv/api, and no `root`."),
        ProjectKind::Chain => Code::UnsupportedOperation
            .because("A chain is made of registered projects. Use superagent_manage_workspace_chain."),
    }
}

/// Sets those of the name, description and tags that are given.
fn label(project: &mut Project, name: Option<&str>, description: Option<&str>, tags: Option<&[String]>) -> Result<()> {
    let checked = |what: &str, text: &str, lengths: std::ops::RangeInclusive<usize>| {
        if lengths.contains(&text.trim().chars().count()) {
            return Ok(text.trim().to_owned());
        }
        Err(Code::InvalidArguments.because(format!(
            "{what} must have {} to {} characters.",
            lengths.start(),
            lengths.end()
        )))
    };
    if let Some(name) = name {
        project.name = checked("`name`", name, 1..=120)?;
    }
    if let Some(description) = description {
        project.description = Some(checked("`description`", description, 0..=500)?).filter(|text| !text.is_empty());
    }
    if let Some(tags) = tags {
        if tags.len() > 30 {
            return Err(Code::InvalidArguments.because("A project has at most 30 tags."));
        }
        project.tags.clear();
        for tag in tags {
            let tag = checked("A tag", &tag.to_lowercase(), 1..=40)?;
            if !project.tags.contains(&tag) {
                project.tags.push(tag);
            }
        }
    }
    Ok(())
}
