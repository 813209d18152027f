//! Which checkout a Git URL stands for.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Code, Effect, Output, Project, ProjectId, Remotes, Result, Spec, Tool, ToolError};
use superagent_workspace::git::{pin_remotes, usable_url};
use url::Url;

use crate::Gateway;

/// Under the home folder.
const CLONES: &str = "superagent-projects";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct FindCheckout {
    url: String,
    /// Where a URL that is a relative path starts.
    from: PathBuf,
    project_id: Option<String>,
    folder: Option<PathBuf>,
}

impl Tool for FindCheckout {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_find_checkout",
        "Find the project or folder that has a Git URL checked out, or else where to clone it.",
    )
    .read_only(true)
    .example(r#"{"url":"https://git.example/app.git","from":"/"}"#);

    async fn run(self, _: &Gateway, call: &Call) -> Result<Output> {
        // Not quoted, since it may hold a password.
        let url = usable_url(&self.url, &self.from).ok_or_else(|| {
            Code::InvalidArguments.because("That is not a Git URL. Use an https, ssh or git one, or a path.")
        })?;
        let real = url.starts_with('/').then(|| std::fs::canonicalize(&url).ok()).flatten();
        let url = real.and_then(|real| real.into_os_string().into_string().ok()).unwrap_or(url);
        let projects = &call.standing().projects;
        let id: Option<ProjectId> = self.project_id.as_deref().map(str::parse).transpose()?;
        let folder = self.folder.map(|folder| folder.canonicalize().unwrap_or(folder));
        let is_meant = |project: &&Project| {
            project.parent.is_none()
                && id.as_ref().is_none_or(|id| *id == project.id)
                && (folder.is_none() || folder == project.root)
        };
        let mut meant = projects.values().map(|project| &**project).filter(is_meant);
        if let Some((project, remote)) = meant.find_map(|it| Some((it, remote_for(&it.remotes, &url)?))) {
            let (id, folder) = (&project.id, project.location());
            return Ok(
                json!({ "found": "project", "projectId": id, "folder": folder, "url": url, "remote": remote }).into()
            );
        }
        if let Some(id) = id.as_ref().filter(|id| projects.contains_key(id)) {
            return Err(Code::AlreadyExists.because(format!("{id} is another checkout. Choose another --project.")));
        }
        let name = bare(&url).rsplit(['/', ':']).next().unwrap_or_default();
        let id = id.unwrap_or_else(|| ProjectId::unused(name, |id| projects.contains_key(id)));
        let folder = folder.or_else(|| Some(std::env::home_dir()?.join(CLONES).join(id.as_str())));
        let folder = folder.ok_or_else(|| Code::NotFound.because("There is no home folder. Pass --dir."))?;
        if call.standing().blocklist.covers(&folder) {
            return Err(Code::BlockedPath.because("That folder is in the state folder or blocked. Pass another --dir."));
        }
        let (found, remote) = if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            let root = folder.clone();
            let remotes = tokio::task::spawn_blocking(move || pin_remotes(&root)).await.map_err(ToolError::internal)?;
            let taken = || {
                Code::AlreadyExists.because(format!("{} holds something else. Pass another --dir.", folder.display()))
            };
            ("folder", remote_for(&remotes, &url).ok_or_else(taken)?.to_owned())
        } else {
            ("nothing", "origin".to_owned())
        };
        let folder = folder.to_string_lossy();
        Ok(json!({ "found": found, "projectId": id, "folder": folder, "url": url, "remote": remote }).into())
    }
}

/// What two spellings of one repository's URL have in common.
fn address(url: &str) -> String {
    let Ok(mut parsed) = Url::parse(bare(url)) else { return bare(url).to_owned() };
    let _ = parsed.set_username("");
    parsed.into()
}

fn remote_for<'r>(remotes: &'r Remotes, url: &str) -> Option<&'r str> {
    // Two folders can differ by `.git` alone.
    let is_same = |other: &str| if url.starts_with('/') { other == url } else { address(other) == address(url) };
    remotes.iter().find(|(_, remote)| is_same(&remote.url)).map(|(name, _)| name.as_str())
}

fn bare(url: &str) -> &str {
    url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/')
}
