//! The project that a connection works in.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use superagent_core::boundary::Access;
use superagent_core::{Call, Capability, Effect, Output, ProjectId, Result, Route, Spec, Tool, text};
use superagent_host::ssh::{Confinement, Remote};
use superagent_host::{Body, Host, Window};

use super::remote::as_seen;
use crate::Gateway;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Overview {
    project_id: ProjectId,
    workspace_path: PathBuf,
    git_branch: Option<String>,
    worktrees: Vec<String>,
}

impl Overview {
    /// Reads Git's files, and runs nothing that a repository could configure.
    pub async fn of(call: &Call) -> Result<Self> {
        let host = superagent_host::open(call)?;
        let git = host.root().join(".git");
        let folder = host.locate(Path::new(""), Access::See).await?.path;
        let git_branch =
            first_line(&*host, &git.join("HEAD")).await.map(|head| match head.strip_prefix("ref: refs/heads/") {
                Some(branch) => branch.to_owned(),
                None => format!("detached at {}", text::clip(&head, 12)),
            });
        let mut worktrees = Vec::new();
        let listed = host.list(&git.join("worktrees"), Window { offset: 0, limit: 50 }).await;
        for entry in listed.map(|page| page.items).unwrap_or_default() {
            let link = first_line(&*host, &git.join("worktrees").join(entry.name).join("gitdir")).await;
            worktrees.extend(link.map(|link| link.trim_end_matches("/.git").to_owned()));
        }
        let workspace_path = host.root().join(folder).components().collect();
        Ok(Self { project_id: call.permit()?.project().id.clone(), workspace_path, git_branch, worktrees })
    }
}

/// What a client should know of an SSH host before it works there.
async fn describe(remote: &Remote) -> Result<String> {
    let commands = match remote.confinement().await? {
        Confinement::Bubblewrap => "sandboxed with bubblewrap".to_owned(),
        Confinement::UserRights => "not sandboxed: they have all the rights of the remote user".to_owned(),
        Confinement::Refused => format!(
            "refused, since bubblewrap doesn't work on the host. The owner can give them the remote user's rights: superagent mcp project allow {} no-sandbox",
            remote.permit.project().granted_as()
        ),
    };
    let mut lines = format!("Host: {} (SSH)\nCommands: {commands}\n", text::one_line(&remote.target.machine()));
    for folder in &remote.target.allow {
        let _ = writeln!(lines, "Also allowed: {}", text::one_line(&folder.to_string_lossy()));
    }
    if !remote.link.facts(&remote.patience).await?.refuses_links {
        lines += "Links: checked before each use, but this host can't stop one that is swapped in meanwhile\n";
    }
    Ok(lines)
}

async fn first_line(host: &dyn Host, path: &Path) -> Option<String> {
    let Body::Whole(bytes) = host.open(path, Access::Read).await.ok()?.body else { return None };
    Some(text::abridge(String::from_utf8_lossy(&bytes).lines().next()?, 500))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetWorkspace {}

impl Tool for GetWorkspace {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_get_workspace",
        "Show the current project: its folder, Git branch and what you may do there. Start here.",
    )
    .needs(Capability::Read)
    .listed()
    .keywords("where directory overview");

    async fn rehearse(&self, _: &Gateway, call: &Call) -> Result<Option<String>> {
        superagent_host::open(call)?.locate(Path::new(""), Access::See).await.map(|_| None)
    }

    async fn run(self, _: &Gateway, call: &Call) -> Result<Output> {
        let Overview { project_id, workspace_path, git_branch, worktrees } = Overview::of(call).await?;
        let mut reply = format!(
            "Current Workspace: {}\nProject: {project_id}\n",
            text::one_line(&workspace_path.to_string_lossy())
        );
        let host = superagent_host::open(call)?;
        if let Some(remote) = host.remote() {
            reply += &describe(remote).await?;
        }
        let _ = writeln!(reply, "Git Branch: {}", git_branch.as_deref().unwrap_or("none"));
        let _ = writeln!(reply, "Capabilities: {}", call.permit()?.capabilities());
        if let Some(grant) = call.standing().grant(&project_id).filter(|grant| !grant.ask.is_empty()) {
            let _ = writeln!(reply, "With the owner's approval: {}", grant.ask);
        }
        for worktree in worktrees {
            let _ = writeln!(reply, "Worktree: {worktree}");
        }
        reply += &superagent_workspace::notes::pointers(&*host).await;
        Ok(Output::text(reply).with("projectId", project_id.as_str()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SwitchWorkspace {
    /// The project's folder, if you have no projectId.
    #[serde(alias = "path", alias = "dir")]
    workspace_path: Option<String>,
}

impl Tool for SwitchWorkspace {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_switch_workspace",
        "Make another project the default for this connection's calls.",
    )
    .needs(Capability::Read)
    .listed()
    .keywords("change select current")
    .example(r#"{"projectId":"demo"}"#);

    fn route(&self, given: &Route) -> Route {
        Route { workspace: self.workspace_path.clone().or_else(|| given.workspace.clone()), ..given.clone() }
    }

    async fn rehearse(&self, _: &Gateway, call: &Call) -> Result<Option<String>> {
        superagent_host::open(call)?.locate(Path::new(""), Access::See).await.map(|_| None)
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let project = call.permit()?.project();
        self.rehearse(gateway, call).await?;
        gateway.store.set_default_project(&call.standing().connection, &project.id).await?;
        let reply = format!(
            "Calls with no projectId now go to {}, at {}.",
            project.id,
            text::one_line(&as_seen(project, call.standing()).location())
        );
        Ok(Output::text(reply).with("projectId", project.id.as_str()))
    }
}
