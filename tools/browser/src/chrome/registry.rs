//! Which Chromes the gateway's processes have launched. A record counts while its writer holds a lock on it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const RECORD: &str = "launched.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Launched {
    pub pid: u32,
    pub port: u16,
    /// This process launched it.
    pub ours: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    pid: u32,
    port: u16,
    gateway: u32,
}

/// The record counts until the returned file is closed.
pub fn record(scratch: &Path, pid: u32, port: u16) -> io::Result<File> {
    let mut file = tempfile::NamedTempFile::new_in(scratch)?;
    file.as_file().lock()?;
    file.write_all(&serde_json::to_vec(&Record { pid, port, gateway: std::process::id() })?)?;
    Ok(file.persist(scratch.join(RECORD))?)
}

pub fn launched(folder: &Path) -> Vec<Launched> {
    let read = |(_, file): (PathBuf, File)| serde_json::from_reader::<_, Record>(io::BufReader::new(file)).ok();
    let live = records(folder).filter(|(_, file)| !is_abandoned(file)).filter_map(read);
    live.map(|Record { pid, port, gateway }| Launched { pid, port, ours: gateway == std::process::id() }).collect()
}

/// Removes what a power cut left, which no watcher could.
pub fn sweep(folder: &Path) {
    for (scratch, _) in records(folder).filter(|(_, file)| is_abandoned(file)) {
        let _ = fs::remove_dir_all(scratch);
    }
}

fn records(folder: &Path) -> impl Iterator<Item = (PathBuf, File)> {
    let scratches = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    scratches.filter_map(|scratch| File::open(scratch.join(RECORD)).ok().map(|file| (scratch, file)))
}

fn is_abandoned(file: &File) -> bool {
    !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_)))
}
