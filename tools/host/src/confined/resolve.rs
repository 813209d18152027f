//! Following a path one name at a time, from an open handle on the root.
//!
//! The kernel never follows a link for us: each is read and expanded here. So the path that the
//! boundary judges is the path of the handles that we then use, whatever is swapped meanwhile.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use superagent_core::boundary::{Access, outside};
use superagent_core::{Code, Result, limits, text};

use super::{Confined, Folder, Top};
use crate::{Entry, Kind, Located, Page, Window, io_error};

const MAX_LINKS: usize = 40;
pub(super) const MAX_DEPTH: usize = 128;

/// Where a path leads.
pub(crate) struct Place<F> {
    /// Resolved, and relative to the root.
    pub path: PathBuf,
    pub kind: Option<Kind>,
    /// The deepest folder on the path that exists.
    pub folder: F,
    /// The folders above it, from the root down.
    pub ancestors: Vec<F>,
    /// The names below `folder`: none for a folder, one for a file, any number for what is missing.
    pub rest: Vec<OsString>,
}

impl<F> From<Place<F>> for Located {
    fn from(place: Place<F>) -> Self {
        Self { path: place.path, kind: place.kind }
    }
}

impl<F: Folder> Place<F> {
    /// Its name in `folder`, if it is a regular file.
    pub fn file_name(&self) -> Result<&OsStr> {
        let what = match (self.kind, &self.rest[..]) {
            (Some(Kind::File), [name]) => return Ok(name),
            (None, _) => return Err(io_error(&self.path, &ErrorKind::NotFound.into())),
            (Some(Kind::Folder), _) => "a folder. superagent_list_files shows what is in it",
            _ => "a FIFO, socket or device, not a regular file",
        };
        let shown = text::quote(&Path::new(".").join(&self.path).to_string_lossy());
        Err(Code::InvalidArguments.because(format!("{shown} is {what}.")))
    }

    fn at(folder: F, path: PathBuf) -> Self {
        Self { path, kind: Some(Kind::Folder), folder, ancestors: Vec::new(), rest: Vec::new() }
    }

    fn step_up(&mut self) -> bool {
        if self.rest.pop().is_none() {
            let Some(parent) = self.ancestors.pop() else { return false };
            self.folder = parent;
        }
        self.kind = self.rest.is_empty().then_some(Kind::Folder);
        self.path.pop()
    }

    /// Goes to `name`, unless it is a link: then gives its target.
    fn step_down(&mut self, name: &OsStr) -> io::Result<Option<PathBuf>> {
        self.kind = match self.kind {
            None => None,
            Some(Kind::Folder) => match self.folder.kind(name)? {
                Some(Kind::Link) => return self.folder.link(name).map(Some),
                kind => kind,
            },
            Some(_) => return Err(ErrorKind::NotADirectory.into()),
        };
        if self.kind == Some(Kind::Folder) {
            let child = self.folder.enter(name)?;
            self.ancestors.push(std::mem::replace(&mut self.folder, child));
        } else {
            self.rest.push(name.to_owned());
        }
        self.path.push(name);
        Ok(None)
    }
}

impl Confined {
    pub fn resolve<F: Folder>(&self, top: Top<F>, asked: &Path, access: Access) -> Result<Place<F>> {
        let place = self.follow(top, asked, access, true)?;
        self.permit.boundary().judge(&place.path, access)?;
        Ok(place)
    }

    /// Judges the way there. What may be done with the entry depends on its kind, which is for the tree to judge.
    pub fn locate_entry<F: Folder>(&self, top: Top<F>, asked: &Path) -> Result<Located> {
        let place = self.follow(top, asked, Access::Write, false)?;
        // An allowed folder is no entry of anything that the project holds.
        if self.allowed.contains(&place.path) { Err(outside(asked)) } else { Ok(place.into()) }
    }

