//! What one program may touch. Every back end enforces this one description.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use superagent_core::boundary::{Blocklist, fold};

/// Where programs and their libraries live. Not `/run`, `/var` or `/tmp`, which hold sockets and data.
pub(crate) const SYSTEM: &[&str] = &[
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/usr",
    "/etc",
    "/opt",
    "/nix/store",
    "/snap",
    "/run/current-system",
    "/home/linuxbrew/.linuxbrew",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/System",
    "/Library",
    "/private/etc",
    "/Applications/Xcode.app",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Policy {
    pub root: PathBuf,
    /// Where the program starts.
    pub folder: PathBuf,
    pub writes: bool,
    /// Exceptions inside the root, relative to it, parents first.
    pub covers: Vec<(PathBuf, Cover)>,
    pub readable: Vec<PathBuf>,
    /// Exceptions inside `readable`.
    pub hidden: Vec<PathBuf>,
    pub writable: Vec<Share>,
    pub home: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Cover {
    /// A folder above something covered. It can't be renamed, or the next command would miss what is in it.
    Pinned,
    ReadOnly,
    Hidden,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Share {
    pub source: PathBuf,
    /// Where the program finds it. Only namespaces can make this differ.
    pub target: PathBuf,
}

impl Share {
    pub fn in_place(path: PathBuf) -> Self {
        Self { source: path.clone(), target: path }
    }
}

pub(super) fn system_folders() -> impl Iterator<Item = PathBuf> {
    SYSTEM.iter().map(PathBuf::from).filter(|path| path.exists())
}

/// What in `/etc` is not for everyone. It matters when the owner is root, or in a privileged group.
pub(super) fn private_settings() -> Vec<PathBuf> {
    use std::os::unix::fs::PermissionsExt;
    let (mut private, mut pending) = (Vec::new(), vec![PathBuf::from("/etc")]);
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(metadata) if metadata.permissions().mode() & 0o004 == 0 => private.push(entry.path()),
                Ok(metadata) if metadata.is_dir() => pending.push(entry.path()),
                _ => {}
            }
        }
    }
    private
}

/// The blocked paths that exist, in their real letter case. `inside_state` is any path in the state folder.
pub(super) fn blocked_paths(blocklist: &Blocklist, inside_state: &Path) -> Vec<PathBuf> {
    let spellings = |blocked: &Path| {
        if let Some(known) = inside_state.ancestors().find(|above| Path::new(&fold(above)) == blocked) {
            return vec![known.to_owned()];
        }
        blocked.iter().skip(1).fold(vec![PathBuf::from("/")], |folders, name| {
            let entries = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
            entries.filter(|entry| *fold(entry.file_name().as_ref()) == *name).map(|entry| entry.path()).collect()
        })
    };
    blocklist.folded_paths().flat_map(spellings).filter_map(|path| path.canonicalize().ok()).collect()
}

/// The repository that `root` is a linked worktree of. A command can write a `.git` file that points
/// anywhere, so the repository has to point back.
pub(super) fn main_repository(root: &Path) -> Option<PathBuf> {
    let follow = |file: &Path, prefix: &str| {
        file.symlink_metadata().ok().filter(|it| it.is_file() && it.len() < 4096)?;
        file.parent()?.join(std::fs::read_to_string(file).ok()?.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let own = follow(&root.join(".git"), "gitdir:").filter(|own| !own.starts_with(root))?;
    let worktrees = own.parent().filter(|it| it.ends_with("worktrees"))?;
    (follow(&own.join("gitdir"), "")? == root.join(".git")).then(|| worktrees.parent().map(Path::to_owned))?
}

/// A read-only mount doesn't keep a program from connecting to a socket in it.
pub(super) fn listening_sockets() -> Vec<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    table.lines().filter_map(|row| Some(PathBuf::from(&row[row.find(" /")? + 1..]))).collect()
}
