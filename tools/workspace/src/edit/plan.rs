//! Working out the steps of a change against the project as it is, without writing anything.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use superagent_core::{Call, Code, Result, ToolError, limits};
use superagent_host::Host;
use superagent_host::tree::{MAX_FILE_BYTES, Node, Tree};

use super::step::{Step, quoted, same};

const MAX_STEPS: usize = 250_000;
const MAX_KEPT_BYTES: u64 = 512 << 20;
const LOOKS_AT_ONCE: usize = 500;
const MAX_DEPTH: usize = 128;

pub(crate) struct Plan {
    pub tree: Arc<dyn Tree>,
    pub steps: Vec<Step>,
    /// What each path that was looked at holds after the steps so far.
    state: HashMap<PathBuf, Option<Node>>,
    /// Where each content can be had, by its hash.
    sources: HashMap<String, Source>,
    kept: HashSet<String>,
    kept_bytes: u64,
    deadline: Instant,
    /// When its call has to reply.
    pub reply_by: Instant,
}

enum Source {
    Given(Arc<[u8]>),
    File(PathBuf),
}

impl Plan {
    pub async fn new(host: &dyn Host, call: &Call) -> Result<Self> {
        let (tree, deadline) = (host.tree().await?, call.patience().deadline);
        // On another host, changing an entry takes longer than looking at it.
        let for_changing = host.remote().map(|_| deadline.saturating_duration_since(Instant::now()) / 2);
        Ok(Self {
            tree,
            steps: Vec::new(),
            state: HashMap::new(),
            sources: HashMap::new(),
            kept: HashSet::new(),
            kept_bytes: 0,
            reply_by: deadline + limits::REPLY_MARGIN / 2,
            deadline: deadline - for_changing.unwrap_or_default(),
        })
    }

    fn check_time(&self) -> Result<()> {
        if Instant::now() < self.deadline {
            return Ok(());
        }
        Err(Code::Timeout.because("There are too many files for one call. Take a part at a time, or use a command."))
    }

