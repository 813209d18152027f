//! The options of `push` and `pull`.

use std::path::PathBuf;

use clap::Args;

#[derive(Debug, Args)]
pub struct Push {
    /// A file or folder on this machine
    pub local: PathBuf,
    /// What becomes its copy in the project [default: its name, in the root]
    pub remote: Option<String>,
    #[command(flatten)]
    pub terms: TransferTerms,
}

#[derive(Debug, Args)]
pub struct Pull {
    /// A file or folder in the project
    pub remote: String,
    /// What becomes its copy on this machine [default: its name, in the current folder]
    pub local: Option<PathBuf>,
    #[command(flatten)]
    pub terms: TransferTerms,
}

#[derive(Debug, Args)]
pub struct TransferTerms {
    /// The project at the other end
    #[arg(long, value_name = "ID")]
    pub project: String,
    /// Also delete what the source lacks
    #[arg(long)]
    pub delete: bool,
    /// Only say what would change
    #[arg(long)]
    pub dry_run: bool,
    /// Neither copy nor delete what matches; can be repeated
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
}
