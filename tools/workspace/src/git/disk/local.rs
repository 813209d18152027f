//! This machine's disk.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, OpenOptions};
use rustix::fs::{Mode, OFlags};
use superagent_core::{Result, ToolError};
use superagent_host::{Kind, blocking, io_error};
use tempfile::TempDir;

use super::{Account, Disk, Found, Item, NewFile, StandIn};
use crate::git::outside;
use crate::git::settings::{CONFIG_BYTES, Settings};

/// `follow` and `settings_in` never wait, so they need no runtime.
pub struct Local;

#[async_trait]
impl Disk for Local {
    async fn kinds(&self, paths: &[PathBuf]) -> Result<Vec<Option<Kind>>> {
        Ok(paths.iter().map(|path| path.symlink_metadata().ok().as_ref().map(kind_of)).collect())
    }

    async fn follow(&self, paths: &[PathBuf], head_bytes: usize) -> Result<Vec<Option<Found>>> {
        let follow = |path: &PathBuf| {
            let real = path.canonicalize().ok()?;
            let metadata = real.metadata().ok()?;
            let head = if metadata.is_file() { head_of(&real, head_bytes).unwrap_or_default() } else { Vec::new() };
            Some(Found {
                kind: kind_of(&metadata),
                is_executable: metadata.permissions().mode() & 0o111 != 0,
                head,
                real,
            })
        };
        Ok(paths.iter().map(follow).collect())
    }

    async fn heads(&self, paths: &[PathBuf], bytes: usize) -> Result<Vec<Vec<u8>>> {
        let paths = paths.to_vec();
        blocking(move || Ok(paths.iter().map(|path| head_of(path, bytes).unwrap_or_default()).collect())).await
    }

    async fn larger_than(&self, bytes: u64, paths: &[PathBuf]) -> Result<HashSet<PathBuf>> {
        let is_larger = |path: &&PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > bytes);
        Ok(paths.iter().filter(is_larger).cloned().collect())
    }

    async fn settings_in(&self, file: &Path) -> Result<Settings> {
        if !file.metadata().is_ok_and(|file| file.is_file() && file.len() <= CONFIG_BYTES) {
            return Ok(Settings::default());
        }
        let listed = outside::git().args(["config", "--no-includes", "--list", "-z", "--file"]).arg(file).output();
        Ok(Settings::parse(&listed.map_err(ToolError::internal)?.stdout))
    }

    async fn other_account(&self, _repository: &Path) -> Result<Option<Account>> {
        Ok(None)
    }

    async fn stand_in(&self, state: &Path) -> Result<Box<dyn StandIn>> {
        Ok(Box::new(tempfile::Builder::new().prefix("call-").tempdir_in(state).map_err(ToolError::internal)?))
    }

    async fn create(&self, root: &Path, files: &[NewFile]) -> Result<()> {
        files.iter().try_for_each(|file| create(root, file).map_err(|error| io_error(&file.path, &error)))
    }

    async fn remove(&self, root: &Path, folders: &[PathBuf]) -> Result<()> {
        let (root, folders) = (root.to_owned(), folders.to_vec());
        let remove = move |folder: &PathBuf| {
            let removed = folder_of(&root, folder, false).and_then(|(above, name)| above.remove_dir_all(name));
            tolerating(ErrorKind::NotFound, removed).map_err(|error| io_error(folder, &error))
        };
        blocking(move || folders.iter().try_for_each(remove)).await
    }
}

#[async_trait]
impl StandIn for TempDir {
    fn path(&self) -> &Path {
        self.as_ref()
    }

    async fn furnish(&self, items: &[(&str, Item)]) -> Result<()> {
        let place = |(name, item): &(&str, Item)| {
            let path = self.path().join(name);
            match item {
                Item::Folder => fs::create_dir(path),
                Item::Link(target) => symlink(target, path),
                Item::File(content) => fs::write(path, content),
                Item::Program(text) => {
                    fs::write(&path, text).and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o700)))
                }
                Item::CopyOf(original) if original.is_file() => fs::copy(original, path).map(drop),
                Item::CopyOf(_) => Ok(()),
            }
        };
        items.iter().try_for_each(place).map_err(ToolError::internal)
    }
}

fn kind_of(metadata: &fs::Metadata) -> Kind {
    match metadata.file_type() {
        it if it.is_symlink() => Kind::Link,
        it if it.is_dir() => Kind::Folder,
        it if it.is_file() => Kind::File,
        _ => Kind::Special,
    }
}

/// Neither follows a link nor waits on a FIFO, should one have taken the file's place.
fn head_of(path: &Path, bytes: usize) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut head = Vec::new();
    fs::File::from(rustix::fs::open(path, flags, Mode::empty())?).take(bytes as u64).read_to_end(&mut head)?;
    Ok(head)
}

/// The folder that holds `path`, and its name there.
fn folder_of<'p>(root: &Path, path: &'p Path, makes: bool) -> io::Result<(Dir, &'p Path)> {
    let mut names = path.iter();
    let last = names.next_back().ok_or(ErrorKind::InvalidInput)?;
    let folder = names.try_fold(Dir::open_ambient_dir(root, cap_std::ambient_authority())?, |above, name| {
        if makes {
            tolerating(ErrorKind::AlreadyExists, above.create_dir(name))?;
        }
        above.open_dir_nofollow(name)
    })?;
    Ok((folder, Path::new(last)))
}

fn create(root: &Path, file: &NewFile) -> io::Result<()> {
    let (folder, name) = folder_of(root, &file.path, true)?;
    let made = folder.open_with(name, OpenOptions::new().write(true).create_new(true));
    let made = made.and_then(|mut made| writeln!(made, "{}", file.line));
    if file.may_exist { tolerating(ErrorKind::AlreadyExists, made) } else { made }
}

fn tolerating(kind: ErrorKind, outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}
