//! Walking a tree in name order, leaving out what Git would and what the boundary hides.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use superagent_core::Result;
use superagent_core::boundary::Access;

use super::resolve::{MAX_DEPTH, Place};
use super::{Confined, Folder, Top};
use crate::{Find, Kind, Page, io_error};

/// Skipped even where no ignore file says so, unless the walk starts inside one.
const ALWAYS_SKIPPED: [&str; 2] = [".git", "node_modules"];
pub(crate) const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];
pub(crate) const IGNORE_FILE_BYTES: u64 = 1 << 20;
pub(crate) const MAX_ENTRIES: usize = 1_000_000;
const MAX_GAPS: usize = 10;

/// Anything but a folder.
pub(crate) struct Leaf<F> {
    pub folder: F,
    pub name: OsString,
    pub path: PathBuf,
    pub kind: Kind,
}

struct Level<F> {
    folder: F,
    path: PathBuf,
    ignore: Gitignore,
    entries: std::vec::IntoIter<(OsString, Kind)>,
}

pub(crate) struct Walk<'h, F> {
    host: &'h Confined,
    /// From the root down. The levels above the start have no entries: they lend their ignore rules.
    levels: Vec<Level<F>>,
    max_levels: usize,
    gaps: Vec<String>,
}

impl<'h, F: Folder> Walk<'h, F> {
    /// Walks the folder at `start`, or yields the one file there.
    pub fn new(host: &'h Confined, start: &Place<F>, max_depth: Option<usize>) -> Result<Self> {
        let max_levels = start.ancestors.len().saturating_add(max_depth.unwrap_or(MAX_DEPTH)).min(MAX_DEPTH);
        let mut walk = Self { host, levels: Vec::new(), max_levels, gaps: Vec::new() };
        let folder = start.folder.clone();
        if let (Some(kind), [name]) = (start.kind, &start.rest[..]) {
            let path = start.path.parent().map(Path::to_owned).unwrap_or_default();
            walk.levels.push(Level {
                folder,
                path,
                ignore: Gitignore::empty(),
                entries: vec![(name.clone(), kind)].into_iter(),
            });
            return Ok(walk);
        }
        for (depth, folder) in start.ancestors.iter().enumerate() {
            let (folder, path) = (
                folder.clone(),
                start.path.ancestors().nth(start.ancestors.len() - depth).unwrap_or(&start.path).to_owned(),
            );
            let ignore = ignore_rules(&folder, IGNORE_FILES);
            walk.levels.push(Level { folder, path, ignore, entries: Vec::new().into_iter() });
        }
        walk.enter(folder, start.path.clone()).map_err(|error| io_error(&start.path, &error))?;
        Ok(walk)
    }

    /// Notes something that was passed over.
    pub fn gap(&mut self, what: String) {
        match self.gaps.len() {
            ..MAX_GAPS => self.gaps.push(what),
            MAX_GAPS => self.gaps.push("And more.".to_owned()),
            _ => {}
        }
    }

    pub fn into_gaps(self) -> Vec<String> {
        self.gaps
    }

    fn enter(&mut self, folder: F, path: PathBuf) -> io::Result<()> {
        let entries = folder.entries()?;
        let present = IGNORE_FILES.into_iter().filter(|file| entries.iter().any(|(name, _)| name == file));
        let ignore = ignore_rules(&folder, present);
        self.levels.push(Level { folder, path, ignore, entries: entries.into_iter() });
        Ok(())
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let rules = self.levels.iter().rev().filter(|level| !level.ignore.is_empty());
        rules
            .filter_map(|level| Some(level.ignore.matched(path.strip_prefix(&level.path).ok()?, is_folder)))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

impl<F: Folder> Iterator for Walk<'_, F> {
    type Item = Leaf<F>;

    fn next(&mut self) -> Option<Leaf<F>> {
        loop {
            let level = self.levels.last_mut()?;
            let Some((name, kind)) = level.entries.next() else {
                self.levels.pop();
                continue;
            };
            let (folder, path) = (level.folder.clone(), level.path.join(&name));
            if self.host.out_of_time() {
                self.levels.clear();
                self.gaps.push(format!("Time ran out at {}. Search a smaller folder.", path.display()));
                return None;
            }
            if ALWAYS_SKIPPED.iter().any(|skipped| name == *skipped)
                || self.is_ignored(&path, kind == Kind::Folder)
                || self.host.permit.boundary().judge(&path, Access::See).is_err()
            {
                continue;
            }
            if kind != Kind::Folder {
                return Some(Leaf { folder, name, path, kind });
            }
            if self.levels.len() < self.max_levels
                && let Err(error) = folder.enter(&name).and_then(|child| self.enter(child, path.clone()))
            {
                self.gap(io_error(&path, &error).message);
            }
        }
    }
}

/// Like Git, passes over a file that can't be read and a line that can't be parsed.
pub(super) fn ignore_rules<'a>(folder: &impl Folder, files: impl IntoIterator<Item = &'a str>) -> Gitignore {
    let mut rules = GitignoreBuilder::new(".");
    for name in files {
        let bytes = folder.head(name.as_ref(), IGNORE_FILE_BYTES).unwrap_or_default();
        for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
            let _ = rules.add_line(None, line);
        }
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}

impl Confined {
    pub fn find<F: Folder>(&self, top: Top<F>, under: &Path, query: &Find) -> Result<Page<PathBuf>> {
        let start = self.resolve_folder(top, under)?;
        let mut walk = Walk::new(self, &start, query.max_depth)?;
        let paths = walk.by_ref().map(|leaf| leaf.path);
        let page = query
            .window
            .cut(paths.filter(|path| query.filters.iter().all(|globs| globs.matches_under(path, &start.path))));
        Ok(Page { gaps: walk.into_gaps(), ..page })
    }
}
