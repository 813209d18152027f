//! What a host has said of its files so far.
//!
//! Work that looks at files is run against this. Where it meets something unknown it gets a guess,
//! and the question is noted. Then all the questions are asked at once, and the work is run again,
//! until it has met nothing unknown. So the local code serves, at one round trip for each level.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use rustix::io::Errno;
use superagent_core::gate::Patience;
use superagent_core::{Code, Result, ToolError};
use tokio::runtime::Handle;

use super::{Link, Part, Script};
use crate::Kind;
use crate::confined::{Folder, IGNORE_FILE_BYTES, IGNORE_FILES, MAX_ENTRIES, Status};

/// Paths on one command line stay under this, which every system takes.
const ARGUMENT_BYTES: usize = 100 << 10;

pub(super) struct View {
    link: Arc<Link>,
    patience: Patience,
    runtime: Handle,
    known: RefCell<Known>,
    wanted: RefCell<Wanted>,
    clock: Cell<Option<Duration>>,
}

#[derive(Default)]
struct Known {
    kinds: HashMap<PathBuf, Part>,
    listings: HashMap<PathBuf, Part>,
    heads: HashMap<PathBuf, Part>,
    statuses: HashMap<PathBuf, Option<Status>>,
    entries: usize,
}

#[derive(Default, PartialEq)]
struct Wanted {
    kinds: BTreeSet<PathBuf>,
    listings: BTreeSet<PathBuf>,
    heads: BTreeMap<u64, BTreeSet<PathBuf>>,
    statuses: BTreeSet<PathBuf>,
}

#[derive(Clone)]
pub(super) struct Listed<'v> {
    view: &'v View,
    pub path: PathBuf,
}

impl View {
    pub fn new(link: &Arc<Link>, patience: Patience) -> Self {
        let (known, wanted, clock) = Default::default();
        Self { link: Arc::clone(link), patience, runtime: Handle::current(), known, wanted, clock }
    }

    pub fn folder(&self, path: &Path) -> Listed<'_> {
        Listed { view: self, path: path.to_owned() }
    }

    /// The host's time before it was first asked for a status.
    pub fn clock(&self) -> Duration {
        self.clock.get().unwrap_or_default()
    }

    /// Whether the work has met something unknown in this run.
    pub fn is_guessing(&self) -> bool {
        *self.wanted.borrow() != Wanted::default()
    }

    /// Blocks.
    pub fn settle<T>(&self, mut work: impl FnMut() -> T) -> Result<T> {
        loop {
            let outcome = work();
            if !self.is_guessing() {
                return Ok(outcome);
            }
            self.fetch()?;
        }
    }

    /// The start of the regular file at `path`.
    pub fn head(&self, path: &Path, most: u64) -> io::Result<Vec<u8>> {
        match self.known.borrow().heads.get(path) {
            Some(part) => content_of(part.clone()),
            None => {
                self.wanted.borrow_mut().heads.entry(most).or_default().insert(path.to_owned());
                Err(ErrorKind::WouldBlock.into())
            }
        }
    }

    pub fn status(&self, path: &Path) -> io::Result<Status> {
        let known = self.known.borrow().statuses.get(path).copied();
        if known.is_none() {
            self.wanted.borrow_mut().statuses.insert(path.to_owned());
        }
        known.flatten().ok_or_else(|| ErrorKind::NotFound.into())
    }

    pub fn fetch(&self) -> Result<()> {
        let Wanted { kinds, listings, heads, statuses } = self.wanted.take();
        let mut script = Script::new("kinds").words(&kinds).text("\nlistings").words(&listings);
        for (most, paths) in &heads {
            script = script.text(&format!("\nheads {most}")).words(paths);
        }
        let groups = command_lines(statuses);
        if !groups.is_empty() {
            script = script.text("\nm \"$(date +%s.%N)\"");
        }
        script = groups.iter().fold(script, |script, paths| script.text("\nstatus").words(paths).text("; m"));

        let mut parts = self.runtime.block_on(self.link.ask(&script, &self.patience))?.into_iter();
        let mut next = || parts.next().ok_or_else(cut_short);
        let known = &mut *self.known.borrow_mut();
        for path in kinds {
            known.kinds.insert(path, next()?);
        }
        for path in listings {
            let listing = next()?;
            known.entries += listing.bytes.find_iter("\0").count();
            known.listings.insert(path, listing);
        }
        for path in heads.into_values().flatten() {
            known.heads.insert(path, next()?);
        }
        if !groups.is_empty() {
            let (seconds, nanos) = time_of(&next()?.mark).unwrap_or_default();
            self.clock.set(self.clock.get().or(Some(Duration::new(seconds.unsigned_abs(), nanos as u32))));
        }
        for paths in groups {
            let printed = next()?.bytes;
            let found: HashMap<_, _> = match &paths[..] {
                [only] => status_of(&printed).map(|(status, _)| (only.as_os_str(), status)).into_iter().collect(),
                _ => (printed.split_str("\n").filter_map(status_of)).map(|(status, name)| (name, status)).collect(),
            };
            known.statuses.extend(paths.iter().map(|path| (path.clone(), found.get(path.as_os_str()).copied())));
        }
        if known.entries > MAX_ENTRIES {
            return Err(Code::TooLarge.because(format!("That has over {MAX_ENTRIES} entries. Name a smaller folder.")));
        }
        Ok(())
    }
}

