//! From `projectId`, `workspace` and `cwd` to a project and a folder in it.
//!
//! Paths are compared as text here only to pick the project. The host confines them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Code, Project, Result, Route, Standing, text};

pub(crate) fn resolve<'s>(standing: &'s Standing, route: &Route) -> Result<(&'s Arc<Project>, PathBuf)> {
    let cwd = route.cwd.as_deref().unwrap_or_default();
    let workspace = route.workspace.as_deref().unwrap_or_default();
    let folder = Path::new(workspace).join(cwd);

    if let Some(id) = &route.project_id {
        return Ok((standing.project(id)?, folder));
    }
    if folder.is_absolute() {
        return Ok((containing(standing, &folder)?, folder));
    }
    if !workspace.is_empty() && !workspace.contains(['/', '.']) {
        return Ok((standing.project(workspace)?, cwd.into()));
    }
    let project = standing.default_project().ok_or_else(|| {
        if standing.is_owner() {
            Code::UnknownProject
                .because("No project was named. Pass `projectId`, or register this folder: `superagent mcp project add ID .`")
        } else {
            Code::GrantMissing.because(format!(
                "This connection has no default project. Pass `projectId`, or the owner can run: superagent mcp grant {} PROJECT --capabilities read",
                standing.connection
            ))
        }
    })?;
    Ok((project, folder))
}

fn containing<'s>(standing: &'s Standing, folder: &Path) -> Result<&'s Arc<Project>> {
    let mut around: Vec<_> = standing.visible_projects().filter(|project| project.contains(folder)).collect();
    // The same path may exist on several hosts, so only the default project's is understood without its id.
    let is_remote_home = |project: &&Arc<Project>| project.ssh().is_some_and(|target| folder.starts_with(target.root));
    if let Some(remote) = standing.default_project().filter(is_remote_home) {
        return Ok(remote);
    }
    // A worktree lies inside its parent, and is the one that is meant.
    let parents: Vec<_> = around.iter().filter_map(|project| project.parent.clone()).collect();
    around.retain(|project| !parents.contains(&project.id));
    let shown = || text::quote(&folder.to_string_lossy());
    match around[..] {
        [] => Err(Code::OutsideProject
            .because(format!("{} is in none of your projects. superagent_list_projects shows them.", shown()))),
        [only] => Ok(only),
        _ => around.iter().copied().find(|project| project.root.as_deref() == Some(folder)).ok_or_else(|| {
            let ids: Vec<_> = around.iter().map(|project| project.id.as_str()).collect();
            Code::InvalidArguments.because(format!(
                "{} is in the projects {}. Pass `projectId`.",
                shown(),
                ids.join(" and ")
            ))
        }),
    }
}
