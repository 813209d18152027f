//! Which folders on other hosts may be a project's root.

use std::path::{Component, Path, PathBuf};

use superagent_core::{Call, Code, Project, ProjectId, Remotes, Result, SshTarget, Standing, ToolError, text};
use superagent_host::ssh::connect::{self, Found, Stage, UnknownKey};
use superagent_workspace::git::pin_remotes_over_ssh;

use super::roots::{expand_home, is_inside_git};

/// A target as someone gave it, checked as far as it can be without connecting.
pub(super) struct Proposal<'a> {
    pub target: SshTarget,
    unknown: UnknownKey,
    standing: &'a Standing,
    moving: Option<&'a ProjectId>,
}

/// A target as its host knows it, or as typed, with a warning.
pub(super) struct Settled {
    pub target: SshTarget,
    pub remotes: Remotes,
    pub warning: Option<String>,
}

/// What the owner said about a host that known_hosts doesn't list.
pub(super) fn unknown_key(accept: bool, fingerprint: Option<&str>) -> Result<UnknownKey> {
    match fingerprint.map(str::parse) {
        Some(Ok(fingerprint)) => Ok(UnknownKey::AcceptOnly(fingerprint)),
        Some(Err(_)) => Err(Code::InvalidArguments.because("`hostKey` is a fingerprint that starts with `SHA256:`.")),
        None => Ok(if accept { UnknownKey::Accept } else { UnknownKey::Refuse }),
    }
}

/// An `ssh://` URL, or `host:path` as `scp` takes it.
pub(crate) fn parse_target(given: &str) -> Result<SshTarget> {
    let short = given.split_once(':').filter(|(host, path)| !host.contains('/') && !path.starts_with("//"));
    let Some((host, path)) = short else { return given.parse() };
    let root = Path::new("/~").join(path.strip_prefix("~/").unwrap_or(if path == "~" { "" } else { path }));
    Ok(SshTarget { root, ..format!("ssh://{host}/").parse()? })
}

impl<'a> Proposal<'a> {
    pub fn new(
        given: &str,
        unknown: UnknownKey,
        standing: &'a Standing,
        moving: Option<&'a ProjectId>,
    ) -> Result<Self> {
        let mut target = parse_target(given)?;
        if !standing.is_owner() && (target.key.is_some() || !target.allow.is_empty() || unknown != UnknownKey::Refuse) {
            return Err(Code::OwnerOnly.because(
                "Only the owner can name a key file, allow more folders or accept a host key. Leave those out.",
            ));
        }
        target.key = target.key.as_deref().map(expand_home);
        if target.key.as_ref().is_some_and(|key| !key.is_absolute()) {
            return Err(Code::InvalidArguments.because("`key` must be an absolute path, or start with `~/`."));
        }
        for folder in [&mut target.root].into_iter().chain(&mut target.allow) {
            *folder = folder.components().collect();
        }
        let proposal = Self { target, unknown, standing, moving };
        proposal.judge(&proposal.target, None)?;
        Ok(proposal)
    }

    /// Connects, so it must not run before a client's call is approved.
    pub async fn settle(&self, call: &Call) -> Result<Settled> {
        let mut target = self.target.clone();
        let connection = match connect::connect(&target, self.unknown).await {
            Ok(connection) => connection,
            Err(failure) if matches!(failure.stage, Stage::Dns | Stage::Tcp) && folders(&target).all(is_plain) => {
                let warning = format!(
                    "{} The target is registered as typed. Once the host is up, the owner runs `superagent mcp project connect ID`.",
                    failure.what
                );
                return Ok(Settled { target, remotes: Remotes::new(), warning: Some(warning) });
            }
            Err(failure) => return Err(failure.into()),
        };
        let asked: Vec<_> = [Path::new("~")].into_iter().chain(folders(&self.target).map(from_home)).collect();
        let mut found = connection.survey(&asked).await?.into_iter();
        let home = found.next().flatten().map(|home| home.path);
        for (folder, found) in [&mut target.root].into_iter().chain(&mut target.allow).zip(found) {
            let found = found.filter(|found| found.is_folder);
            *folder = found.ok_or_else(|| missing(folder, "folder", &self.target))?.path;
        }
        self.judge(&target, home.as_deref())?;
        let remotes = pin_remotes_over_ssh(&target, call.patience()).await;
        Ok(Settled { target, remotes, warning: None })
    }