    /// Says that `paths` are about to be looked at.
    pub fn look_ahead<'p>(&self, paths: impl IntoIterator<Item = &'p Path>) -> Result<()> {
        let unseen: Vec<_> = paths.into_iter().filter(|path| !self.state.contains_key(*path)).collect();
        unseen.chunks(LOOKS_AT_ONCE).try_for_each(|paths| self.check_time().and_then(|()| self.tree.look_ahead(paths)))
    }

    pub fn at(&mut self, path: &Path) -> Result<Option<Node>> {
        if let Some(node) = self.state.get(path) {
            return Ok(node.clone());
        }
        self.check_time()?;
        let node = self.tree.inspect(path, Some(self.deadline))?;
        if let Some(hash) = node.as_ref().and_then(Node::hash) {
            self.sources.entry(hash.to_owned()).or_insert_with(|| Source::File(path.to_owned()));
        }
        self.state.insert(path.to_owned(), node.clone());
        Ok(node)
    }

    /// The content with this hash, if it was given or is in a file that was looked at.
    pub fn content(&self, hash: &str) -> Result<Option<Arc<[u8]>>> {
        match self.sources.get(hash) {
            None => Ok(None),
            Some(Source::Given(content)) => Ok(Some(Arc::clone(content))),
            Some(Source::File(path)) => {
                let content = self.tree.read(path)?;
                if Node::file(&content, 0).hash() == Some(hash) { Ok(Some(content.into())) } else { Err(raced(path)) }
            }
        }
    }

    /// A file that is there keeps its mode.
    pub fn write(&mut self, path: &Path, content: Arc<[u8]>) -> Result<()> {
        let mode = match self.at(path)? {
            Some(Node::File { mode, .. }) => mode,
            Some(_) => return Err(raced(path)),
            None => 0o666 & self.tree.allowed_mode(),
        };
        let node = Node::file(&content, mode);
        self.sources.insert(node.hash().unwrap_or_default().to_owned(), Source::Given(content));
        self.set(path, Some(node))
    }

    pub fn set(&mut self, path: &Path, after: Option<Node>) -> Result<()> {
        let mut before = self.at(path)?;
        if same(before.as_ref(), after.as_ref()) {
            return Ok(());
        }
        if let Some(node) = &after {
            self.tree.judge(path, node)?;
            self.make_room(path)?;
            if before.as_ref().is_some_and(|old| old.hash().is_none() || node.hash().is_none()) {
                self.push(Step::Set { path: path.to_owned(), before: before.take(), after: None })?;
            }
        }
        self.push(Step::Set { path: path.to_owned(), before, after })
    }

    /// Moves a file or link, replacing what is at `to`.
    pub fn carry(&mut self, from: &Path, to: &Path) -> Result<()> {
        let Some(node) = self.at(from)?.filter(|node| !node.is_folder()) else { return Ok(()) };
        self.tree.judge(to, &node)?;
        self.set(to, None)?;
        self.make_room(to)?;
        self.push(Step::Move { from: from.to_owned(), to: to.to_owned(), node })
    }

    /// Whether `folder` has an entry on disk that the steps so far leave there.
    pub fn is_occupied(&self, folder: &Path) -> bool {
        let stays = |name: &OsString| self.state.get(&folder.join(name)).is_none_or(Option::is_some);
        self.tree.names(folder).is_ok_and(|names| names.iter().any(stays))
    }

    /// Removes `path` with all that is in it.
    pub fn remove_all(&mut self, path: &Path) -> Result<()> {
        self.contents(path)?.iter().rev().try_for_each(|(path, _)| self.set(path, None))
    }

    /// Moves `from` with all that is in it, entry by entry, so that each is judged at both ends.
    pub fn carry_all(&mut self, from: &Path, to: &Path) -> Result<()> {
        let contents = self.contents(from)?;
        let moved = |path: &Path| to.iter().chain(path.iter().skip(from.iter().count())).collect::<PathBuf>();
        let targets: Vec<_> = contents.iter().map(|(path, _)| moved(path)).collect();
        self.look_ahead(targets.iter().map(PathBuf::as_path))?;
        for ((path, node), target) in contents.iter().zip(&targets) {
            if node.is_folder() { self.set(target, Some(node.clone()))? } else { self.carry(path, target)? }
        }
        contents.iter().rev().try_for_each(|(path, _)| self.set(path, None))
    }

    /// `top` and all below it, each folder before what it holds.
    fn contents(&mut self, top: &Path) -> Result<Vec<(PathBuf, Node)>> {
        let (mut found, mut pending) = (Vec::new(), vec![top.to_owned()]);
        while let Some(path) = pending.pop() {
            let node = self.at(&path).map_err(|error| match error.code {
                // Listings hide a blocked name, so this must not give it away.
                Code::BlockedPath => error.code.because(format!(
                    "{} holds something on the owner's blocklist. Leave it alone, or name the other files.",
                    quoted(top)
                )),
                _ => error,
            })?;
            let Some(node) = node else { continue };
            if node.is_folder() {
                let inside: Vec<_> = self.tree.names(&path)?.into_iter().rev().map(|name| path.join(name)).collect();
                self.look_ahead(inside.iter().map(PathBuf::as_path))?;
                pending.extend(inside);
            }
            if found.len() + pending.len() > MAX_STEPS || path.iter().count() > MAX_DEPTH {
                return Err(too_large());
            }
            found.push((path, node));
        }
        Ok(found)
    }

    /// Makes the folders above `path`.
    fn make_room(&mut self, path: &Path) -> Result<()> {
        let Some(parent) = path.parent().filter(|parent| *parent != Path::new("")) else { return Ok(()) };
        match self.at(parent)? {
            None => self.set(parent, Some(Node::Folder { mode: self.tree.allowed_mode() })),
            Some(Node::Folder { .. }) => Ok(()),
            Some(_) => Err(Code::FileChanged
                .because(format!("{} is in the way, and not a folder. Move it or delete it.", quoted(parent)))),
        }
    }

    fn push(&mut self, step: Step) -> Result<()> {
        if let Step::Set { path, before, after } = &step {
            for node in before.iter().chain(after) {
                let Node::File { hash, size, .. } = node else { continue };
                if *size > MAX_FILE_BYTES as u64 {
                    return Err(Code::TooLarge.because(format!(
                        "{} is over the {} MiB that undo can keep of a file. Use a command.",
                        quoted(path),
                        MAX_FILE_BYTES >> 20
                    )));
                }
                if self.kept.insert(hash.clone()) {
                    self.kept_bytes += size;
                }
            }
        }
        if self.steps.len() >= MAX_STEPS || self.kept_bytes > MAX_KEPT_BYTES {
            return Err(too_large());
        }
        for (path, _, after) in step.transitions() {
            self.state.insert(path.to_owned(), after.cloned());
        }
        self.steps.push(step);
        Ok(())
    }
}

pub(crate) fn raced(path: &Path) -> ToolError {
    Code::FileChanged.because(format!("{} was changed by something else during this call. Try again.", quoted(path)))
}

fn too_large() -> ToolError {
    Code::TooLarge.because(format!(
        "One change can have {MAX_STEPS} steps and {} MiB, {MAX_DEPTH} folders deep. Take a part at a time, or use a command.",
        MAX_KEPT_BYTES >> 20
    ))
}
