//! Working out what a transfer changes, without changing anything.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem::discriminant;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use superagent_core::boundary::{Access, fold};
use superagent_core::{Code, Result, ToolError};
use superagent_host::Globs;
use superagent_host::bulk::{self, Probe, Shape};

use super::Options;
use super::ends::{End, Ends};
use crate::edit::step::quoted;

/// Set-id and sticky bits are not copied.
const COPIED_BITS: u32 = 0o777;
const PROBES_AT_ONCE: usize = 2000;

type Listing = BTreeMap<PathBuf, Shape>;

#[derive(Default)]
pub(super) struct Plan {
    /// In the order in which they are made.
    pub items: Vec<Item>,
    pub unchanged: usize,
    pub skipped: Vec<Skip>,
}

/// Creates or removes anything, or changes a file.
pub(super) struct Item {
    pub source: PathBuf,
    pub path: PathBuf,
    pub before: Option<Shape>,
    pub after: Option<Shape>,
    /// The hash of the file at both ends, if only its mode differs.
    pub same_content: Option<String>,
}

pub(super) struct Skip {
    /// `None` for what is blocked, since listings hide those names.
    pub path: Option<String>,
    pub reason: &'static str,
}

struct Planner<'a> {
    ends: &'a Ends,
    options: &'a Options,
    source: Listing,
    target: Listing,
    /// Neither these nor anything in them is touched.
    left_alone: HashSet<PathBuf>,
    skipped: Vec<Skip>,
}

impl Item {
    /// How much is sent for it.
    pub fn bytes(&self) -> u64 {
        match self.after {
            Some(Shape::File { size, .. }) if self.same_content.is_none() => size,
            _ => 0,
        }
    }

    /// The size of the file whose content it replaces or removes.
    pub fn lost_bytes(&self) -> Option<u64> {
        match self.before {
            Some(Shape::File { size, .. }) if self.same_content.is_none() => Some(size),
            _ => None,
        }
    }

    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "Created",
            (_, None) => "Deleted",
            _ => "Changed",
        }
    }
}

impl Plan {
    pub async fn make(ends: &Ends, options: &Options) -> Result<Self> {
        let exclude = options.exclude.as_deref().map(Globs::paths).transpose()?.map(Arc::new);
        let (source, target) = tokio::try_join!(scan(&ends.from, &exclude), scan(&ends.to, &exclude))?;
        let mut planner = Planner { ends, options, source, target, left_alone: HashSet::new(), skipped: Vec::new() };
        let extra = planner.target.keys().filter(|_| options.delete);
        let names: BTreeSet<_> = planner.source.keys().chain(extra).cloned().collect();
        for name in &names {
            planner.judge_name(name, exclude.as_deref())?;
        }
        let same = planner.compare_contents(&names).await?;
        let plan = planner.finish(&names, same)?;
        for Item { path, before, after, .. } in &plan.items {
            match bulk::judge(ends.to.boundary(), path, is_folder(after.as_ref().or(before.as_ref())), Access::Write) {
                Err(held) if held.code == Code::ApprovalRequired && options.dry_run => {}
                verdict => verdict?,
            }
        }
        Ok(plan)
    }
}

async fn scan(end: &End, exclude: &Option<Arc<Globs>>) -> Result<Listing> {
    if end.exists { end.bulk.scan(&end.top, exclude.clone()).await } else { Ok(Listing::new()) }
}

/// `files` come with whether to hash them.
async fn probe(end: &End, files: Vec<(&PathBuf, bool)>) -> Result<Vec<(PathBuf, Result<Option<String>>)>> {
    let mut verdicts = Vec::new();
    for batch in files.chunks(PROBES_AT_ONCE) {
        let probes = end.bulk.probe(batch.iter().map(|(name, hashed)| (end.path(name), *hashed)).collect()).await?;
        verdicts.extend(batch.iter().zip(probes).map(|((name, _), probe)| {
            let path = end.path(name);
            let verdict = match probe {
                Some(Probe { head, hash }) => end.boundary().judge_head(&path, &head).map(|()| hash),
                None => Err(unreadable(&path)),
            };
            ((*name).clone(), verdict)
        }));
    }
    Ok(verdicts)
}

fn is_folder(shape: Option<&Shape>) -> bool {
    matches!(shape, Some(Shape::Folder { .. }))
}

fn size(shape: Option<&Shape>) -> Option<u64> {
    if let Some(Shape::File { size, .. }) = shape { Some(*size) } else { None }
}

fn unreadable(path: &Path) -> ToolError {
    Code::IoError.because(format!("{} can't be read, or is a FIFO, socket or device. Use a command.", quoted(path)))
}

fn in_the_way(path: &Path) -> ToolError {
    Code::AlreadyExists.because(format!(
        "{} is a folder or a link at one end only. Name another place, or pass `delete` to replace it.",
        quoted(path)
    ))
}