    fn judge(&self, target: &SshTarget, home: Option<&Path>) -> Result<()> {
        for folder in folders(target) {
            check_path(folder, self.standing)?;
        }
        if !self.standing.is_owner() && is_too_wide(&target.root, home) {
            return Err(Code::ProtectedPath.because(
                "Only the owner can register a home folder, or one above it. Name the project's own folder.",
            ));
        }
        let way = |target: &SshTarget| connect::way_to(target).unwrap_or_else(|_| target.machine());
        let is_twin = |other: SshTarget| other.root == target.root && way(&other) == way(target);
        let mut others = self.standing.projects.values().filter(|project| Some(&project.id) != self.moving);
        match others.find(|project| project.ssh().is_some_and(is_twin)) {
            Some(twin) => Err(Code::AlreadyExists.because(format!("That folder is already the project {}.", twin.id))),
            None => Ok(()),
        }
    }
}

/// The real path of something on the host that a project's commands are to read.
pub(crate) async fn readable_on(target: &SshTarget, given: &Path, standing: &Standing) -> Result<PathBuf> {
    check_path(given, standing)?;
    let connection = connect::connect(target, UnknownKey::Refuse).await?;
    let mut found = connection.survey(&[Path::new("~"), given]).await?.into_iter();
    let home = found.next().flatten().map(|home| home.path);
    let Found { path, .. } = found.next().flatten().ok_or_else(|| missing(given, "file or folder", target))?;
    check_path(&path, standing)?;
    if is_too_wide(&path, home.as_deref()) || super::holds_sockets(&path) {
        return Err(Code::InvalidArguments
            .because(format!("{} would undo the sandbox. Name the folder in it that is needed.", shown(given))));
    }
    Ok(path)
}

/// The project as this caller may see it: where the owner keeps a key is the owner's business.
pub(crate) fn as_seen(project: &Project, standing: &Standing) -> Project {
    let keyless = project.ssh().filter(|_| !standing.is_owner()).map(|target| SshTarget { key: None, ..target });
    Project { target: keyless.map(|target| target.to_string()).or_else(|| project.target.clone()), ..project.clone() }
}

fn check_path(path: &Path, standing: &Standing) -> Result<()> {
    let shown = shown(path);
    if !(path.is_absolute() || path.starts_with("~")) || path.as_os_str().as_encoded_bytes().contains(&0) {
        Err(Code::InvalidArguments.because(format!("{shown} is not an absolute path on the host.")))
    } else if standing.blocklist.covers(path) {
        Err(Code::BlockedPath.because(format!("{shown} is in the state folder or on the owner's blocklist.")))
    } else if is_inside_git(path) {
        Err(Code::ProtectedPath.because(format!("{shown} is Git's own. Use the folder that holds `.git`.")))
    } else {
        Ok(())
    }
}

fn folders(target: &SshTarget) -> impl Iterator<Item = &Path> {
    [&target.root].into_iter().chain(&target.allow).map(PathBuf::as_path)
}

/// A URL spells the home folder `/~`.
fn from_home(path: &Path) -> &Path {
    path.strip_prefix("/").ok().filter(|rest| rest.starts_with("~")).unwrap_or(path)
}

/// Whether it means something without the host to explain it.
fn is_plain(path: &Path) -> bool {
    from_home(path).is_absolute() && path.components().all(|part| part != Component::ParentDir)
}

/// The usual homes count as well, since a host that is down can't say where its own is.
fn is_too_wide(folder: &Path, home: Option<&Path>) -> bool {
    let is_among = |path: &Path, names: &[&str]| names.iter().any(|name| path == Path::new(name));
    is_among(from_home(folder), &["/", "~", "/root", "/home", "/Users"])
        || folder.parent().is_some_and(|parent| is_among(parent, &["/home", "/Users"]))
        || home.is_some_and(|home| home.starts_with(folder))
}

fn missing(path: &Path, what: &str, target: &SshTarget) -> ToolError {
    Code::NotFound.because(format!(
        "{} has no {what} {} that this user can reach. Check the path.",
        target.machine(),
        shown(path)
    ))
}

fn shown(path: &Path) -> String {
    text::quote(&from_home(path).to_string_lossy())
}
