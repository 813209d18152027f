//! `superagent agents`.

use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub enum Agents {
    /// Show every connection's terminal sessions and jobs
    #[command(alias = "ls")]
    List,
    /// Watch a terminal session and type into it; Ctrl-b d detaches
    Attach {
        /// Its name or id
        name: String,
    },
    /// End a terminal session or a job
    Stop {
        /// Its name or id
        name: String,
    },
    /// Show the coding CLIs that can be granted
    Profiles,
}
