//! File, search, edit, undo, shell, Git and planning tools, written once against [`superagent_host::Host`].
//! Internal to Superagent: no stable API.

// Calls over SSH nest deeply, and each level holds a copy of the future below it.
#![warn(clippy::large_futures)]

mod commands;
pub mod database;
mod edit;
mod files;
pub mod git;
mod html;
mod lease;
mod lock;
pub mod notes;
mod parsing;
mod patch;
mod text;
pub mod transfer;
pub mod undo;

use std::path::PathBuf;

use superagent_core::Entry;
use superagent_host::Sandbox;

pub use self::edit::exact::{NewFile, write_exactly};
pub use self::html::markdown_of;
pub use self::parsing::run_if_document_reader;

pub use self::commands::Commands;
pub use self::lease::Lease;

/// What the tools share on this machine.
pub struct Workspaces {
    /// This family's own part of the state folder.
    pub folder: PathBuf,
    pub sandbox: Sandbox,
    pub commands: Commands,
    pub transfers: transfer::Transfers,
    pub history: undo::Histories,
    plans: database::Database,
}

impl Workspaces {
    pub async fn open(folder: PathBuf) -> superagent_core::Result<Self> {
        Ok(Self {
            commands: Commands::default(),
            transfers: transfer::Transfers::default(),
            sandbox: Sandbox::new(folder.join("sandbox")),
            history: undo::Histories::open(&folder).await?,
            plans: notes::database(&folder),
            folder,
        })
    }
}

pub fn tools<S: AsRef<Workspaces> + Sync>() -> Vec<Entry<S>> {
    [files::tools(), patch::tools(), undo::tools(), commands::tools(), git::tools(), notes::tools(), transfer::tools()]
        .into_iter()
        .flatten()
        .collect()
}