    fn follow<F: Folder>(
        &self,
        top: Top<F>,
        asked: &Path,
        access: Access,
        follows_last_link: bool,
    ) -> Result<Place<F>> {
        let full = self.permit.folder().join(asked);
        let invalid = |why: &str| {
            Code::InvalidArguments.because(format!("The path {} {why}.", text::quote(&full.to_string_lossy())))
        };
        if full.as_os_str().len() > limits::PATH_BYTES {
            return Err(invalid(&format!("is over {} bytes", limits::PATH_BYTES)));
        }
        if full.as_os_str().as_encoded_bytes().contains(&0) {
            return Err(invalid("has a NUL character"));
        }

        let boundary = self.permit.boundary();
        let mut place = Place::at(top(&self.root)?, PathBuf::new());
        let mut pending = Vec::new();
        let mut links = 0;
        self.enqueue(top, &full, &mut place, &mut pending).ok_or_else(|| outside(&full))?;

        while let Some(name) = pending.pop() {
            if name == ".." {
                if !place.step_up() {
                    return Err(outside(&full));
                }
                continue;
            }
            if place.ancestors.len() + place.rest.len() >= MAX_DEPTH {
                return Err(invalid(&format!("is over {MAX_DEPTH} folders deep")));
            }
            let next = place.path.join(&name);
            boundary.judge(&next, Access::See)?;
            if let Some(target) = place.step_down(&name).map_err(|error| io_error(&full, &error))? {
                if pending.is_empty() && !follows_last_link {
                    return Ok(Place { path: next, kind: Some(Kind::Link), rest: vec![name], ..place });
                }
                // A link named `.env` or `.vscode` is as good as the thing itself to the owner's tools.
                if pending.is_empty() || access == Access::Write {
                    boundary.judge(&next, access)?;
                }
                links += 1;
                if links > MAX_LINKS {
                    return Err(invalid("goes through a loop of links"));
                }
                self.enqueue(top, &target, &mut place, &mut pending).ok_or_else(|| outside(&full))?;
            }
        }
        Ok(place)
    }

    pub fn resolve_folder<F: Folder>(&self, top: Top<F>, asked: &Path) -> Result<Place<F>> {
        let place = self.resolve(top, asked, Access::See)?;
        match place.kind {
            Some(Kind::Folder) => Ok(place),
            None => Err(io_error(&place.path, &ErrorKind::NotFound.into())),
            Some(_) => Err(Code::InvalidArguments
                .because(format!("{} is not a folder.", text::quote(&place.path.to_string_lossy())))),
        }
    }

    pub fn list<F: Folder>(&self, top: Top<F>, folder: &Path, window: Window) -> Result<Page<Entry>> {
        let place = self.resolve_folder(top, folder)?;
        let boundary = self.permit.boundary();
        let entries = place.folder.entries().map_err(|error| io_error(&place.path, &error))?;
        Ok(window.cut(entries.into_iter().filter_map(|(name, kind)| {
            let path = place.path.join(&name);
            boundary.judge(&path, Access::See).ok()?;
            let protected = kind != Kind::Folder && boundary.judge(&path, Access::Read).is_err();
            Some(Entry { name: name.to_string_lossy().into_owned(), kind, protected })
        })))
    }

    /// Makes `path`'s names the next to follow. An absolute path starts again from the root or allowed folder that it is under.
    fn enqueue<F: Folder>(
        &self,
        top: Top<F>,
        mut path: &Path,
        place: &mut Place<F>,
        pending: &mut Vec<OsString>,
    ) -> Option<()> {
        if path.is_absolute() {
            let (start, below) = [&self.root]
                .into_iter()
                .chain(&self.allowed)
                .find_map(|start| Some((start, path.strip_prefix(start).ok()?)))?;
            *place = Place::at(top(start).ok()?, if *start == self.root { PathBuf::new() } else { start.clone() });
            path = below;
        }
        let names = path.components().rev().filter(|name| *name != Component::CurDir);
        pending.extend(names.map(|name| name.as_os_str().to_owned()));
        Some(())
    }
}
