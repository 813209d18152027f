//! The options of the short verbs, which work on a project's files, commands and Git.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

#[derive(Debug, Subcommand)]
pub enum Work {
    /// Print a file's exact bytes
    Read(ReadFile),
    /// Store standard input as a file; `undo` takes it back
    Write(WriteFile),
    /// Apply the patch on standard input, all or nothing
    Patch(ApplyPatch),
    /// Run a command in a project's sandbox, and exit with its code
    Exec(Exec),
    /// Search a project's files, and exit with 1 if nothing matches
    Rg(Rg),
    /// Clone a repository or reuse its checkout, register it, and start a new branch
    Open(OpenRepository),
    /// Push a snapshot of uncommitted work, leaving the branch, the index and the files alone
    Sync(SyncWork),
    /// Pull requests on GitHub, through gh
    #[command(subcommand)]
    Pr(Pr),
}

#[derive(Debug, Args)]
pub struct InProject {
    /// The project; paths start from its root [default: the one you are in, from the current folder]
    #[arg(long, value_name = "ID")]
    pub project: Option<String>,
    /// Start paths from this folder of the project instead
    #[arg(short = 'C', long, value_name = "DIR")]
    pub cwd: Option<String>,
}

#[derive(Debug, Args)]
pub struct ReadFile {
    pub path: String,
    /// Only these lines, counted from 1: 10:20, 10:, :20 or 10
    #[arg(long, value_name = "FIRST:LAST", value_parser = line_range)]
    pub lines: Option<(u64, u64)>,
    #[command(flatten)]
    pub place: InProject,
}

#[derive(Debug, Args)]
pub struct WriteFile {
    pub path: String,
    /// Take the content from standard input
    #[arg(long, required = true)]
    pub stdin: bool,
    #[command(flatten)]
    pub place: InProject,
}

#[derive(Debug, Args)]
pub struct ApplyPatch {
    /// The file, if the patch names none
    pub path: Option<String>,
    /// Take the patch from standard input
    #[arg(long, required = true)]
    pub stdin: bool,
    #[command(flatten)]
    pub place: InProject,
}

#[derive(Debug, Args)]
pub struct Exec {
    /// Let it reach the internet
    #[arg(long)]
    pub network: bool,
    /// Stop it after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub timeout: Option<Duration>,
    /// Don't pass standard input on
    #[arg(short, long)]
    pub no_stdin: bool,
    #[command(flatten)]
    pub place: InProject,
    /// A program and its arguments, or one shell line
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Rg {
    /// A regular expression
    pub pattern: String,
    /// Files and folders to search [default: where paths start]
    pub paths: Vec<String>,
    /// Match either letter case
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Take the pattern literally
    #[arg(short = 'F', long)]
    pub fixed_strings: bool,
    /// Only files that match, or with a leading ! that don't; can be repeated
    #[arg(short, long)]
    pub glob: Vec<String>,
    /// Print only the files' paths
    #[arg(short = 'l', long)]
    pub files_with_matches: bool,
    // Typed out of habit: lines are always numbered.
    #[arg(short = 'n', long = "line-number", hide = true)]
    _line_number: bool,
    #[command(flatten)]
    pub place: InProject,
}

#[derive(Debug, Args)]
pub struct OpenRepository {
    #[arg(value_name = "GIT_URL")]
    pub url: String,
    /// The branch, tag or commit to start from [default: the remote's default branch]
    #[arg(long = "ref", value_name = "REF")]
    pub revision: Option<String>,
    /// The new branch [default: superagent/DATE-TIME]
    #[arg(short, long, value_name = "NAME")]
    pub branch: Option<String>,
    /// The project to reuse, or the new one's id [default: from the URL]
    #[arg(long, value_name = "ID")]
    pub project: Option<String>,
    /// The checkout's folder [default: ~/superagent-projects/ID]
    #[arg(long, value_name = "DIR")]
    pub dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct SyncWork {
    /// Compare the work with the remote's snapshot, and change nothing
    #[arg(long)]
    pub status: bool,
    /// Replace a snapshot that came from another checkout
    #[arg(long, conflicts_with = "status")]
    pub force: bool,
    /// A pinned remote [default: the branch's]
    #[arg(long, value_name = "NAME")]
    pub remote: Option<String>,
    #[command(flatten)]
    pub place: InProject,
}

#[derive(Debug, Subcommand)]
pub enum Pr {
    /// Push the current branch, and open a pull request for it
    Create(CreatePr),
}

#[derive(Debug, Args)]
pub struct CreatePr {
    /// [default: the last commit's subject]
    #[arg(short, long, allow_hyphen_values = true)]
    pub title: Option<String>,
    /// [default: the last commit's body, if there is no --title]
    #[arg(short, long, allow_hyphen_values = true)]
    pub body: Option<String>,
    /// The branch to merge into [default: the repository's default one]
    #[arg(short = 'B', long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// Mark it as a draft
    #[arg(short, long)]
    pub draft: bool,
    /// The repository to merge into [default: the remote's]
    #[arg(short = 'R', long, value_name = "[HOST/]OWNER/NAME")]
    pub repo: Option<String>,
    /// The pinned remote to push to [default: the branch's]
    #[arg(long, value_name = "NAME")]
    pub remote: Option<String>,
    #[command(flatten)]
    pub place: InProject,
}

fn line_range(typed: &str) -> Result<(u64, u64), &'static str> {
    let (first, last) = typed.split_once([':', '-', ',']).unwrap_or((typed, typed));
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
    let range = bound(first, 1).zip(bound(last, u64::MAX)).filter(|(first, last)| (1..=*last).contains(first));
    range.ok_or("use FIRST:LAST, such as 10:20, with lines counted from 1")
}
