//! Which folders may be a project's root.

use std::path::{Path, PathBuf};

use superagent_core::boundary::Blocklist;
use superagent_core::{Code, ProjectId, Result, Standing, text};

/// `/`, the home folder, or a folder above it.
pub(crate) fn is_too_wide(folder: &Path) -> bool {
    folder.parent().is_none()
        || std::env::home_dir().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home.starts_with(folder))
}

/// These hold a user's sockets and keys, which reading is enough to use.
pub(crate) fn holds_sockets(folder: &Path) -> bool {
    ["/run", "/tmp", "/var", "/proc", "/dev"].iter().any(|wide| folder == Path::new(wide))
}

pub(crate) fn is_inside_git(folder: &Path) -> bool {
    folder.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

/// `path` with a leading `~` spelled out, for where no shell has done it.
pub fn expand_home(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

/// The canonical path of a folder that exists and is not blocked. It may start with `~`.
pub(crate) fn resolve_folder(given: &Path, blocklist: &Blocklist) -> Result<PathBuf> {
    let shown = text::quote(&given.to_string_lossy());
    let path = expand_home(given);
    if !path.is_absolute() {
        return Err(Code::InvalidArguments.because(format!("{shown} is not an absolute path.")));
    }
    let folder = path
        .canonicalize()
        .map_err(|error| Code::NotFound.because(format!("The folder {shown} can't be found: {error}.")))?;
    if blocklist.covers(&folder) {
        Err(Code::BlockedPath.because(format!("{shown} is in the state folder or on the owner's blocklist.")))
    } else if !folder.is_dir() || folder.to_str().is_none() {
        Err(Code::InvalidArguments.because(format!("{shown} is not a folder with a UTF-8 name.")))
    } else if is_inside_git(&folder) {
        Err(Code::ProtectedPath.because(format!("{shown} is Git's own. Use the folder that holds `.git`.")))
    } else {
        Ok(folder)
    }
}

/// `given` as the root of a new project, or of `moving`.
pub(super) fn check(given: &str, standing: &Standing, moving: Option<&ProjectId>) -> Result<PathBuf> {
    let root = resolve_folder(Path::new(given), &standing.blocklist)?;
    if is_too_wide(&root) && !standing.is_owner() {
        return Err(Code::ProtectedPath
            .because("Only the owner can register a home folder, or one above it. Name the project's own folder."));
    }
    match standing.projects.values().find(|project| project.root.as_ref() == Some(&root) && Some(&project.id) != moving)
    {
        Some(other) => Err(Code::AlreadyExists.because(format!("That folder is already the project {}.", other.id))),
        None => Ok(root),
    }
}
