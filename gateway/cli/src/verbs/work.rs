//! The short verbs, for people and scripts.

mod exec;
mod files;
mod open;
mod pull_request;
mod search;
mod sync;

use std::io::{ErrorKind, Write};
use std::path::Path;

use serde_json::{Value, json};
use superagent_server::Code;

use crate::args::{InProject, Pr, Work};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Format, Report, items, plain};

/// What is left to print, and the exit code, which for `exec` can be any.
struct Ended(Report, u8);

impl From<Report> for Ended {
    fn from(report: Report) -> Self {
        Self(report, 0)
    }
}

pub async fn run(verb: Work, format: Format) -> Result<Report> {
    let client = Client::owner().await?;
    let ended = match verb {
        Work::Read(options) => files::read(&client, options, format).await.map(Ended::from),
        Work::Write(options) => files::write(&client, options).await.map(Ended::from),
        Work::Patch(options) => files::patch(&client, options).await.map(Ended::from),
        Work::Exec(options) => exec::run(&client, options, format).await,
        Work::Rg(options) => search::run(&client, options, format).await,
        Work::Open(options) => open::run(&client, options).await.map(Ended::from),
        Work::Sync(options) => sync::run(&client, options).await.map(Ended::from),
        Work::Pr(Pr::Create(options)) => pull_request::create(&client, options).await.map(Ended::from),
    };
    client.close().await;
    match ended? {
        Ended(report, 0) => Ok(report),
        Ended(report, code) => {
            format.print(&report);
            std::process::exit(code.into())
        }
    }
}

/// A project, and the folder in it that paths start from.
struct Route {
    project: String,
    folder: String,
}

impl Route {
    /// Unlike `mcp call`, it never falls back on a default project: `exec -- rm -r build` must not land in one.
    async fn of(client: &Client, InProject { project, cwd }: InProject) -> Result<Self> {
        let cwd = cwd.unwrap_or_default();
        if let Some(project) = project {
            if project.trim().is_empty() {
                return Err(Failure::usage("--project is empty. Name a project, or leave it out."));
            }
            return Ok(Self { project, folder: cwd });
        }
        let (here, listed) = (std::env::current_dir()?, client.record("list_projects", json!({})).await?);
        let around = items(&listed["projects"])
            .iter()
            .filter_map(|project| Some((project, here.strip_prefix(project["root"].as_str()?).ok()?)));
        let (project, inside) = around.min_by_key(|(_, inside)| inside.as_os_str().len()).ok_or_else(|| {
            Failure::new(
                Code::UnknownProject,
                "This folder is in no project. Pass --project, or register it: superagent mcp project add ID .",
            )
        })?;
        Ok(Self { project: plain(&project["id"]), folder: utf8(&inside.join(cwd))? })
    }

    fn with(&self, mut arguments: Value) -> Value {
        (arguments["projectId"], arguments["cwd"]) = (json!(self.project), json!(self.folder));
        arguments
    }
}

fn utf8(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| Failure::usage("The path is not UTF-8."))
}

/// Writes to standard output, and says whether it still has a reader.
fn print(bytes: &[u8]) -> Result<bool> {
    let mut output = std::io::stdout().lock();
    match output.write_all(bytes).and_then(|()| output.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// A failure that an exit code tells, with no message for a person.
fn quietly(failure: &Failure, exit_code: u8, mut fields: Value, format: Format) -> Ended {
    (fields["ok"], fields["code"], fields["error"]) = (json!(false), json!(failure.code), json!(failure.message));
    Ended(if format == Format::Json { Report::new(fields, "") } else { Report::default() }, exit_code)
}
