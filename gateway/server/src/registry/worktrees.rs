//! Worktrees: projects that live by their parent's grants, allowances and remotes.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{
    Call, Capability, Code, Effect, Output, Project, ProjectId, ProjectKind, Result, Spec, SshTarget, Tool,
};
use superagent_workspace::git::worktree::{Checkout, Worktree, checkouts};

use crate::Gateway;

const MAX_WORKTREES: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Action {
    Create,
    List,
    Remove,
    Prune,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ManageWorktrees {
    action: Action,
    /// The worktree's name: letters, digits and hyphens.
    id: Option<String>,
    /// The branch to check out, made if it is new. Default: the id.
    branch: Option<String>,
    /// Where a new branch starts. Default: HEAD.
    #[serde(rename = "ref")]
    revision: Option<String>,
    /// Remove it even with uncommitted work, which is then lost.
    #[serde(default)]
    force: bool,
}

impl Tool for ManageWorktrees {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_manage_worktrees",
        "Create, list, remove or prune Git worktrees: further checkouts, to work on several branches at once.\n\
         Each has a projectId that every tool takes. prune forgets those whose folder is gone.",
    )
    .needs(Capability::Worktree)
    .keywords("parallel isolated copy")
    .example(r#"{"action":"list"}"#);

    fn subject(&self) -> String {
        format!("{} {}", self.action, self.id.as_deref().unwrap_or_default())
    }

    async fn rehearse(&self, gateway: &Gateway, call: &Call) -> Result<Option<String>> {
        Ok(Some(match self.action {
            Action::List => return Ok(None),
            Action::Create => {
                let (project, worktree) = self.new_worktree(gateway, call)?;
                let start = worktree.plan(self.branch(&project), self.revision.as_deref()).await?;
                let branch = format!("the {}branch {}", if start.is_new_branch { "new " } else { "" }, start.branch);
                format!("Check out {branch}, at {}, in {}.", start.commit, project.location())
            }
            Action::Remove => {
                let project = self.existing(call)?;
                let lost = Worktree::named(&gateway.workspaces, call, &project.name)?.check_removal(self.force).await?;
                let lost = if lost.is_empty() { lost } else { format!(" This uncommitted work is lost:\n{lost}") };
                format!("Remove the worktree {}.{lost}", project.location())
            }
            Action::Prune => format!("Forget the worktrees of {} whose folder is gone.", parent(call)?.id),
        }))
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let record = match self.action {
            Action::List => {
                let all = look_at(call, worktrees(call)?.collect()).await?;
                json!({ "worktrees": all.iter().map(|(project, checkout)| describe(project, checkout)).collect::<Vec<_>>() })
            }
            Action::Create => {
                let (project, worktree) = self.new_worktree(gateway, call)?;
                let start = worktree.create(self.branch(&project), self.revision.as_deref()).await?;
                gateway.store.add_project(&project).await?;
                json!({ "created": describe(&project, &Checkout { is_gone: false, branch: Some(start.branch) }) })
            }
            Action::Remove => {
                let found = look_at(call, vec![self.existing(call)?]).await?;
                json!({ "removed": remove(gateway, call, found, self.force).await?.pop() })
            }
            Action::Prune => {
                let mut found = look_at(call, worktrees(call)?.collect()).await?;
                found.retain(|(_, checkout)| checkout.is_gone);
                let pruned = remove(gateway, call, found, false).await?;
                json!({ "pruned": pruned })
            }
        };
        Ok(record.into())
    }
}

impl ManageWorktrees {
    fn name(&self) -> Result<ProjectId> {
        self.id
            .as_deref()
            .ok_or_else(|| Code::InvalidArguments.because(format!("{} needs `id`.", self.action)))?
            .parse()
    }

    fn branch<'a>(&'a self, project: &'a Project) -> &'a str {
        self.branch.as_deref().unwrap_or(&project.name)
    }

    fn new_worktree<'c>(&self, gateway: &'c Gateway, call: &'c Call) -> Result<(Project, Worktree<'c>)> {
        let (parent, name, standing) = (parent(call)?, self.name()?, call.standing());
        if worktrees(call)?.count() >= MAX_WORKTREES {
            return Err(Code::TooLarge.because(format!("A project has at most {MAX_WORKTREES} worktrees. Remove one.")));
        }
        let id = format!("{}--{name}", parent.id).parse()?;
        if standing.projects.contains_key(&id) {
            return Err(Code::AlreadyExists.because(format!("{id} exists. Choose another id, or prune.")));
        }
        let worktree = Worktree::named(&gateway.workspaces, call, name.as_str())?;
        let mut project = Project::local(id, name.to_string(), worktree.folder(), standing.now);
        if let Some(target) = parent.ssh() {
            let target = Some(SshTarget { root: worktree.folder(), ..target }.to_string());
            project = Project { kind: ProjectKind::Ssh, root: None, target, ..project };
        }
        Ok((Project { parent: Some(parent.id.clone()), ..project }, worktree))
    }

    fn existing<'c>(&self, call: &'c Call) -> Result<&'c Project> {
        let (name, _) = (self.name()?, parent(call)?);
        worktrees(call)?
            .find(|project| project.id == name || project.name == name.as_str())
            .ok_or_else(|| Code::NotFound.because(format!("There is no worktree {name}. The list action shows them.")))
    }
}

fn parent(call: &Call) -> Result<&Project> {
    Ok(call.standing().main_project(call.permit()?.project().id.as_str())?)
}

fn worktrees(call: &Call) -> Result<impl Iterator<Item = &Project>> {
    let parent = Some(call.permit()?.project().granted_as());
    Ok(call.standing().projects.values().map(|it| &**it).filter(move |project| project.parent.as_ref() == parent))
}

async fn look_at<'p>(call: &Call, projects: Vec<&'p Project>) -> Result<Vec<(&'p Project, Checkout)>> {
    let folders: Vec<_> = projects.iter().map(|project| project.folder().unwrap_or_default()).collect();
    Ok(projects.into_iter().zip(checkouts(call, &folders).await?).collect())
}

async fn remove(gateway: &Gateway, call: &Call, found: Vec<(&Project, Checkout)>, force: bool) -> Result<Vec<Value>> {
    let mut removed = Vec::new();
    for (project, checkout) in found {
        Worktree::named(&gateway.workspaces, call, &project.name)?.remove(force).await?;
        gateway.store.remove_project(&project.id).await?;
        removed.push(describe(project, &checkout));
    }
    Ok(removed)
}

fn describe(project: &Project, checkout: &Checkout) -> Value {
    json!({
        "id": project.name,
        "projectId": project.id,
        "path": project.folder(),
        "branch": checkout.branch,
        "missing": checkout.is_gone,
    })
}