impl Folder for Listed<'_> {
    /// Guesses a folder, so that the rest of a path is asked about along with it.
    fn kind(&self, name: &OsStr) -> io::Result<Option<Kind>> {
        self.about(name, |part| kind_of(&part.mark)).unwrap_or(Ok(Some(Kind::Folder)))
    }

    fn link(&self, name: &OsStr) -> io::Result<PathBuf> {
        let target = self.about(name, |part| (part.mark == "l").then(|| OsStr::from_bytes(&part.bytes).into()));
        target.flatten().ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn enter(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self { view: self.view, path: self.path.join(name) })
    }

    fn entries(&self) -> io::Result<Vec<(OsString, Kind)>> {
        let known = self.view.known.borrow();
        let Some(listing) = known.listings.get(&self.path) else {
            self.view.wanted.borrow_mut().listings.insert(self.path.clone());
            for name in IGNORE_FILES {
                let _ = self.view.head(&self.path.join(name), IGNORE_FILE_BYTES);
            }
            return Ok(Vec::new());
        };
        kind_of(&listing.mark)?.ok_or(Errno::NOENT)?;
        let entries = listing.bytes.split_str("\0").filter_map(|entry| {
            let (letter, name) = entry.split_at_checked(1)?;
            Some((OsStr::from_bytes(name).to_owned(), kind_of(letter.to_str().ok()?).ok()??))
        });
        // The host is not trusted to give only names.
        let is_name = |name: &OsStr| Path::new(name).file_name() == Some(name);
        let mut entries: Vec<_> = entries.filter(|(name, _)| is_name(name)).collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    fn status(&self, name: &OsStr) -> io::Result<Status> {
        self.view.status(&self.path.join(name))
    }

    fn head(&self, name: &OsStr, most: u64) -> io::Result<Vec<u8>> {
        self.view.head(&self.path.join(name), most)
    }
}

impl Listed<'_> {
    fn about<T>(&self, name: &OsStr, read: impl FnOnce(&Part) -> T) -> Option<T> {
        let path = self.path.join(name);
        let answer = self.view.known.borrow().kinds.get(&path).map(read);
        if answer.is_none() {
            self.view.wanted.borrow_mut().kinds.insert(path);
        }
        answer
    }
}

pub(super) fn cut_short() -> ToolError {
    Code::ProviderUnavailable.because("The host's shell gave only part of an answer. Check its memory and its `sh`.")
}

/// From the letter that the shell's `kind` gives.
pub(super) fn kind_of(letter: &str) -> io::Result<Option<Kind>> {
    Ok(Some(match letter {
        "d" => Kind::Folder,
        "f" => Kind::File,
        "l" => Kind::Link,
        "s" => Kind::Special,
        "n" => return Ok(None),
        _ => return Err(Errno::ACCESS.into()),
    }))
}

/// From a part that the shell's `heads` gives.
pub(super) fn content_of(part: Part) -> io::Result<Vec<u8>> {
    match kind_of(&part.mark)? {
        Some(Kind::File) => Ok(part.bytes),
        Some(_) => Err(io::Error::other("not a regular file")),
        None => Err(Errno::NOENT.into()),
    }
}

/// From what the shell's `status` prints: the status, and the name after it.
pub(super) fn status_of(line: &[u8]) -> Option<(Status, &OsStr)> {
    let [mode, size, links, inode, _user, _group, modified, changed, name] =
        line.splitn_str(9, " ").collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let number = |digits: &[u8]| digits.to_str().ok()?.parse().ok();
    let status = Status {
        mode: u32::from_str_radix(mode.to_str().ok()?, 16).ok()?,
        size: number(size)?,
        links: number(links)?,
        inode: number(inode)?,
        modified: time_of(modified.to_str().ok()?)?,
        changed: time_of(changed.to_str().ok()?)?,
    };
    Some((status, OsStr::from_bytes(name)))
}

/// Not every `stat` and `date` knows nanoseconds.
fn time_of(written: &str) -> Option<(i64, i64)> {
    let (seconds, nanos) = written.split_once('.').unwrap_or((written, ""));
    Some((seconds.parse().ok()?, nanos.parse().ok().filter(|it| (0..1_000_000_000).contains(it)).unwrap_or(0)))
}

/// Groups paths, in order, for programs that print a line for each. One with a newline goes alone.
pub(super) fn command_lines(paths: impl IntoIterator<Item = PathBuf>) -> Vec<Vec<PathBuf>> {
    let (mut groups, mut room) = (Vec::<Vec<_>>::new(), 0_usize);
    for path in paths {
        let bytes = path.as_os_str().as_bytes();
        let cost = if bytes.contains(&b'\n') { ARGUMENT_BYTES } else { bytes.len() + 16 };
        if cost > room {
            groups.push(Vec::new());
            room = ARGUMENT_BYTES;
        }
        room = room.saturating_sub(cost);
        groups.last_mut().into_iter().for_each(|group| group.push(path.clone()));
    }
    groups
}
