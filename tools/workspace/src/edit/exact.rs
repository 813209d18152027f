//! Giving a file bytes that no encoding has touched.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use superagent_core::boundary::holds_private_key;
use superagent_core::{Call, Code, Output, Result, ToolError};
use superagent_host::blocking;

use super::plan::Plan;
use super::step::quoted;
use super::{Draft, Edit};
use crate::Workspaces;
use crate::undo::Checkpoint;

struct Exact<'a> {
    path: &'a str,
    content: Arc<[u8]>,
}

impl Edit for Exact<'_> {
    async fn draft(&self, draft: &mut Draft) -> Result<String> {
        draft.may_show = false;
        draft.file(self.path).await?.after = Some(Arc::clone(&self.content));
        Ok(format!("Wrote {} bytes.", self.content.len()))
    }
}

/// An edit like any other: journaled, and undoable.
pub async fn write_exactly(workspaces: &Workspaces, call: &Call, path: &str, content: Vec<u8>) -> Result<Output> {
    super::run(&Exact { path, content: content.into() }, workspaces, call).await
}

/// A file that takes the place of no other.
pub struct NewFile {
    given: String,
    path: PathBuf,
    content: Arc<[u8]>,
}

impl Edit for NewFile {
    async fn draft(&self, draft: &mut Draft) -> Result<String> {
        match draft.entry(&self.given).await? {
            entry if entry.kind.is_some() => Err(taken(&entry.path)),
            _ => Exact { path: &self.given, content: Arc::clone(&self.content) }.draft(draft).await,
        }
    }
}

impl NewFile {
    /// Checks all that can be checked, and writes nothing.
    pub async fn plan(call: &Call, path: &str, content: Vec<u8>) -> Result<Self> {
        // The boundary would not let it be renamed, nor be taken back.
        if holds_private_key(&content) {
            return Err(Code::ProtectedPath.because("That file holds a private key. Leave it to the owner."));
        }
        let file = Self { given: path.to_owned(), path: PathBuf::new(), content: content.into() };
        let (draft, ..) = super::prepare(&file, call).await?;
        Ok(Self { path: draft.changes.into_iter().map(|change| change.path).collect(), ..file })
    }

    /// Resolved, from the project's root.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub async fn preview(&self, call: &Call) -> Result<Option<String>> {
        super::rehearse(self, call).await
    }

    /// Gives the id of the checkpoint that undoes it.
    pub async fn create(self, workspaces: &Workspaces, call: &Call, label: &str) -> Result<String> {
        let turn = workspaces.history.turn(call).await?;
        let checkpoint = Checkpoint::new(call, label)?;
        let id = checkpoint.id.clone();
        // Writing replaces what another program has put there since the last look. A move refuses to.
        let staged = self.path.with_file_name(format!(".superagent-{id}.new"));
        let mut plan = Plan::new(&*superagent_host::open(call)?, call).await?;
        let plan = blocking(move || {
            if plan.at(&self.path)?.is_some() {
                return Err(taken(&self.path));
            }
            plan.write(&staged, self.content)?;
            plan.carry(&staged, &self.path).map(|()| plan)
        });
        turn.commit(checkpoint, plan.await?, Vec::new()).await.map(|_| id)
    }
}

fn taken(path: &Path) -> ToolError {
    Code::AlreadyExists.because(format!("{} exists. Choose another path.", quoted(path)))
}
