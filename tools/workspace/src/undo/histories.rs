//! One history for each machine, with a lock of its own. So a host that is slow or gone holds up no other.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use superagent_core::{Call, Result, ToolError};
use superagent_host::tree::Node;

use super::{Checkpoint, History, Selection, Snapshot, Turn};

pub struct Histories {
    local: History,
    /// Holds a folder for each SSH host.
    hosts: PathBuf,
    remote: Mutex<HashMap<PathBuf, History>>,
}

impl Histories {
    pub(crate) async fn open(folder: &Path) -> Result<Self> {
        let histories =
            Self { local: History::new(folder, false), hosts: folder.join("hosts"), remote: Mutex::default() };
        histories.local.tend().await?;
        let remote = histories.all_remote();
        tokio::spawn(async move {
            for history in remote {
                let _ = history.tend().await;
            }
        });
        Ok(histories)
    }

    fn in_folder(&self, folder: PathBuf) -> History {
        self.remote.lock().entry(folder).or_insert_with_key(|folder| History::new(folder, true)).clone()
    }

    fn all_remote(&self) -> Vec<History> {
        self.hosts.read_dir().into_iter().flatten().flatten().map(|entry| self.in_folder(entry.path())).collect()
    }

    /// That of the machine which `call`'s project is on.
    pub(super) fn of(&self, call: &Call) -> Result<History> {
        let Some(target) = call.permit()?.project().ssh() else { return Ok(self.local.clone()) };
        let name = Node::file(target.machine().as_bytes(), 0);
        let folder = self.hosts.join(&name.hash().unwrap_or_default()[..16]);
        std::fs::create_dir_all(&folder).map_err(ToolError::internal)?;
        Ok(self.in_folder(folder))
    }

    /// Waits for other edits, and puts right what a process that died left in `call`'s project.
    pub(crate) async fn turn(&self, call: &Call) -> Result<Turn> {
        self.of(call)?.turn(call).await
    }

    /// Taken before a command that can write. `None` where there is nothing to take.
    pub async fn snapshot(&self, call: &Call, label: &str) -> Result<Option<Snapshot>> {
        self.of(call)?.snapshot(call, label).await
    }

    /// The changes that `selection` could mean, in any project, newest first. A command that was
    /// interrupted is among them, though it may turn out to have changed nothing. So is one that
    /// still runs, unless the undo is forced past it.
    pub async fn candidates(&self, selection: &Selection, force: bool) -> Result<Vec<Checkpoint>> {
        let mut all = self.local.candidates(selection, force).await?;
        for history in self.all_remote() {
            // Merged, not sorted: each history knows its own order better than the clock does.
            let mut position = 0;
            for checkpoint in history.candidates(selection, force).await? {
                position += all[position..].iter().take_while(|other| other.at > checkpoint.at).count();
                all.insert(position, checkpoint);
                position += 1;
            }
        }
        Ok(all)
    }
}
