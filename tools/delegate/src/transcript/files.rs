//! Finding transcripts in a folder that the CLI may have filled with links and pipes.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions};

use super::Dialect;

/// At each depth.
const MOST_ENTRIES: usize = 1000;
const HEAD_BYTES: u64 = 4096;

pub struct Transcripts {
    home: Dir,
    /// Oldest first.
    paths: Vec<PathBuf>,
}

impl Transcripts {
    pub fn find(home: &Path, dialect: &Dialect) -> io::Result<Self> {
        let home = Dir::open_ambient_dir(home, ambient_authority())?;
        let entries_of = |folders: Vec<PathBuf>| -> Vec<PathBuf> {
            let entries = folders.iter().flat_map(|folder| {
                home.read_dir(folder).into_iter().flatten().map_while(Result::ok).map(|it| folder.join(it.file_name()))
            });
            entries.take(MOST_ENTRIES).collect()
        };
        let candidates = (0..=dialect.depth).fold(vec![dialect.folder.into()], |folders, _| entries_of(folders));
        let dated =
            candidates.into_iter().filter(|path| path.extension().is_some_and(|it| it == "jsonl")).filter_map(|path| {
                let (file, mut head) = (open(&home, &path).ok()?, Vec::new());
                (&file).take(HEAD_BYTES).read_to_end(&mut head).ok()?;
                let is_main = head.contains(&b'\n') || head.len() as u64 == HEAD_BYTES;
                let is_main = is_main && !String::from_utf8_lossy(&head).contains(dialect.aside);
                is_main.then_some((file.metadata().ok()?.created().ok(), path))
            });
        let mut dated: Vec<_> = dated.collect();
        dated.sort();
        Ok(Self { paths: dated.into_iter().map(|(_, path)| path).collect(), home })
    }

    pub fn count(&self) -> usize {
        self.paths.len()
    }

    pub fn open(&self, number: usize) -> io::Result<File> {
        open(&self.home, self.paths.get(number).ok_or(io::ErrorKind::NotFound)?)
    }
}

fn open(home: &Dir, path: &Path) -> io::Result<File> {
    let file = home.open_with(path, OpenOptions::new().read(true).nonblock(true).follow(FollowSymlinks::No))?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
}
