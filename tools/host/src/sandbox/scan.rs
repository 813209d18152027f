//! Finding what in a project must be covered. A folder that hasn't changed is not read again.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use rustix::fs::OFlags;
use superagent_core::boundary::{HEAD_BYTES, fold, holds_private_key, is_run_unasked, is_secret_name};
use superagent_core::{Code, Project, Result};

use super::policy::Cover;
use crate::Launch;

/// Installed packages are not the owner's secrets, and have to be removable whatever they hold.
pub(crate) const DEPENDENCIES: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];
/// Build output is judged by name alone: it is large, and changes with each build.
pub(crate) const BUILD_OUTPUT: &str = "target";
const MAX_FOLDERS: usize = 200_000;
const MAX_COVERS: usize = 10_000;
const PEM_BYTES: u64 = 1 << 20;
/// A change this recent may be followed by another with the same timestamp.
const TIMESTAMP_GRAIN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Secret,
    Socket,
    Git,
    RunUnasked,
}

impl Found {
    /// `path` is relative to the root, if it is under it.
    pub fn cover(self, path: &Path, project: &Project, launch: &Launch) -> Option<Cover> {
        let is_allowed = || project.allowances.allowed_secrets.iter().any(|allowed| Path::new(allowed) == path);
        match self {
            Self::Git if !(launch.writes_git && path == Path::new(".git")) => Some(Cover::ReadOnly),
            Self::RunUnasked if !launch.sees_all => Some(Cover::ReadOnly),
            Self::Secret if !launch.sees_all && !is_allowed() => Some(Cover::Hidden),
            Self::Socket => Some(Cover::Hidden),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Scan(HashMap<PathBuf, HashMap<PathBuf, Folder>>);

type Stamp = (u64, i64, i64);

/// `None` if it is too fresh to trust.
fn stamp(metadata: &Metadata) -> Option<Stamp> {
    let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().unsigned_abs());
    changed
        .elapsed()
        .is_ok_and(|age| age > TIMESTAMP_GRAIN)
        .then(|| (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

struct Folder {
    stamp: Option<Stamp>,
    /// The files that were judged by their content, which can change while the folder doesn't.
    read: Vec<(OsString, Option<Stamp>)>,
    folders: Vec<OsString>,
    found: Vec<(OsString, Found)>,
    /// It can't be looked into. A command may have shut it, meaning to open it again next time.
    is_shut: bool,
}

impl Scan {
    /// Paths relative to `root`. With a link comes what it leads to, if that is under `root`.
    pub fn refresh(&mut self, root: &Path, by_content: bool) -> Result<Vec<(PathBuf, Found)>> {
        let known = self.0.entry(root.to_owned()).or_default();
        let (mut earlier, mut pending, mut found) = (std::mem::take(known), vec![root.to_owned()], Vec::new());
        while let Some(path) = pending.pop() {
            let metadata = match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => metadata,
                // Too deep to name, or shut just now: either could be hiding something.
                Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    return Err(crate::io_error(&path, &error));
                }
                _ => continue,
            };
            let folder =
                earlier.remove(&path).filter(|folder| folder.is_current(&path, &metadata)).unwrap_or_else(|| {
                    let is_output =
                        path.strip_prefix(root).is_ok_and(|inner| inner.iter().any(|name| name == BUILD_OUTPUT));
                    Folder::read(&path, stamp(&metadata), by_content && !is_output)
                });
            match path.strip_prefix(root) {
                Ok(inner) if folder.is_shut && path != root => found.push((inner.to_owned(), Found::Secret)),
                _ if folder.is_shut => {
                    return Err(Code::SandboxUnavailable
                        .because("The project's root can't be read. The owner can mend it with chmod."));
                }
                _ => {}
            }
            pending.extend(folder.folders.iter().map(|name| path.join(name)));
            let with_target =
                |path: PathBuf| path.is_symlink().then(|| path.canonicalize().ok()).flatten().into_iter().chain([path]);
            let resolved =
                folder.found.iter().flat_map(|(name, what)| with_target(path.join(name)).map(|path| (path, *what)));
            found.extend(resolved.filter_map(|(path, what)| Some((path.strip_prefix(root).ok()?.to_owned(), what))));
            known.insert(path, folder);
            if known.len() > MAX_FOLDERS || found.len() > MAX_COVERS {
                return Err(Code::TooLarge.because(format!(
                    "The project has over {MAX_FOLDERS} folders or {MAX_COVERS} protected files, too many to sandbox. Register a part of it."
                )));
            }
        }
        Ok(found)
    }
}

impl Folder {
    fn is_current(&self, path: &Path, metadata: &Metadata) -> bool {
        let same = |then: Option<Stamp>, now: &Metadata| then.is_some() && then == stamp(now);
        same(self.stamp, metadata)
            && self
                .read
                .iter()
                .all(|(name, then)| path.join(name).symlink_metadata().is_ok_and(|now| same(*then, &now)))
    }

    fn read(path: &Path, own_stamp: Option<Stamp>, by_content: bool) -> Self {
        let mut folder =
            Self { stamp: own_stamp, read: Vec::new(), folders: Vec::new(), found: Vec::new(), is_shut: false };
        let Some(entries) = path.read_dir().ok().filter(|_| path.join(".").symlink_metadata().is_ok()) else {
            folder.is_shut = true;
            return folder;
        };
        for (entry, kind) in entries.flatten().filter_map(|entry| entry.file_type().ok().map(|kind| (entry, kind))) {
            let (name, folded) = (entry.file_name(), fold(entry.file_name().as_ref()));
            let mut head = |length| {
                folder.read.push((name.clone(), entry.metadata().ok().as_ref().and_then(stamp)));
                first_bytes(&entry.path(), length)
            };
            let found = match folded.as_str() {
                ".git" => Some(Found::Git),
                name if is_run_unasked(name) => Some(Found::RunUnasked),
                _ if kind.is_socket() || kind.is_fifo() => Some(Found::Socket),
                _ if kind.is_dir() => None,
                // Most are certificates, which programs need.
                name if name.ends_with(".pem") && kind.is_file() => {
                    head(PEM_BYTES).is_none_or(|text| text.contains_str("PRIVATE KEY")).then_some(Found::Secret)
                }
                name if is_secret_name(name) => (!entry.path().is_dir()).then_some(Found::Secret),
                _ => (by_content
                    && kind.is_file()
                    && head(HEAD_BYTES as u64).is_none_or(|head| holds_private_key(&head)))
                .then_some(Found::Secret),
            };
            if kind.is_dir() && found != Some(Found::Git) && !DEPENDENCIES.contains(&folded.as_str()) {
                folder.folders.push(name.clone());
            }
            folder.found.extend(found.map(|found| (name, found)));
        }
        folder
    }
}

fn first_bytes(path: &Path, length: u64) -> Option<Vec<u8>> {
    let file = std::fs::File::options()
        .read(true)
        .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32)
        .open(path)
        .ok()?;
    let mut bytes = Vec::with_capacity(HEAD_BYTES);
    file.take(length).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// The covers in the order to apply them, with the folders above them pinned.
pub(crate) fn with_pins(covers: impl IntoIterator<Item = (PathBuf, Cover)>) -> Vec<(PathBuf, Cover)> {
    let mut all = BTreeMap::new();
    for (path, cover) in covers {
        let pins = path.ancestors().skip(1).map(|above| (above, Cover::Pinned));
        for (path, cover) in pins.chain([(path.as_path(), cover)]).filter(|(path, _)| !path.as_os_str().is_empty()) {
            let held = all.entry(path.to_owned()).or_insert(cover);
            *held = cover.max(*held);
        }
    }
    all.into_iter().collect()
}
