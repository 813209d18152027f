//! The verbs under `superagent store`.

use clap::Subcommand;

// Stores are plain strings here, since clap would repeat one that it can't parse, password and all.
#[derive(Debug, Subcommand)]
pub enum Store {
    /// Show which store this state folder uses
    Status,
    /// Copy all that one store holds into another
    Copy {
        /// `sqlite`, a postgres:// URL, or `-` to read it from standard input
        from: String,
        /// The same
        to: String,
        /// Delete what TO holds
        #[arg(long)]
        replace: bool,
    },
}
