//! `pr create`.

use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use superagent_server::{Code, StateDir};
use tokio::process::Command;

use super::Route;
use crate::args::CreatePr;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Report, plain};

const GH_TIME: Duration = Duration::from_mins(2);

pub async fn create(client: &Client, options: CreatePr) -> Result<Report> {
    let route = Route::of(client, options.place).await?;
    let head = client.record("owner_describe_branch", route.with(json!({ "remote": options.remote }))).await?;
    let [branch, remote, url, subject, message] =
        ["branch", "remote", "url", "subject", "body"].map(|key| plain(&head[key]));
    let pushed_to = hosted(&url);
    let repo = options.repo.or_else(|| pushed_to.map(|parts| parts.join("/"))).ok_or_else(|| {
        Failure::usage(format!("The remote {url} names no repository on GitHub. Pass --repo OWNER/NAME."))
    })?;
    let is_fork = |owner: &str| repo.rsplit('/').nth(1).is_some_and(|base| !base.eq_ignore_ascii_case(owner));
    let fork = pushed_to.filter(|[_, owner, _]| is_fork(owner));
    let head = fork.map_or_else(|| branch.clone(), |[_, owner, _]| format!("{owner}:{branch}"));
    let receiver = fork.map_or_else(
        || repo.clone(),
        |[_, owner, name]| {
            let host = repo.rsplit('/').nth(2).map(|host| format!("{host}/")).unwrap_or_default();
            format!("{host}{owner}/{name}")
        },
    );
    if (fork.is_none() && options.base.as_ref() == Some(&branch)) || default_branch(&receiver).await? == branch {
        return Err(Failure::usage(format!(
            "{branch} is the base or the default branch, so nothing was pushed. Start a branch with `git switch -c`."
        )));
    }
    let push = route.with(json!({ "action": "push", "remote": remote, "branch": branch }));
    client.call("superagent_git_action", push).await.map_err(|failure| Failure::new(failure.code, failure.message))?;

    let body = options.body.or(options.title.is_none().then_some(message)).unwrap_or_default();
    let title = options.title.unwrap_or(subject);
    let values = [("repo", &repo), ("head", &head), ("title", &title), ("body", &body)];
    let values = values.into_iter().chain(options.base.iter().map(|base| ("base", base)));
    let mut arguments = vec!["pr".to_owned(), "create".to_owned()];
    arguments.extend(values.map(|(name, value)| format!("--{name}={value}")));
    arguments.extend(options.draft.then(|| "--draft".to_owned()));
    let printed = gh(&arguments).await.map_err(|failure| {
        let message = format!("{}\nThe branch {branch} was pushed to {remote}.", failure.message);
        Failure::new(failure.code, message).with("pushed", json!(true))
    })?;
    let url = printed.lines().last().unwrap_or_default();
    Ok(Report::new(json!({ "url": url, "repo": repo, "branch": branch }), url))
}

async fn default_branch(repo: &str) -> Result<String> {
    gh(&["repo", "view", "--json=defaultBranchRef", "--jq=.defaultBranchRef.name", "--", repo].map(str::to_owned)).await
}

/// gh runs Git, which obeys the repository that it stands in. So it gets an empty one, out of every client's reach.
async fn gh(arguments: &[String]) -> Result<String> {
    let folder = tempfile::tempdir_in(StateDir::from_environment()?.folder("gh")?)?;
    let run = async |program: &str, arguments: &[String]| {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&folder).env("GIT_DIR", folder.path().join(".git"));
        command.env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE").env_remove("GIT_COMMON_DIR");
        let ended = command.env("GH_PROMPT_DISABLED", "1").stdin(Stdio::null()).kill_on_drop(true).output();
        let ended = tokio::time::timeout(GH_TIME, ended).await.map_err(|_| {
            Failure::new(Code::Timeout, "gh did not finish. Look for the pull request before you try again.")
        })?;
        ended.map_err(|error| {
            Failure::new(Code::ProviderUnavailable, format!("{program} can't be started: {error}. Install it."))
        })
    };
    run("git", &["init", "--quiet", "--template="].map(str::to_owned)).await?;
    let ended = run("gh", arguments).await?;
    let said = String::from_utf8_lossy(&ended.stderr);
    match ended.status.code() {
        Some(0) => Ok(String::from_utf8_lossy(&ended.stdout).trim().to_owned()),
        Some(4) => Err(Failure::new("unauthorized", "gh is not signed in. Run `gh auth login`, then this again.")),
        _ => Err(Failure::new(Code::CommandFailed, format!("gh failed:\n{}", said.trim()))),
    }
}

/// The host, owner and name in a remote's URL.
fn hosted(url: &str) -> Option<[&str; 3]> {
    let (authority, path) = match url.split_once("://") {
        Some((_, address)) => address.split_once('/')?,
        None => url.split_once(':').filter(|(authority, _)| !authority.contains('/'))?,
    };
    let host = authority.rsplit('@').next()?.split(':').next()?;
    let (owner, name) = path.trim_matches('/').split_once('/').filter(|(_, name)| !name.contains('/'))?;
    let host = if host.eq_ignore_ascii_case("ssh.github.com") { "github.com" } else { host };
    Some([host, owner, name.strip_suffix(".git").unwrap_or(name)])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_remote_names_its_repository() {
        for url in ["https://me@github.com/a/b.git/", "git@github.com:a/b.git", "ssh://git@ssh.github.com:443/a/b"] {
            assert_eq!(super::hosted(url), Some(["github.com", "a", "b"]), "{url}");
        }
        for url in ["/srv/a/b.git", "https://git.example/a/b/c", "host:b.git"] {
            assert_eq!(super::hosted(url), None, "{url}");
        }
    }
}