impl Planner<'_> {
    fn is_left_alone(&self, name: &Path) -> bool {
        name.ancestors().any(|above| self.left_alone.contains(above))
    }

    /// What was asked for by name is refused instead.
    fn skip(&mut self, name: &Path, why: ToolError) -> Result<()> {
        if name.as_os_str().is_empty() {
            return Err(why);
        }
        let ends = [self.source.get(name), self.target.get(name)];
        let reason = match why.code {
            Code::BlockedPath => "blocked",
            Code::ProtectedPath => "secret",
            Code::AlreadyExists if ends.iter().any(|it| matches!(it, Some(Shape::Link(_)))) => "a link at one end only",
            Code::AlreadyExists => "a folder at one end only",
            _ => "unreadable or special",
        };
        let path = (why.code != Code::BlockedPath).then(|| self.ends.to.show(&self.ends.to.path(name)));
        if self.left_alone.insert(name.to_owned()) {
            self.skipped.push(Skip { path, reason });
        }
        Ok(())
    }

    fn judge_name(&mut self, name: &Path, exclude: Option<&Globs>) -> Result<()> {
        if self.is_left_alone(name) {
            return Ok(());
        }
        let (new, old) = (self.source.get(name), self.target.get(name));
        if let Some(last) = name.file_name()
            && (fold(last.as_ref()) == ".git"
                || exclude.is_some_and(|globs| globs.matches(name))
                || (new.is_some() && bulk::is_scratch(name)))
        {
            self.left_alone.insert(name.to_owned());
            return Ok(());
        }
        let Ends { from, to, .. } = self.ends;
        let (source, path) = (from.path(name), to.path(name));
        let only_folders = [new, old].into_iter().flatten().all(|shape| is_folder(Some(shape)));
        let read = new.map_or(Ok(()), |_| bulk::judge(from.boundary(), &source, is_folder(new), Access::Read));
        let verdict = match read.and_then(|()| bulk::judge(to.boundary(), &path, only_folders, Access::Write)) {
            // The owner is asked only if it turns out to change.
            Err(refusal) if refusal.code != Code::ApprovalRequired => refusal,
            _ if new == Some(&Shape::Opaque) => unreadable(&source),
            _ if old == Some(&Shape::Opaque) => unreadable(&path),
            _ if old.is_some() && new.map(discriminant) != old.map(discriminant) && !self.options.delete => {
                in_the_way(&path)
            }
            _ => return Ok(()),
        };
        self.skip(name, verdict)
    }

    /// Leaves private keys alone, and gives the hashes of the files that are the same at both ends.
    async fn compare_contents(&mut self, names: &BTreeSet<PathBuf>) -> Result<HashMap<PathBuf, String>> {
        // Without `read`, all is sent, or the reply would confirm a guess at what is there.
        let compares = self.ends.to.is_readable();
        let files_in = |listing: &Listing| {
            let files = names.iter().filter(|name| size(listing.get(*name)).is_some() && !self.is_left_alone(name));
            files.map(|name| (name, compares && size(self.source.get(name)) == size(self.target.get(name)))).collect()
        };
        let (new, old) = (files_in(&self.source), files_in(&self.target));
        let (new, old) = tokio::try_join!(probe(&self.ends.from, new), probe(&self.ends.to, old))?;
        let (mut seen, mut same) = (HashMap::new(), HashMap::new());
        for (name, verdict) in new.into_iter().chain(old) {
            match verdict {
                Err(why) => self.skip(&name, why)?,
                Ok(Some(hash)) if seen.get(&name) == Some(&hash) => drop(same.insert(name, hash)),
                Ok(hash) => seen.extend(hash.map(|hash| (name, hash))),
            }
        }
        Ok(same)
    }

    fn finish(mut self, names: &BTreeSet<PathBuf>, mut same: HashMap<PathBuf, String>) -> Result<Plan> {
        let staying = self.left_alone.iter().filter(|name| self.target.contains_key(*name));
        let occupied: HashSet<_> = staying.flat_map(|name| name.ancestors()).map(Path::to_owned).collect();
        let (mut clearing, mut making, mut deleting, mut unchanged) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let mut replaced = HashSet::new();
        for name in names {
            if self.is_left_alone(name) {
                continue;
            }
            let (old, mut new) = (self.target.remove(name), self.source.remove(name));
            if let Some(Shape::File { mode, .. } | Shape::Folder { mode }) = &mut new {
                *mode &= COPIED_BITS;
            }
            let (source, path) = (self.ends.from.path(name), self.ends.to.path(name));
            let item = |before, after, same_content| Item {
                source: source.clone(),
                path: path.clone(),
                before,
                after,
                same_content,
            };
            match (&old, &new) {
                (Some(Shape::Folder { .. }), Some(Shape::Folder { .. })) => {}
                (Some(Shape::Link(a)), Some(Shape::Link(b)))
                    if self.ends.to.is_readable() && a.as_os_str() == b.as_os_str() =>
                {
                    unchanged += 1
                }
                (Some(Shape::File { mode: a, .. }), Some(Shape::File { mode: b, .. })) => match same.remove(name) {
                    Some(_) if a & COPIED_BITS == *b => unchanged += 1,
                    hash => making.push(item(old, new, hash)),
                },
                (None, _) => making.push(item(None, new, None)),
                (_, None) if occupied.contains(name) => {}
                (_, Some(_)) if occupied.contains(name) => self.skip(name, in_the_way(&path))?,
                (_, None) if name.ancestors().any(|above| replaced.contains(above)) => {
                    clearing.push(item(old, None, None));
                }
                (_, None) => deleting.push(item(old, None, None)),
                (_, Some(_)) => {
                    replaced.insert(name.as_path());
                    clearing.push(item(old, None, None));
                    making.push(item(None, new, None));
                }
            }
        }
        let above = self.ends.missing.iter().map(|path| Item {
            source: PathBuf::new(),
            path: path.clone(),
            before: None,
            after: Some(Shape::Folder { mode: 0o755 }),
            same_content: None,
        });
        // What is merely left over goes last, so that a transfer which is cut has lost the least.
        let items = above.chain(clearing.into_iter().rev()).chain(making).chain(deleting.into_iter().rev()).collect();
        Ok(Plan { items, unchanged, skipped: self.skipped })
    }
}
