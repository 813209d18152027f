//! The disk that a repository is on. All that the Git tools do to it without Git goes through here, so that
//! nothing about an SSH project is ever looked up on this machine.
//!
//! Paths are absolute and not judged. Each method is one round trip, so ask for many at once.

mod local;
mod ssh;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use superagent_core::Result;
use superagent_host::{Host, Kind};

pub(super) use self::local::Local;
pub(super) use self::ssh::Ssh;
use super::settings::Settings;

#[async_trait]
pub(super) trait Disk: Send + Sync {
    /// What is at each path. A link there is not followed.
    async fn kinds(&self, paths: &[PathBuf]) -> Result<Vec<Option<Kind>>>;

    /// What each path leads to, with up to `head_bytes` of a regular file.
    async fn follow(&self, paths: &[PathBuf], head_bytes: usize) -> Result<Vec<Option<Found>>>;

    /// How each regular file begins. Empty for anything else.
    async fn heads(&self, paths: &[PathBuf], bytes: usize) -> Result<Vec<Vec<u8>>>;

    async fn larger_than(&self, bytes: u64, paths: &[PathBuf]) -> Result<HashSet<PathBuf>>;

    /// What one configuration file says, without those that it includes.
    async fn settings_in(&self, file: &Path) -> Result<Settings>;

    /// The account that Git runs as, where that is not the owner's. `repository` is for its `includeIf` rules.
    async fn other_account(&self, repository: &Path) -> Result<Option<Account>>;

    /// Names a new folder for one call's use. `state` is where the gateway keeps such things on this machine.
    async fn stand_in(&self, state: &Path) -> Result<Box<dyn StandIn>>;

    /// Makes files and their folders under `root`, in order. It follows no link and overwrites nothing.
    async fn create(&self, root: &Path, files: &[NewFile]) -> Result<()>;

    /// Removes folders under `root` with all that is in them, if they are there. It follows no link.
    async fn remove(&self, root: &Path, folders: &[PathBuf]) -> Result<()>;
}

/// Dropping it removes the folder.
#[async_trait]
pub(super) trait StandIn: Send + Sync {
    fn path(&self) -> &Path;

    /// The folder exists from here on.
    async fn furnish(&self, items: &[(&str, Item)]) -> Result<()>;
}

pub(super) enum Item {
    Folder,
    Link(PathBuf),
    File(Vec<u8>),
    Program(&'static str),
    /// Left out unless the original is a regular file.
    CopyOf(PathBuf),
}

#[derive(Clone)]
pub(super) struct Found {
    /// With no link in it.
    pub real: PathBuf,
    pub kind: Kind,
    pub is_executable: bool,
    pub head: Vec<u8>,
}

impl Found {
    pub fn first_line(&self) -> Option<&str> {
        std::str::from_utf8(&self.head).ok()?.trim_start_matches('\u{feff}').lines().next()
    }
}

pub(super) struct NewFile {
    /// From the root.
    pub path: PathBuf,
    pub line: String,
    /// One that is there already will do.
    pub may_exist: bool,
}

#[derive(Clone, Default)]
pub(super) struct Account {
    pub home: Option<PathBuf>,
    /// `XDG_CONFIG_HOME`.
    pub configuration: Option<PathBuf>,
    /// Its global configuration, which may be trusted.
    pub settings: Settings,
}

impl Account {
    pub fn owner(settings: Settings) -> Self {
        Self {
            home: std::env::home_dir(),
            configuration: std::env::var_os("XDG_CONFIG_HOME").map(Into::into),
            settings,
        }
    }

    /// The setting `key`, with `~/` standing for this account's home.
    pub fn path(&self, settings: &Settings, key: &str) -> Option<PathBuf> {
        let path = settings.get(key)?;
        Some(path.strip_prefix("~/").zip(self.home.as_ref()).map_or(path.into(), |(rest, home)| home.join(rest)))
    }

    pub fn ignore_file(&self) -> Option<PathBuf> {
        let default = self.configuration.clone().or_else(|| Some(self.home.as_ref()?.join(".config")));
        let file = self.path(&self.settings, "core.excludesfile").or_else(|| Some(default?.join("git/ignore")));
        file.filter(|file| file.is_absolute())
    }
}

pub(super) fn of(host: &dyn Host) -> Box<dyn Disk> {
    match host.remote() {
        Some(remote) => Box::new(Ssh::to(&remote.target, &remote.patience)),
        None => Box::new(Local),
    }
}

impl dyn Disk + '_ {
    pub async fn follow_one(&self, path: PathBuf, head_bytes: usize) -> Result<Option<Found>> {
        Ok(self.follow(&[path], head_bytes).await?.pop().flatten())
    }
}
