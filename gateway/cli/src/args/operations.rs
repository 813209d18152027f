//! The verbs that keep an installation running: `core`, `service`, `backup` and `restore`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};

use super::{Serve, at_most_a_day};

#[derive(Debug, Subcommand)]
pub enum Operations {
    /// Look at the server's process, or restart it in place
    #[command(subcommand)]
    Core(Core),
    /// Run the server as a systemd user unit or a launchd agent
    #[command(subcommand)]
    Service(Service),
    /// Save the store, the key, checkpoints and Brains in one private file, while Superagent runs
    Backup {
        /// Where to write it [default: a new file in the state folder's `backups`]
        file: Option<PathBuf>,
        /// Replace the file, or write it inside a project
        #[arg(long)]
        force: bool,
    },
    /// Go back to a backup, while Superagent runs
    Restore {
        /// What `backup` wrote
        file: PathBuf,
        /// Only check the backup
        #[arg(long)]
        dry_run: bool,
    },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
}

#[derive(Debug, Subcommand)]
pub enum Core {
    /// Show the server's process and binary, and what a restart would end
    Status {
        /// The server's port [default: that of the one server]
        #[arg(short, long)]
        port: Option<u16>,
    },
    /// Check the binary, let running calls end, and switch to it. The process id, port, tokens and tunnel stay
    Restart(Restart),
}

#[derive(Debug, Default, Args)]
pub struct Restart {
    /// The server's port [default: that of the one server]
    #[arg(short, long)]
    pub port: Option<u16>,
    /// The binary to switch to [default: the file that the server was started from]
    #[arg(long, value_name = "FILE")]
    pub binary: Option<PathBuf>,
    /// End background commands, jobs, transfers and browsers
    #[arg(long)]
    pub force: bool,
    /// Only check the binary, and name what would end
    #[arg(long)]
    pub dry_run: bool,
    /// Cancel the calls that still run after this long [default: a call's own limit]
    #[arg(long, value_name = "TIME", value_parser = at_most_a_day)]
    pub drain: Option<Duration>,
}

#[derive(Debug, Subcommand)]
pub enum Service {
    /// Write the unit or agent, enable it and start it. Takes the options of `serve`
    Install(Box<Install>),
    /// Stop it and remove it. The state folder stays
    Uninstall(Managed),
}

#[derive(Debug, Args)]
pub struct Install {
    #[command(flatten)]
    pub serve: Serve,
    #[command(flatten)]
    pub managed: Managed,
    /// Print the file, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub struct Managed {
    /// The service manager [default: this system's]
    #[arg(long, value_enum, ignore_case = true)]
    pub manager: Option<Manager>,
    /// Only write or remove the file, and don't call the service manager
    #[arg(long)]
    pub file_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

/// Why a server has started this binary with its own arguments. Releases pass these to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Successor {
    Trial,
    Takeover { console_port: u16 },
}

pub(super) fn successor(typed: &str) -> Result<Successor, std::num::ParseIntError> {
    if typed == "trial" { Ok(Successor::Trial) } else { Ok(Successor::Takeover { console_port: typed.parse()? }) }
}
