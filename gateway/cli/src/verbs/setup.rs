//! `setup search`.

use std::io::{IsTerminal, Write};
use std::path::Path;

use serde_json::json;
use superagent_onnx::{Encoder, Error, SENTENCE_MODEL, runtime};
use superagent_server::{StateDir, expand_home};

use super::transfer::bar;
use crate::failure::{Failure, Result};
use crate::report::{Format, Report};

pub async fn search(from: Option<&Path>, format: Format) -> Result<Report> {
    let folder = StateDir::from_environment()?.folder(superagent_onnx::FOLDER)?;
    let is_watched = format == Format::Text && std::io::stderr().is_terminal();
    let show = |line: &str| {
        if is_watched {
            let _ = write!(std::io::stderr(), "\r{line}\x1b[K");
        }
    };
    let installed = install(from, &folder, show).await;
    show("");
    let library = installed.map_err(|error| Failure::new("setup_failed", error.to_string()))?.library;
    let (library, home) = (library.to_string_lossy(), SENTENCE_MODEL.home(&folder));
    let home = home.to_string_lossy();
    Ok(Report::new(
        json!({ "ranking": "hybrid", "model": SENTENCE_MODEL.repository, "folder": home, "runtime": library }),
        format!("Search is hybrid now, in running servers too.\nModel    {home}\nRuntime  {library}"),
    ))
}

async fn install(from: Option<&Path>, folder: &Path, show: impl Fn(&str)) -> Result<runtime::Runtime, Error> {
    match from {
        Some(source) => SENTENCE_MODEL.copy_from(&expand_home(source), folder)?,
        None => {
            let progress = |bytes, total| show(&bar(&json!({ "bytes": bytes, "totalBytes": total })));
            SENTENCE_MODEL.download(folder, progress).await?;
        }
    }
    if let Err(Error::NoRuntime(_)) = runtime::load(folder) {
        show("Installing ONNX Runtime with pip…");
        runtime::install(folder).await?;
    }
    Encoder::open(folder)?.embed("A trial, so that a fault shows now.")?;
    runtime::load(folder)
}
