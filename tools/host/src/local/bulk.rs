//! This machine's end of a transfer.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::digest;
use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use superagent_core::Result;
use superagent_core::boundary::{Access, HEAD_BYTES, holds_private_key};
use tokio_util::sync::CancellationToken;

use super::LocalTree;
use super::files::open_regular;
use super::folder::{kind_of, sorted_entries};
use crate::bulk::{self, Action, Bulk, Change, FileSource, Flow, MAX_ENTRIES, Placing, Probe, Shape, Source};
use crate::confined::{Confined, MODE_BITS, Rules};
use crate::tree::Tree;
use crate::{Globs, Kind, blocking, io_error};

const MAX_DEPTH: usize = 128;

#[derive(Clone)]
pub(super) struct LocalBulk {
    tree: Arc<LocalTree>,
    stop: CancellationToken,
}

struct Scan<'a> {
    top: &'a Path,
    exclude: Option<Arc<Globs>>,
    stop: &'a CancellationToken,
    found: BTreeMap<PathBuf, Shape>,
}

/// A file beside its place. Unless it is put there, it is removed.
struct Scratch {
    folder: Dir,
    name: String,
    target: OsString,
}

impl LocalBulk {
    pub(super) fn new(host: &Confined, stop: CancellationToken) -> Result<Self> {
        let (root, rules) = (host.root.clone(), Rules(Some(host.permit.boundary().clone())));
        Ok(Self { tree: Arc::new(LocalTree { root, top: host.open_root()?, rules }), stop })
    }

    async fn with<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let this = self.clone();
        blocking(move || work(&this)).await
    }

    fn open(&self, path: &Path) -> Result<File> {
        self.tree.rules.path(path, Access::Read)?;
        let opened = self
            .tree
            .parent(path)
            .and_then(|(folder, name)| open_regular(&folder, name, OpenOptions::new().read(true)));
        opened.map(|(file, _)| file).map_err(|error| io_error(path, &error))
    }

    fn probe_one(&self, mut file: File, hashed: bool) -> io::Result<Probe> {
        let mut chunk = Vec::new();
        (&mut file).take(HEAD_BYTES as u64).read_to_end(&mut chunk)?;
        let head = if holds_private_key(&chunk) { chunk.clone() } else { Vec::new() };
        let mut hash = digest::Context::new(&digest::SHA256);
        while hashed && !chunk.is_empty() {
            if self.stop.is_cancelled() {
                return Err(ErrorKind::Interrupted.into());
            }
            hash.update(&chunk);
            chunk.clear();
            (&mut file).take(256 << 10).read_to_end(&mut chunk)?;
        }
        Ok(Probe { head, hash: hashed.then(|| data_encoding::HEXLOWER.encode(hash.finish().as_ref())) })
    }

    fn scratch(&self, path: &Path) -> Result<(Scratch, File)> {
        self.tree.rules.path(path, Access::Write)?;
        let (failed, name) = (|error| io_error(path, &error), bulk::scratch_name()?);
        let (folder, target) = self.tree.parent(path).map_err(failed)?;
        let file = folder.open_with(&name, OpenOptions::new().write(true).create_new(true).mode(0o600));
        let file = file.map_err(failed)?.into_std();
        Ok((Scratch { folder, name, target: target.to_owned() }, file))
    }

    fn apply_one(&self, Change { path, action }: &Change) -> Result<()> {
        let failed = |error| io_error(path, &error);
        match action {
            Action::MakeFolder { mode } => self.tree.make_folder(path, *mode),
            Action::RemoveFolder => self.tree.remove_folder(path),
            Action::Remove => self.tree.remove(path),
            Action::Link(target) => self.tree.make_link(path, target),
            Action::SetMode(mode) => {
                self.tree.rules.path(path, Access::Write)?;
                self.open(path)?.set_permissions(Permissions::from_mode(*mode)).map_err(failed)
            }
            Action::Write { content, placing, .. } => {
                let (scratch, mut file) = self.scratch(path)?;
                file.write_all(content).map_err(failed)?;
                scratch.place(&file, path, *placing)
            }
        }
    }
}

