//! Copies of the owner's login and settings, in a home folder that the CLI may have filled with links and pipes.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use serde::Deserialize;
use serde_json::Value;
use superagent_core::{Code, Object, Result, ToolError};

use super::program::resolve_outside;
use super::{Task, settings};

/// Claude Code's `.claude.json` grows with use.
const MOST_BYTES: u64 = 16 << 20;

/// A path under a home folder.
#[derive(Clone, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct Inside(PathBuf);

impl TryFrom<PathBuf> for Inside {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let path = path.strip_prefix("~").unwrap_or(&path);
        let is_inside = path.file_name().is_some() && path.components().all(|it| matches!(it, Component::Normal(_)));
        is_inside.then(|| Self(path.to_owned())).ok_or("the path must be relative to the home folder, without `..`")
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub path: Inside,
    /// Where the owner's is instead: a path, or `$VARIABLE/path` for when that is set.
    from: Option<String>,
    /// The keys that are copied. Without it, all are.
    keep: Option<Vec<String>>,
    set: Option<Object>,
    /// Keys whose values name variables to pass on.
    #[serde(default)]
    pass_named_by: Vec<String>,
}

pub fn in_owners_home(path: &str) -> PathBuf {
    match path.strip_prefix("~/") {
        Some(rest) => std::env::home_dir().unwrap_or_default().join(rest),
        None => path.into(),
    }
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = std::fs::File::options().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path)?;
    if !file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MOST_BYTES) {
        return Err(io::Error::other(format!("it is not a file of at most {} MiB", MOST_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

impl File {
    fn source(&self) -> PathBuf {
        let elsewhere = self.from.as_deref().and_then(|from| match from.strip_prefix('$') {
            None => Some(in_owners_home(from)),
            Some(from) => {
                let (variable, rest) = from.split_once('/').unwrap_or((from, ""));
                Some(Path::new(&std::env::var_os(variable)?).join(rest).components().collect())
            }
        });
        let usual = || std::env::home_dir().unwrap_or_default().join(&self.path.0);
        elsewhere.filter(|path| path.is_absolute()).unwrap_or_else(usual)
    }

    fn fault(&self, what: &str) -> ToolError {
        let name = self.path.0.display();
        Code::ProviderUnavailable
            .because(format!("The owner's {name} {what}. The owner can correct it, or the profile."))
    }

    fn original(&self, task: &Task) -> Result<Option<Vec<u8>>> {
        let source = self.source();
        if !source.is_absolute() || !source.exists() {
            return Ok(None);
        }
        let real = resolve_outside(&source, Some(task.root));
        let real = real.ok_or_else(|| self.fault("is inside this project, where a client can change it"))?;
        read(&real).map(Some).map_err(|error| self.fault(&format!("can't be read: {error}")))
    }

    fn settings(&self, task: &Task) -> Result<Value> {
        let original = self.original(task)?.unwrap_or_default();
        let all = settings::parse(&self.path.0, &original).ok_or_else(|| self.fault("is not well-formed"))?;
        Ok(match &self.keep {
            Some(keys) => settings::select(&all, keys),
            None => all,
        })
    }

    pub fn variables(&self, task: &Task) -> Result<Vec<String>> {
        if self.pass_named_by.is_empty() {
            return Ok(Vec::new());
        }
        Ok(settings::strings(&settings::select(&self.settings(task)?, &self.pass_named_by)))
    }

    fn content(&self, task: &Task) -> Result<Option<Vec<u8>>> {
        if self.set.is_none() && (self.keep.is_none() || !self.source().exists()) {
            return self.original(task);
        }
        let mut kept = self.settings(task)?;
        self.set.iter().for_each(|fixed| settings::overlay(&mut kept, fixed, &|key| task.fill(key)));
        settings::write(&self.path.0, &kept).map(Some).ok_or_else(|| self.fault("can't be rewritten"))
    }

    pub fn copy(&self, task: &Task, home: &Path) -> Result<()> {
        let Some(content) = self.content(task)? else { return Ok(()) };
        let write = || {
            let (folder, name) = (folder_of(home, &self.path, true)?, self.path.name());
            clear(&folder, name)?;
            folder.open_with(name, OpenOptions::new().write(true).create_new(true).mode(0o600))?.write_all(&content)
        };
        write().map_err(|error| {
            let name = self.path.0.display();
            Code::IoError.because(format!("{name} can't be put in the CLI's home folder: {error}. Start anew."))
        })
    }
}

impl Inside {
    fn name(&self) -> &Path {
        Path::new(self.0.file_name().unwrap_or_default())
    }
}

/// Follows no link. With `makes`, whatever stands in a folder's place is replaced.
fn folder_of(home: &Path, path: &Inside, makes: bool) -> io::Result<Dir> {
    let home = Dir::open_ambient_dir(home, ambient_authority())?;
    path.0.parent().into_iter().flatten().try_fold(home, |folder, name| {
        if makes && !folder.symlink_metadata(name).is_ok_and(|it| it.is_dir()) {
            clear(&folder, name.as_ref())?;
            folder.create_dir(name)?;
        }
        folder.open_dir_nofollow(name)
    })
}

fn clear(folder: &Dir, name: &Path) -> io::Result<()> {
    match folder.symlink_metadata(name) {
        Ok(found) if found.is_dir() => folder.remove_dir_all(name),
        Ok(_) => folder.remove_file(name),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

pub fn remove<'a>(home: &Path, paths: impl Iterator<Item = &'a Inside>) {
    for path in paths {
        if let Err(error) = folder_of(home, path, false).and_then(|folder| clear(&folder, path.name()))
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("{} was not removed: {error}", home.join(&path.0).display());
        }
    }
}
