//! The owner's Git verbs: a snapshot of uncommitted work on the remote, and what a pull request is made of.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Capability, Code, Effect, Output, Result, Spec, Tool, ToolError};

use super::GitAction;
use super::changes::{Comparison, nul_separated, path_of};
use super::mirror::{Mirror, project_refs};
use super::repository::{self, Repository, Rights, succeeded};
use super::stage::needing_filters;
use super::sync::{pinned, reachable};
use crate::Workspaces;

/// Prints the tree of `$2` (a commit, or none) with the deletions and the files on standard input. It has an index
/// of its own, and with `$1` = look its own objects too. An alias, since Git takes both only from the environment.
const SNAPSHOT: &str = r#"alias.snapshot=!f() {
    set -e
    t=$(mktemp -d "${TMPDIR:-/tmp}/wip.XXXXXX")
    trap 'rm -rf "$t"' EXIT
    : >"$t/gone"
    [ -z "$2" ] || git diff --name-only -z --no-renames --diff-filter=D "$2" -- >"$t/gone"
    if [ "$1" = look ]; then
        mkdir -p "$t/objects/info"
        printf '%s\n' "$GIT_COMMON_DIR/objects" >"$t/objects/info/alternates"
        export GIT_OBJECT_DIRECTORY="$t/objects"
    fi
    export GIT_INDEX_FILE="$t/index"
    git read-tree "${2:---empty}"
    git update-index --force-remove -z --stdin <"$t/gone"
    git update-index --add --remove --replace -z --stdin
    git write-tree
}; f"#;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SyncWork {
    remote: Option<String>,
    /// Only compare.
    #[serde(default)]
    status: bool,
    /// Replace a snapshot that came from another checkout.
    #[serde(default)]
    force: bool,
}

impl Tool for SyncWork {
    type Context = Workspaces;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_sync",
        "Push a snapshot of the uncommitted work to a WIP branch, leaving the branch, the index and the files alone.",
    )
    .needs(Capability::Push);

    async fn run(self, workspaces: &Workspaces, call: &Call) -> Result<Output> {
        let lock = repository::lock(workspaces, call)?;
        let _turn = lock.acquire(call.patience().deadline).await?;
        let repository = &Repository::open(workspaces, call).await?;
        let branch = repository.current_branch().await?;
        let (remote, url) = destination(repository, self.remote.as_deref(), &branch)?;
        let (wip, record) = (format!("superagent-wip/{branch}"), format!("refs/superagent/wip/{remote}/{branch}"));
        let mirror = Mirror::open(repository, reachable(repository, url).await?).await?;
        let (ours, theirs) = (repository.find_commit(&record).await?, mirror.tip(&wip).await?);
        let work = Work::of(repository, if self.status { Rights::Look } else { Rights::Record }).await?;

        let mut state = match &theirs {
            None => "never_synced",
            Some(_) if theirs != ours => "foreign",
            Some(commit) if work.is_in(repository, commit).await? => "synced",
            Some(_) => "changed",
        };
        let (mut commit, pushes) = (theirs, !self.status && state != "synced");
        if pushes {
            if state == "foreign" && !self.force {
                return Err(Code::FileChanged.because(format!(
                    "{wip} on {remote} holds work that this checkout did not put there. Pass --force to replace it."
                )));
            }
            let clashes = |other: &&String| {
                **other != record && (Path::new(other).starts_with(&record) || Path::new(&record).starts_with(other))
            };
            if let Some(other) = project_refs(repository).await?.keys().find(clashes) {
                let older = other.strip_prefix(&format!("refs/superagent/wip/{remote}/")).unwrap_or(other);
                return Err(Code::AlreadyExists.because(format!(
                    "Git can't keep {wip} beside the snapshot of {older}. If that is no longer needed, delete \
                     superagent-wip/{older} on {remote} with `git push --delete`, and {other} with `git update-ref -d`."
                )));
            }
            let made = work.commit(repository, &branch).await?;
            let pushed = mirror.push(&made, &wip, Some(commit.as_deref().unwrap_or_default())).await;
            pushed.map_err(|error| with_remedy_for_clash(error, remote))?;
            repository.git(&["update-ref", "--no-deref", &record, &made]).rights(Rights::Record).bytes().await?;
            (state, commit) = ("synced", Some(made));
        }
        let names = |paths: &[PathBuf]| paths.iter().map(|it| it.to_string_lossy().into_owned()).collect::<Vec<_>>();
        Ok(json!({
            "projectId": call.permit()?.project().id,
            "branch": branch,
            "remote": remote,
            "ref": format!("refs/heads/{wip}"),
            "state": state,
            "pushed": pushes,
            "commit": commit,
            "files": names(&work.files),
            "leftOut": names(&work.left_out),
        })
        .into())
    }
}

fn with_remedy_for_clash(mut error: ToolError, remote: &str) -> ToolError {
    if ["exists; cannot create", "refname conflict", "directory file conflict"]
        .iter()
        .any(|it| error.message.contains(it))
    {
        error.message = format!(
            "{remote} has a branch whose name is a folder of the snapshot's, or the reverse. \
             Delete it with `git push --delete`, or rename your branch.\n{}",
            error.message
        );
    }
    error
}

