//! What a write would destroy for good, since no snapshot holds it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use superagent_core::{Code, Result};
use superagent_host::Kind;
use superagent_host::tree::SURVEYED_FILE_BYTES;

use super::changes::Changed;
use super::names::listed;
use super::repository::{PATHS_PER_COMMAND, Repository, is_nameable};

const LIMIT_MIB: u64 = SURVEYED_FILE_BYTES >> 20;

impl Repository<'_> {
    /// Git takes an ignored file for expendable, and some of its commands any untracked one.
    pub async fn refuse_overwriting_untracked(&self, files: &[Changed]) -> Result<()> {
        let written = files.iter().filter(|file| file.status != 'D' && !file.is_submodule);
        let obstacles = self.obstacles(written.map(|file| &*file.path).collect()).await?;
        let scopes: Vec<_> = obstacles.keys().filter_map(|path| path.ancestors().find(|it| is_nameable(it))).collect();
        for scopes in scopes.chunks(PATHS_PER_COMMAND) {
            let mut lost = self.entries(&["--others"], scopes).await?;
            lost.retain(|path| path.ancestors().any(|it| obstacles.contains_key(it)));
            if lost.is_empty() {
                continue;
            }
            let unignored: HashSet<_> =
                self.entries(&["--others", "--exclude-standard"], scopes).await?.into_iter().collect();
            let (mut kinds, large) = (self.kinds(&lost).await?.into_iter(), self.too_large(&lost).await?);
            lost.retain(|path| {
                kinds.next() == Some(Some(Kind::Folder)) || !unignored.contains(path) || large.contains(path)
            });
            if !lost.is_empty() {
                let hidden_or_open = self.sort_out(lost.into_iter().map(Changed::on_disk).collect()).await?;
                return Err(Code::FileChanged.because(format!(
                    "This would overwrite what is untracked, and can't be undone for what is ignored, over \
                     {LIMIT_MIB} MiB or a repository. Move these away first:\n{}",
                    listed(hidden_or_open.all_open()?.iter().map(|file| &file.path))
                )));
            }
        }
        Ok(())
    }

    /// Refuses to discard a file that is too large for a snapshot, or with `force` returns a warning.
    pub async fn judge_discarding(&self, paths: &[PathBuf], force: bool) -> Result<String> {
        let large = self.too_large(paths).await?;
        let names = listed(paths.iter().filter(|path| large.contains(*path)));
        if names.is_empty() {
            return Ok(names);
        }
        let warning = format!("Discarding a file over {LIMIT_MIB} MiB can't be undone");
        if force {
            return Ok(format!("{warning}:\n{names}"));
        }
        Err(Code::TooLarge.because(format!("{warning}. Leave these out, or pass `force` to lose them:\n{names}")))
    }

    /// What is at each path, or stands where a folder above it would be.
    pub async fn obstacles<'p>(&self, paths: Vec<&'p Path>) -> Result<BTreeMap<&'p Path, Kind>> {
        let all: BTreeSet<_> = paths.iter().flat_map(|&path| from_below(path)).collect();
        let whole: Vec<_> = all.iter().map(|path| self.layout.root.join(path)).collect();
        let kinds: HashMap<_, _> = all.into_iter().zip(self.disk.kinds(&whole).await?).collect();
        let kind = |path: &Path| kinds.get(path).copied().flatten();
        let obstacle = |path: &'p Path| {
            let obstacle = from_below(path).filter(|it| kind(it) != Some(Kind::Folder)).last().unwrap_or(path);
            Some((obstacle, kind(obstacle)?))
        };
        Ok(paths.into_iter().filter_map(obstacle).collect())
    }

    async fn too_large(&self, paths: &[PathBuf]) -> Result<HashSet<PathBuf>> {
        let root = &self.layout.root;
        let whole: Vec<_> = paths.iter().map(|path| root.join(path)).collect();
        let large = self.disk.larger_than(SURVEYED_FILE_BYTES, &whole).await?;
        Ok(paths.iter().filter(|path| large.contains(&root.join(path))).cloned().collect())
    }
}

/// `path`, and the folders above it but for the root.
fn from_below(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().filter(|it| !it.as_os_str().is_empty())
}