impl Scratch {
    fn place(self, file: &File, path: &Path, Placing { mode, replaces }: Placing) -> Result<()> {
        let failed = |error| io_error(path, &error);
        match self.folder.symlink_metadata(&self.target) {
            Ok(old) if replaces && old.is_file() => {
                // Only root can give a file away, and only root needs to.
                let _ = std::os::unix::fs::fchown(file, Some(old.uid()), Some(old.gid()));
                file.sync_data().map_err(failed)?;
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(failed(error)),
            Err(_) if !replaces => {}
            _ => return Err(bulk::changed(path)),
        }
        file.set_permissions(Permissions::from_mode(mode)).map_err(failed)?;
        self.folder.rename(&self.name, &self.folder, &self.target).map_err(failed)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.folder.remove_file(&self.name);
    }
}

impl Scan<'_> {
    fn visit(&mut self, folder: &Dir, name: &Path, path: PathBuf) -> Result<()> {
        if self.stop.is_cancelled() {
            return Err(bulk::cancelled());
        }
        if self.found.len() >= MAX_ENTRIES {
            return Err(bulk::too_many(self.top));
        }
        let failed = |error| io_error(&self.top.join(&path), &error);
        let metadata = folder.symlink_metadata(name).map_err(failed)?;
        let mode = metadata.mode() & MODE_BITS;
        let shape = match kind_of(metadata.file_type()) {
            Kind::File => Shape::File { size: metadata.len(), mode },
            Kind::Link => Shape::Link(folder.read_link_contents(name).map_err(failed)?),
            Kind::Folder if self.enter(folder, name, &path)? => Shape::Folder { mode },
            Kind::Folder | Kind::Special => Shape::Opaque,
        };
        self.found.insert(path, shape);
        Ok(())
    }

    fn enter(&mut self, parent: &Dir, name: &Path, path: &Path) -> Result<bool> {
        let depth = path.iter().count();
        let is_excluded = depth > 0 && self.exclude.as_ref().is_some_and(|globs| globs.matches(path));
        if is_excluded || name == Path::new(".git") || depth >= MAX_DEPTH {
            return Ok(false);
        }
        let listed = parent.open_dir_nofollow(name).and_then(|folder| Ok((sorted_entries(&folder)?, folder)));
        let Ok((entries, folder)) = listed else { return Ok(false) };
        entries.iter().try_for_each(|(name, _)| self.visit(&folder, name.as_ref(), path.join(name))).map(|()| true)
    }
}

#[async_trait]
impl Bulk for LocalBulk {
    async fn scan(&self, top: &Path, exclude: Option<Arc<Globs>>) -> Result<BTreeMap<PathBuf, Shape>> {
        let top = top.to_owned();
        self.with(move |this| {
            let mut scan = Scan { top: &top, exclude, stop: &this.stop, found: BTreeMap::new() };
            if top.as_os_str().is_empty() {
                scan.visit(&this.tree.top, Path::new("."), PathBuf::new())?;
            } else {
                let (folder, name) = this.tree.parent(&top).map_err(|error| io_error(&top, &error))?;
                scan.visit(&folder, name.as_ref(), PathBuf::new())?;
            }
            Ok(scan.found)
        })
        .await
    }

    async fn probe(&self, files: Vec<(PathBuf, bool)>) -> Result<Vec<Option<Probe>>> {
        self.with(move |this| {
            let probes = files.iter().map(|(path, hashed)| this.probe_one(this.open(path).ok()?, *hashed).ok());
            Some(probes.collect()).filter(|_| !this.stop.is_cancelled()).ok_or_else(bulk::cancelled)
        })
        .await
    }

    async fn read(&self, files: Vec<(PathBuf, u64)>) -> Result<Vec<Vec<u8>>> {
        self.with(move |this| {
            let read = |(path, size): &(PathBuf, u64)| {
                let mut content = Vec::new();
                this.open(path)?.take(size + 1).read_to_end(&mut content).map_err(|error| io_error(path, &error))?;
                this.tree.rules.content(path, &content)?;
                if content.len() as u64 == *size { Ok(content) } else { Err(bulk::changed(path)) }
            };
            files.iter().map(read).collect()
        })
        .await
    }

    async fn stream(&self, path: &Path) -> Result<Box<dyn Source>> {
        let path = path.to_owned();
        let open =
            move |this: &Self| FileSource::new(this.open(&path)?, &path).map_err(|error| io_error(&path, &error));
        Ok(Box::new(self.with(open).await?))
    }

    async fn apply(&self, changes: Vec<Change>) -> (usize, Result<()>) {
        let applied = self.with(move |this| {
            let failure = changes.iter().enumerate().find_map(|(at, change)| Some((at, this.apply_one(change).err()?)));
            Ok(failure.map_or((changes.len(), Ok(())), |(at, error)| (at, Err(error))))
        });
        applied.await.unwrap_or_else(|error| (0, Err(error)))
    }

    async fn store(&self, path: &Path, placing: Placing, flow: &mut Flow) -> Result<()> {
        let (first, last) = (path.to_owned(), path.to_owned());
        let (scratch, file) = self.with(move |this| this.scratch(&first)).await?;
        let file = flow.drain_into(file, path).await?;
        blocking(move || scratch.place(&file, &last, placing)).await
    }
}
