//! What a tool means to change, before anything is written.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use superagent_core::boundary::Access;
use superagent_core::{Call, Capability, Code, Result, text};
use superagent_host::tree::Node;
use superagent_host::{Body, Host, Kind, Located, blocking, io_error};

use super::MAX_FILE_BYTES;
use super::plan::{Plan, raced};
use super::step::quoted;
use crate::text::Hasher;

#[derive(Clone)]
pub(crate) struct Change {
    pub path: PathBuf,
    /// `None` where there is no file.
    pub before: Option<Arc<[u8]>>,
    pub after: Option<Arc<[u8]>>,
    /// The link that the file was last named by, and its content then. Deleting takes the link, and leaves that.
    link: Option<(PathBuf, Arc<[u8]>)>,
}

impl Change {
    /// The content so far, of a file that has to exist.
    pub fn content(&self) -> Result<&Arc<[u8]>> {
        self.after.as_ref().ok_or_else(|| io_error(&self.path, &ErrorKind::NotFound.into()))
    }

    pub fn shown(&self) -> String {
        quoted(&self.path)
    }

    /// Refuses if the caller named a hash, and the file no longer has it.
    pub fn require(&self, hash: Option<&str>) -> Result<()> {
        match hash {
            Some(hash)
                if self.before.as_deref().is_none_or(|bytes| !Hasher::of(bytes).eq_ignore_ascii_case(hash.trim())) =>
            {
                Err(Code::FileChanged.because(format!("{} changed since it was read. Read it again.", self.shown())))
            }
            _ => Ok(()),
        }
    }
}

/// A change to an entry as a whole, whatever it holds.
#[derive(Clone)]
pub(super) enum Rearrangement {
    Move { from: PathBuf, to: PathBuf },
    Remove(PathBuf),
}

pub(crate) struct Draft {
    host: Box<dyn Host>,
    pub(super) changes: Vec<Change>,
    /// Carried out in order, before the files get their content.
    pub(super) rearrangements: Vec<Rearrangement>,
    /// Without `read`, a reply must not show what was in a file.
    pub may_show: bool,
}

impl Draft {
    pub(super) fn new(call: &Call) -> Result<Self> {
        let may_show = call.permit()?.capabilities().contains(Capability::Read);
        Ok(Self { host: superagent_host::open(call)?, changes: Vec::new(), rearrangements: Vec::new(), may_show })
    }

    /// The file at `path` as the draft has it so far, whether or not it exists.
    pub async fn file(&mut self, path: &str) -> Result<&mut Change> {
        let located = self.host.locate(Path::new(path), Access::Write).await?;
        let is_nested = |other: &Path| {
            other != located.path && (other.starts_with(&located.path) || located.path.starts_with(other))
        };
        if path.ends_with('/') || self.changes.iter().any(|change| is_nested(&change.path)) {
            return Err(
                Code::InvalidArguments.because(format!("{} would be both a file and a folder.", text::quote(path)))
            );
        }
        let index = match self.changes.iter().position(|change| change.path == located.path) {
            Some(index) => index,
            None => {
                let before = match located.kind {
                    Some(_) => Some(self.load(&located.path).await?),
                    None => None,
                };
                self.changes.push(Change { path: located.path, after: before.clone(), before, link: None });
                self.changes.len() - 1
            }
        };
        let entry = self.entry(path).await?;
        let change = &mut self.changes[index];
        if let Some(content) = &change.after {
            change.link = (entry.kind == Some(Kind::Link)).then(|| (entry.path, Arc::clone(content)));
        }
        Ok(change)
    }

    /// Gives a file another name, which must be free. It keeps its mode and hard links.
    pub async fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let source = self.file(from).await?.clone();
        let content = Arc::clone(source.content()?);
        if let Some((link, _)) = &source.link {
            return Err(Code::InvalidArguments
                .because(format!("{} is a link. Move it with superagent_move_file.", quoted(link))));
        }
        let target = self.file(to).await?;
        if target.after.is_some() || target.link.is_some() {
            return Err(Code::AlreadyExists.because(format!("{} exists. Delete it first.", target.shown())));
        }
        target.after = Some(content);
        let to = target.path.clone();
        self.file(from).await?.after = None;
        self.rearrangements.push(Rearrangement::Move { from: source.path, to });
        Ok(())
    }

    pub fn file_count(&self) -> usize {
        self.changes.len()
    }

    /// What `path` itself names, be it a link.
    pub(super) async fn entry(&self, path: &str) -> Result<Located> {
        let entry = self.host.locate_entry(Path::new(path)).await?;
        if entry.path == Path::new("") {
            return Err(Code::InvalidArguments
                .because(format!("{} is the project's root. Name something in it.", text::quote(path))));
        }
        Ok(entry)
    }

    async fn load(&self, path: &Path) -> Result<Arc<[u8]>> {
        let opened = self.host.open(&self.host.root().join(path), Access::Write).await?;
        match opened.body {
            Body::Whole(bytes) => Ok(bytes.into()),
            Body::Stream(stream) => {
                blocking(move || {
                    let mut bytes = Vec::new();
                    if opened.size <= MAX_FILE_BYTES as u64 {
                        stream
                            .take(opened.size + 1)
                            .read_to_end(&mut bytes)
                            .map_err(|error| io_error(&opened.path, &error))?;
                        if bytes.len() as u64 == opened.size {
                            return Ok(bytes.into());
                        }
                    }
                    Err(Code::TooLarge.because(format!(
                        "{} is still growing, or over the {} MiB that file tools edit. Use a command.",
                        quoted(&opened.path),
                        MAX_FILE_BYTES >> 20
                    )))
                })
                .await
            }
        }
    }

    pub(super) async fn plan(&mut self, call: &Call) -> Result<Plan> {
        for change in self.changes.iter_mut().filter(|change| change.after.is_none()) {
            if let Some((link, content)) = change.link.take() {
                change.after = Some(content);
                self.rearrangements.push(Rearrangement::Remove(link));
            }
        }
        let mut plan = Plan::new(&*self.host, call).await?;
        let (changes, rearrangements) = (self.changes.clone(), self.rearrangements.clone());
        blocking(move || {
            plan.look_ahead(changes.iter().map(|change| &*change.path))?;
            for Change { path, before, after, .. } in &changes {
                let drafted = before.as_deref().map(|content| Node::file(content, 0));
                if plan.at(path)?.as_ref().map(Node::hash) != drafted.as_ref().map(Node::hash) {
                    return Err(raced(path));
                }
                if before.is_some() && after.is_some() && before != after {
                    plan.tree.check_writable(path)?;
                }
            }
            for rearrangement in &rearrangements {
                match rearrangement {
                    Rearrangement::Remove(path) => plan.remove_all(path)?,
                    Rearrangement::Move { from, to } if plan.at(from)?.is_some_and(|node| node.is_folder()) => {
                        plan.carry_all(from, to)?;
                    }
                    Rearrangement::Move { from, to } => plan.carry(from, to)?,
                }
            }
            for Change { path, after, .. } in changes {
                match after {
                    Some(content) => plan.write(&path, content)?,
                    None => plan.set(&path, None)?,
                }
            }
            Ok(plan)
        })
        .await
    }
}
