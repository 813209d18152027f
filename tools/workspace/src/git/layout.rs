//! Where a checkout keeps its repository, read as data.

use std::path::{Path, PathBuf};

use superagent_core::{Result, limits};
use superagent_host::Kind;

use super::disk::{Disk, Found};

/// Git quotes a line of these files when it can't parse it, so a link from one to a secret would show that.
const QUOTED: [&str; 5] = ["packed-refs", "shallow", "info/grafts", "info/attributes", "objects/info/alternates"];

pub(super) struct Layout {
    pub root: PathBuf,
    /// Holds this checkout's HEAD and index.
    pub own: PathBuf,
    /// Holds the objects, branches and configuration, which linked worktrees share.
    pub common: PathBuf,
    pub has_stray_link: bool,
    /// As it was when this was read.
    pub is_merging: bool,
}

impl Layout {
    /// One round trip for a checkout with a `.git` folder.
    pub async fn of(disk: &dyn Disk, root: &Path) -> Result<Option<Self>> {
        let mut own = Folder::at(disk, root.join(".git")).await?;
        if let Some(file) = own.itself.as_ref().filter(|it| it.kind != Kind::Folder) {
            let Some(path) = named_by(file) else { return Ok(None) };
            own = Folder::at(disk, root.join(path)).await?;
        }
        let Some(own_path) = own.itself.as_ref().map(|it| it.real.clone()) else { return Ok(None) };
        let is_merging = own.is_merging;
        let common = match own.common.as_ref().and_then(Found::first_line) {
            Some(path) => Folder::at(disk, own_path.join(path)).await?,
            None => own,
        };
        Ok(common.itself.map(|Found { real, .. }| Self {
            root: root.to_owned(),
            own: own_path,
            has_stray_link: common.quoted.iter().any(|target| !target.real.starts_with(&real)),
            common: real,
            is_merging,
        }))
    }
}

/// The folder that a `.git` file stands for.
pub(super) fn named_by(file: &Found) -> Option<&str> {
    file.first_line()?.strip_prefix("gitdir: ")
}

/// What matters in one of Git's folders.
struct Folder {
    itself: Option<Found>,
    common: Option<Found>,
    is_merging: bool,
    quoted: Vec<Found>,
}

impl Folder {
    async fn at(disk: &dyn Disk, path: PathBuf) -> Result<Self> {
        let inside = ["commondir", "MERGE_HEAD"].iter().chain(&QUOTED).map(|name| path.join(name));
        let paths: Vec<_> = [path.clone()].into_iter().chain(inside).collect();
        let mut found = disk.follow(&paths, limits::PATH_BYTES).await?.into_iter();
        let [itself, common, merge] = std::array::from_fn(|_| found.next().flatten());
        Ok(Self { itself, common, is_merging: merge.is_some(), quoted: found.flatten().collect() })
    }
}
