//! From a node as a caller describes it to a place in a registered project. Nothing is registered here.

use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::{Code, Object, Project, ProjectId, ProjectKind, Result, Route, Standing, limits, text};
use superagent_store::ChainNode;

use super::{at_most, given, invalid, parse_id};
use crate::{expand_home, owner};

/// The predecessor's settings of a connection. They are accepted, and the project's own hold.
const TUNING: [&str; 6] =
    ["readyTimeout", "compression", "agentForward", "proxyJump", "bandwidthLimit", "additionalAllowedPaths"];

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct GivenNode {
    /// The registered project. Or find it by `path` or `sshConfig`.
    project_id: Option<String>,
    /// Default: from the label, or the project's id.
    id: Option<String>,
    label: Option<String>,
    #[serde(rename = "type")]
    kind: Option<Kind>,
    role: Option<Role>,
    /// A folder in the project.
    path: Option<String>,
    /// Nodes that exec-deps runs before this one.
    depends_on: Option<Vec<String>>,
    node_description: Option<String>,
    ssh_config: Option<SshConfig>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Local,
    Ssh,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Role {
    Main,
    Module,
    Deploy,
    Dependency,
    Test,
    Staging,
    Custom,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SshConfig {
    host: String,
    port: Option<u16>,
    username: Option<String>,
    remote_cwd: String,
    #[serde(flatten)]
    #[schemars(skip)]
    rest: Object,
}

impl GivenNode {
    /// What is left out is kept from `old`. A default id is one that none of `others` has.
    pub fn resolve(
        &self,
        standing: &Standing,
        route: &Route,
        old: Option<&ChainNode>,
        others: &[ChainNode],
    ) -> Result<ChainNode> {
        self.ssh_config.as_ref().map_or(Ok(()), SshConfig::refuse_credentials)?;
        let (project, folder) = self.place(standing, route, old)?;
        let label = given(self.label.as_deref()).or(old.map(|old| old.label.as_str())).unwrap_or(&project);
        let id = match (given(self.id.as_deref()), old) {
            (Some(id), _) => parse_id("id", id)?,
            (None, Some(old)) => old.id.clone(),
            (None, None) => ProjectId::unused(label, |id| others.iter().any(|it| it.id == id.as_str())).to_string(),
        };
        let description = self.node_description.as_deref().or(old.and_then(|old| old.description.as_deref()));
        let role = self.role.map(|role| role.to_string()).or(old.map(|old| old.role.clone()));
        Ok(ChainNode {
            id,
            label: at_most(120, "label", label.trim())?.to_owned(),
            folder,
            role: role.unwrap_or_else(|| Role::Custom.to_string()),
            depends_on: self.depends_on.clone().or(old.map(|old| old.depends_on.clone())).unwrap_or_default(),
            description: given(description).map(|it| at_most(500, "nodeDescription", it)).transpose()?.map(Into::into),
            project,
        })
    }

    /// A project's id, and a folder relative to its root.
    fn place(&self, standing: &Standing, route: &Route, old: Option<&ChainNode>) -> Result<(String, String)> {
        let typed = given(self.path.as_deref());
        let path = PathBuf::from(at_most(limits::PATH_BYTES, "path", typed.unwrap_or_default())?);
        let (project, path) = match (given(self.project_id.as_deref()), &self.ssh_config, old) {
            (Some(id), ..) => (&**standing.project(id)?, path),
            (None, Some(config), _) => {
                let path = PathBuf::from(at_most(limits::PATH_BYTES, "remoteCwd", &config.remote_cwd)?);
                (innermost(standing, &path, |project| config.is_machine_of(project))?, path)
            }
            (None, None, Some(old)) if typed.is_none() => return Ok((old.project.clone(), old.folder.clone())),
            (None, None, None) if self.kind == Some(Kind::Ssh) => {
                return Err(invalid("A node of type ssh needs `projectId` or `sshConfig`."));
            }
            (None, None, _) if expand_home(&path).is_absolute() => {
                let path = owner::resolve(&expand_home(&path));
                (innermost(standing, &path, |project| project.kind == ProjectKind::Local)?, path)
            }
            (None, None, _) => {
                let named = old.map(|old| old.project.as_str()).or(route.project_id.as_deref());
                let named = named.map(|id| standing.project(id)).transpose()?;
                (&**named.or(standing.default_project()).ok_or_else(|| invalid("A node needs `projectId`."))?, path)
            }
        };
        // Of a project that the caller doesn't see, it learns only what the gate says.
        let folder = if standing.sees(project) { self.folder_in(project, &path)? } else { String::new() };
        Ok((project.id.to_string(), folder))
    }

    fn folder_in(&self, project: &Project, path: &Path) -> Result<String> {
        let Project { id, kind, .. } = project;
        let Some(root) = project.folder() else {
            return Err(invalid(format!("{id} is a project of type {kind}. A node is a local or an SSH project.")));
        };
        if self.kind.is_some_and(|given| (given == Kind::Ssh) != (*kind == ProjectKind::Ssh)) {
            return Err(invalid(format!("{id} is a project of type {kind}. Correct `type`, or leave it out.")));
        }
        let steps = path.strip_prefix(root).unwrap_or(path).components().filter(|step| *step != Component::CurDir);
        let folder: PathBuf = steps.collect();
        if !folder.components().all(|step| matches!(step, Component::Normal(_))) {
            let shown = text::quote(&path.to_string_lossy());
            return Err(Code::OutsideProject.because(format!("{shown} is not under {id}. Name a folder in it.")));
        }
        Ok(folder.to_string_lossy().into_owned())
    }
}

impl SshConfig {
    /// Names the setting, and never its value.
    fn refuse_credentials(&self) -> Result<()> {
        let is_set = |value: &serde_json::Value| !value.is_null() && *value != "";
        match self.rest.iter().find(|(name, value)| is_set(value) && !TUNING.contains(&name.as_str())) {
            None => Ok(()),
            Some((name, _)) => Err(invalid(format!(
                "`sshConfig` can't have {}: a chain holds no secret and no key's path. Leave it out. \
                 The node logs in as its project does, which the owner sets.",
                text::quote(name)
            ))),
        }
    }

    fn is_machine_of(&self, project: &Project) -> bool {
        project.ssh().is_some_and(|target| {
            target.host.eq_ignore_ascii_case(self.host.trim())
                && self.port.is_none_or(|port| port == target.port.unwrap_or(22))
                && given(self.username.as_deref()).zip(target.user).is_none_or(|(wanted, user)| wanted == user)
        })
    }
}

/// The caller's project that is closest around `path`, among those on one machine.
fn innermost<'s>(standing: &'s Standing, path: &Path, is_there: impl Fn(&Project) -> bool) -> Result<&'s Project> {
    let roots = standing.visible_projects().filter(|it| is_there(it)).filter_map(|it| Some((it.folder()?, &**it)));
    let mut around: Vec<_> = roots.filter(|(root, _)| path.starts_with(root)).collect();
    around.sort_by(|a, b| b.0.cmp(&a.0));
    let shown = text::quote(&path.to_string_lossy());
    match &around[..] {
        [] => Err(Code::OutsideProject.because(format!(
            "{shown} is in none of your projects on that machine, and a chain registers none. \
             superagent_list_projects shows them; the owner adds one with `superagent mcp project add`."
        ))),
        [(root, first), (same, second), ..] if root == same => {
            Err(invalid(format!("{shown} is in the projects {} and {}. Pass `projectId`.", first.id, second.id)))
        }
        [(_, project), ..] => Ok(project),
    }
}