/// Untracked ones, and every submodule that is checked out: to tell a clean one, Git would obey its configuration.
async fn inner_repositories(repository: &Repository<'_>) -> Result<Vec<PathBuf>> {
    let mut inner = repository.entries(&["--others", "--exclude-standard"], &[]).await?;
    inner.retain(|path| path.as_os_str().as_encoded_bytes().ends_with(b"/"));
    let staged = repository.git(&["ls-files", "-z", "--stage"]).bytes().await?;
    let links = staged.split_str("\0").filter(|entry| entry.starts_with(b"160000 "));
    let marks: Vec<_> = links.filter_map(|entry| Some(path_of(entry.split_once_str("\t")?.1).join(".git"))).collect();
    let found = marks.iter().zip(repository.kinds(&marks).await?).filter(|(_, kind)| kind.is_some());
    inner.extend(found.filter_map(|(mark, _)| Some(mark.parent()?.join(""))));
    Ok(inner)
}

/// The name of the remote that `branch` is pushed to, and its pinned URL.
fn destination<'r>(repository: &Repository<'r>, remote: Option<&str>, branch: &str) -> Result<(&'r str, &'r str)> {
    let push: GitAction =
        serde_json::from_value(json!({ "action": "push", "remote": remote })).map_err(ToolError::internal)?;
    let (name, remote) = pinned(repository, &push, Some(branch))?;
    Ok((name, remote.push_url.as_ref().unwrap_or(&remote.url)))
}

/// The project's files as they are now.
struct Work {
    head: Option<String>,
    tree: String,
    files: Vec<PathBuf>,
    left_out: Vec<PathBuf>,
}

impl Work {
    async fn of(repository: &Repository<'_>, rights: Rights) -> Result<Self> {
        if repository.lacks_ignore_rules {
            return Err(Code::ProtectedPath.because(
                "Commands can't read the repository's core.excludesFile, so ignored files would be pushed. \
                 Move it into `.git`.",
            ));
        }
        let head = repository.find_commit("HEAD").await?;
        let tracked = match &head {
            Some(head) => repository.changed(&Comparison::diff(&[head]), &[]).await?,
            None => repository.files(&["--cached"], &[]).await?,
        };
        // A file that was only taken out of the index is still on disk, and may be ignored by now.
        let (gone, mut present): (Vec<_>, Vec<_>) = tracked.into_iter().partition(|file| file.status == 'D');
        present.extend(repository.files(&["--others", "--exclude-standard"], &[]).await?);
        let sorted = repository.sort_out(present).await?;
        let mut files: Vec<_> = sorted.open.into_iter().map(|file| file.path).collect();
        let filtered = needing_filters(repository, &files).await?;
        files.retain(|path| !filtered.contains_key(path));

        let mode = if rights == Rights::Look { "look" } else { "keep" };
        let snapshot = repository.git(&["-c", SNAPSHOT, "snapshot", mode, head.as_deref().unwrap_or_default()]);
        let tree = succeeded("write-tree", snapshot.input(nul_separated(&files)).rights(rights).attempt().await?)?;
        files.extend(gone.into_iter().map(|file| file.path));
        files.sort();
        files.dedup();
        let mut left_out = inner_repositories(repository).await?;
        left_out.extend(sorted.hidden.into_iter().map(|(path, _)| path).chain(filtered.into_keys()));
        left_out.sort();
        left_out.dedup();
        Ok(Self { head, tree: String::from_utf8_lossy(&tree).trim().to_owned(), files, left_out })
    }

    async fn is_in(&self, repository: &Repository<'_>, commit: &str) -> Result<bool> {
        let ids = repository.git(&["rev-parse", &format!("{commit}^{{tree}}"), &format!("{commit}^@")]).text().await?;
        Ok(ids.lines().eq([&*self.tree].into_iter().chain(self.head.as_deref())))
    }

    async fn commit(&self, repository: &Repository<'_>, branch: &str) -> Result<String> {
        // Like a stash, a snapshot is worth having before the owner has told Git their name.
        let unnamed = [("user.name", "Superagent"), ("user.email", "superagent@localhost")]
            .into_iter()
            .filter(|(key, _)| repository.settings.get(key).is_none())
            .flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={value}")]);
        let parent = self.head.iter().flat_map(|head| ["-p", head]);
        let commit = repository.git(&[]).with(unnamed).with(["commit-tree", &self.tree]).with(parent);
        let made = commit.input(format!("WIP on {branch}\n")).rights(Rights::Record).attempt().await?;
        Ok(String::from_utf8_lossy(&succeeded("commit-tree", made)?).trim().to_owned())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DescribeBranch {
    remote: Option<String>,
}

impl Tool for DescribeBranch {
    type Context = Workspaces;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_describe_branch",
        "Get the current branch, its last commit's message, and the pinned URL that it is pushed to.",
    )
    .needs(Capability::Read)
    .read_only(true);

    async fn run(self, workspaces: &Workspaces, call: &Call) -> Result<Output> {
        let repository = &Repository::open(workspaces, call).await?;
        let branch = repository.current_branch().await?;
        let (remote, url) = destination(repository, self.remote.as_deref(), &branch)?;
        let tip = repository.commit("HEAD").await?;
        let message = repository.git(&["log", "-1", "--format=%s%n%b", &tip, "--"]).text().await?;
        let (subject, body) = message.split_once('\n').unwrap_or((&message, ""));
        Ok(json!({ "branch": branch, "remote": remote, "url": url, "subject": subject, "body": body.trim() }).into())
    }
}
