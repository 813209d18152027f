//! The URLs that a project's fetches and pushes go to, fixed when the owner registers it.

use std::path::{Path, PathBuf};

use futures::FutureExt;
use superagent_core::gate::Patience;
use superagent_core::{Remote, Remotes, Result, SshTarget};

use super::disk::{Disk, Local, Ssh};
use super::layout::Layout;
use super::names::branch_name;
use super::settings::Settings;

const MAX_REMOTES: usize = 20;
const URL_BYTES: usize = 2000;
/// The shortest tokens that hosts give out have 20 characters.
const NAME_BYTES: usize = 19;
/// How tokens start, and the words that stand in for a name beside one.
const TOKEN_PREFIXES: &str = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- gldt- glptt- gloas- glcbt- hf_ atbb atatt \
    atctt bbdc- x-access-token x-token-auth x-oauth-basic oauth2 gitlab-ci-token";

/// The remotes that the repository at `root` has now, but for those that can't safely be used.
pub fn pin_remotes(root: &Path) -> Remotes {
    remotes_on(&Local, root).now_or_never().and_then(Result::ok).unwrap_or_default()
}

/// The same for a project on an SSH host. It has none if the host can't be reached.
pub async fn pin_remotes_over_ssh(target: &SshTarget, patience: &Patience) -> Remotes {
    remotes_over_ssh(target, patience).await.unwrap_or_default()
}

/// Fails if the host can't be reached.
pub async fn remotes_over_ssh(target: &SshTarget, patience: &Patience) -> Result<Remotes> {
    remotes_on(&Ssh::to(target, patience), &target.root).await
}

async fn remotes_on(disk: &dyn Disk, root: &Path) -> Result<Remotes> {
    let Some(layout) = Layout::of(disk, root).await? else { return Ok(Remotes::new()) };
    let mut remotes = named_in(&disk.settings_in(&layout.common.join("config")).await?, root);
    let mut paths = Vec::new();
    for Remote { url, push_url } in remotes.values_mut() {
        paths.extend([Some(url), push_url.as_mut()].into_iter().flatten().filter(|url| url.starts_with('/')));
    }
    let given: Vec<_> = paths.iter().map(|path| PathBuf::from(&**path)).collect();
    let found = disk.follow(&given, 0).await?;
    for (path, found) in paths.into_iter().zip(found) {
        if let Some(real) = found.as_ref().and_then(|found| found.real.to_str()) {
            real.clone_into(path);
        }
    }
    Ok(remotes)
}

fn named_in(settings: &Settings, root: &Path) -> Remotes {
    let names = settings.entries().filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"));
    let pinned = names.filter(|name| branch_name(name).is_ok()).filter_map(|name| {
        let first = |key: &str| settings.entries().find(|(it, _)| *it == format!("remote.{name}.{key}"));
        let push_url = match first("pushurl") {
            Some((_, url)) => Some(usable_url(url, root)?),
            None => None,
        };
        Some((name.to_owned(), Remote { url: usable_url(first("url")?.1, root)?, push_url }))
    });
    pinned.take(MAX_REMOTES).collect()
}

/// `url` without a password or token, if it is of a kind that names no program. A path comes back absolute.
pub fn usable_url(url: &str, root: &Path) -> Option<String> {
    if url.is_empty() || url.len() > URL_BYTES || url.starts_with('-') || url.contains(char::is_control) {
        return None;
    }
    let Some((before, rest)) = url.split_once(':').filter(|(before, _)| !before.contains('/')) else {
        return Some(root.join(url).to_str()?.to_owned());
    };
    let Some(address) = rest.strip_prefix("//") else {
        let names_a_helper = rest.starts_with(':');
        let has_password = rest.split('/').next().is_some_and(|start| start.contains('@'));
        return (!names_a_helper && !has_password && !before.contains("@-")).then(|| url.to_owned());
    };
    let (authority, path) = address.split_at(address.find('/')?);
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = user.split_once(':').map_or((user, None), |(user, password)| (user, Some(password)));
    // Over HTTP a token is often written as the user's name, alone or with one of these for a password.
    let names_an_account = is_account_name(user) && !matches!(password, Some("" | "x-oauth-basic"));
    match &*before.to_ascii_lowercase() {
        _ if host.starts_with('-') || user.starts_with('-') || path.contains(['?', '#']) => None,
        "file" if authority.is_empty() => usable_url(path, root),
        "ssh" if !user.is_empty() => Some(format!("ssh://{user}@{host}{path}")),
        scheme @ ("https" | "http") if names_an_account => {
            Some(format!("{scheme}://{}@{host}{path}", user.replace('@', "%40")))
        }
        scheme @ ("https" | "http" | "ssh" | "git") => Some(format!("{scheme}://{host}{path}")),
        _ => None,
    }
}

/// A short name, or a mail address that starts with one.
fn is_account_name(user: &str) -> bool {
    let user = user.to_ascii_lowercase().replace("%40", "@");
    let name = user.split('@').next().unwrap_or_default();
    (1..=NAME_BYTES).contains(&name.len())
        && user.chars().all(|it| it.is_ascii_alphanumeric() || "._-+@".contains(it))
        && !TOKEN_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_kept_without_credentials_or_not_at_all() {
        for (url, kept) in [
            ("https://me:p@ss@git.example/a.git", Some("https://me@git.example/a.git")),
            ("HTTPS://Bob@git.example:8443/a", Some("https://Bob@git.example:8443/a")),
            ("https://bob%40mail.example.com@git.example/a", Some("https://bob%40mail.example.com@git.example/a")),
            ("https://0123456789abcdefghij@git.example/a", Some("https://git.example/a")),
            ("https://GHP_short@git.example/a", Some("https://git.example/a")),
            ("https://short:x-oauth-basic@git.example/a", Some("https://git.example/a")),
            ("https://oauth2:secret@git.example/a", Some("https://git.example/a")),
            ("https://me%3Apass@git.example/a", Some("https://git.example/a")),
            ("https://git.example/a?token=1", None),
            ("ssh://git:pass@git.example/a", Some("ssh://git@git.example/a")),
            ("git@git.example:team/a.git", Some("git@git.example:team/a.git")),
            ("me:pass@git.example:a.git", None),
            ("file:///absent/a.git", Some("/absent/a.git")),
            ("a.git", Some("/absent/app/a.git")),
            ("ext::sh -c true", None),
            ("fd::3", None),
            ("helper://git.example/a", None),
            ("ssh://-oOption/a", None),
            ("--upload-pack=true", None),
        ] {
            assert_eq!(usable_url(url, Path::new("/absent/app")).as_deref(), kept, "{url}");
        }
    }
}
