//! The verbs that manage upstream servers.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::at_most_a_day;

#[derive(Debug, Subcommand)]
pub enum Upstreams {
    /// Put a local MCP server behind the gate. It runs with your rights
    Add(AddProgram),
    /// Put a remote MCP server behind the gate
    AddHttp(AddHttp),
    /// Add the MCP servers in an IDE's settings file
    Import(Import),
    /// Show the upstream servers. This starts none
    #[command(alias = "ls")]
    List,
    /// Stop an upstream server, forget it, and revoke its grants
    #[command(aliases = ["rm", "delete"])]
    Remove {
        #[arg(value_parser = name)]
        name: String,
    },
    /// Change how an upstream server is treated
    Configure(Configure),
    /// Show what an upstream server has changed since you accepted it
    Refresh {
        /// [default: each one]
        #[arg(value_parser = name)]
        name: Option<String>,
        /// Accept the changes that are shown
        #[arg(long)]
        accept: bool,
        /// Accept them only if they are the ones that were shown with this digest
        #[arg(long, requires_all = ["accept", "name"], allow_hyphen_values = true)]
        digest: Option<String>,
    },
    /// Start an upstream server afresh
    Reconnect {
        #[arg(value_parser = name)]
        name: String,
    },
    /// Show the upstream servers' state and counts, in each running gateway
    Stats {
        #[arg(value_parser = name)]
        name: Option<String>,
    },
}

#[derive(Debug, Args)]
pub struct Treatment {
    /// Keep its tools' names as they are, not NAME_tool
    #[arg(long)]
    pub no_prefix: bool,
    /// Take its word for which tools only read. Otherwise all are dangerous
    #[arg(long)]
    pub trust_annotations: bool,
    /// Pass its questions (elicitation, sampling) to the calling client. It then runs once per connection
    #[arg(long)]
    pub interactive: bool,
}

#[derive(Debug, Args)]
pub struct AddProgram {
    /// 1 to 32 of a-z, 0-9, - and _, starting with a letter
    #[arg(value_parser = name)]
    pub name: String,
    /// A variable for it. KEY alone takes the value from your environment, where other users can't see it
    #[arg(short, long, value_name = "KEY[=VALUE]")]
    pub env: Vec<String>,
    /// The folder that it runs in [default: this one]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    #[command(flatten)]
    pub treatment: Treatment,
    /// The program and its arguments. Everything from here on is the program's
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<String>,
}

#[derive(Debug, Args)]
pub struct AddHttp {
    /// 1 to 32 of a-z, 0-9, - and _, starting with a letter
    #[arg(value_parser = name)]
    pub name: String,
    /// Its MCP endpoint
    pub url: String,
    /// A header for each request. ${env:NAME} in the value is read from your environment, where other users can't see it
    #[arg(short = 'H', long, value_name = "KEY: VALUE")]
    pub header: Vec<String>,
    /// Sign in first, as `mcp login` does
    #[arg(long)]
    pub oauth: bool,
    /// What to ask for: read, write, admin, or OAuth scope names [default: what the server suggests]
    #[arg(long, value_delimiter = ',', requires = "oauth")]
    pub scope: Vec<String>,
    /// Only print the sign-in page's URL
    #[arg(long, requires = "oauth")]
    pub no_browser: bool,
    /// How long to wait for the sign-in
    #[arg(long, value_name = "TIME", value_parser = at_most_a_day, default_value = "5m")]
    pub timeout: Duration,
    #[command(flatten)]
    pub treatment: Treatment,
}

#[derive(Debug, Args)]
pub struct Import {
    /// Of Cursor, Claude Code, Claude Desktop, VS Code, Windsurf, Zed or Codex
    pub file: PathBuf,
    /// Only the servers with these names
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Show what would be added, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub treatment: Treatment,
}

#[derive(Debug, Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Configure {
    #[arg(value_parser = name)]
    pub name: String,
    /// Take its word for which tools only read
    #[arg(long, group = "change", conflicts_with = "no_trust_annotations")]
    pub trust_annotations: bool,
    /// Treat all its tools as dangerous
    #[arg(long, group = "change")]
    pub no_trust_annotations: bool,
    /// Pass its questions to the calling client
    #[arg(long, group = "change", conflicts_with = "no_interactive")]
    pub interactive: bool,
    /// Refuse its questions
    #[arg(long, group = "change")]
    pub no_interactive: bool,
}

/// The gateway judges the rest.
fn name(typed: &str) -> Result<String, std::convert::Infallible> {
    let name = typed.trim().to_ascii_lowercase();
    Ok(name.strip_prefix("upstream:").unwrap_or(&name).to_owned())
}
