//! `core`, `service`, `backup`, `restore` and the manual pages.

mod backup;
mod restart;
mod service;

use std::path::Path;

use clap::CommandFactory;
use serde_json::json;

use crate::args::{Cli, Core, Operations, Service};
use crate::failure::Result;
use crate::report::Report;

pub async fn run(verb: Operations) -> Result<Report> {
    match verb {
        Operations::Core(Core::Status { port }) => restart::status(port).await,
        Operations::Core(Core::Restart(options)) => restart::restart(options).await,
        Operations::Service(Service::Install(options)) => service::install(*options).await,
        Operations::Service(Service::Uninstall(managed)) => service::uninstall(managed).await,
        Operations::Backup { file, force } => backup::back_up(file.as_deref(), force).await,
        Operations::Restore { file, dry_run } => backup::restore(&file, dry_run).await,
        Operations::Manual { folder } => manual(&folder),
    }
}

fn manual(folder: &Path) -> Result<Report> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(Cli::command(), folder)?;
    Ok(Report::new(
        json!({ "folder": folder.to_string_lossy() }),
        format!("Wrote the pages into {}.", folder.display()),
    ))
}
