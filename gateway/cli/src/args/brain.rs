//! `superagent brain`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Debug, Args)]
pub struct Brain {
    /// Whose Brain, by id or name; a revoked one too [default: your own]
    #[arg(long, short, global = true)]
    pub connection: Option<String>,
    /// Which of its sessions [default: the current one; for search, tasks and clean, all]
    #[arg(long, global = true, value_name = "ID")]
    pub session: Option<String>,
    #[command(subcommand)]
    pub action: Option<BrainAction>,
}

#[derive(Debug, Subcommand)]
pub enum BrainAction {
    /// Show who has a Brain, and its size
    #[command(alias = "ls")]
    List,
    /// Show what takes up a Brain's quota
    Storage,
    /// Show a Brain's sessions
    Sessions,
    /// Show a session's files
    Files { folder: Option<String> },
    /// Print a text file, or save any file
    Read {
        path: String,
        /// Save it here; the file must not exist
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Find files by their path, notes and text
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Show the tasks, or one with its history
    Tasks { id: Option<String> },
    /// Copy a file into a project, as a new file
    Publish {
        path: String,
        /// From the project's root
        destination: String,
        /// [default: the project that you stand in]
        #[arg(long, value_name = "ID")]
        project: Option<String>,
    },
    /// Show what a clean-up would delete, and the command that confirms it
    Clean {
        /// What has not changed for this long [default: 30]
        #[arg(long)]
        days: Option<u16>,
        /// Everything, open tasks included
        #[arg(long, conflicts_with = "days")]
        all: bool,
        /// Delete what the preview with this challenge showed
        #[arg(long, value_name = "CHALLENGE", conflicts_with_all = ["days", "all"])]
        confirm: Option<String>,
    },
}
