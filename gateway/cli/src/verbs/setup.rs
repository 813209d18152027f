//! `setup search` and `setup vision`.

use std::io::{IsTerminal, Write};
use std::path::Path;

use serde_json::json;
use superagent_onnx::{Detector, Encoder, Error, SENTENCE_MODEL, runtime};
use superagent_server::{StateDir, expand_home};

use super::transfer::bar;
use crate::failure::{Failure, Result};
use crate::report::{Format, Report};

pub async fn search(from: Option<&Path>, format: Format) -> Result<Report> {
    let folder = StateDir::from_environment()?.folder(superagent_onnx::FOLDER)?;
    let show = status_line(format);
    let installed = install(from, &folder, &show).await;
    show("");
    let library = installed.map_err(failed)?.library;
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
    let runtime = provide_runtime(folder, show).await?;
    Encoder::open(folder, 1)?.embed("A trial, so that a fault shows now.")?;
    Ok(runtime)
}

pub async fn vision(file: &Path, format: Format) -> Result<Report> {
    let file = expand_home(file);
    if !file.is_file() {
        return Err(Failure::new("setup_failed", format!("{} is not a file. Name an ONNX model.", file.display())));
    }
    let folder = StateDir::from_environment()?.folder(superagent_onnx::FOLDER)?;
    let show = status_line(format);
    let runtime = provide_runtime(&folder, &show).await;
    show("");
    let library = runtime.map_err(failed)?.library;
    let kind = Detector::install(&file, &folder).map_err(failed)?.to_string();
    let (library, model) = (library.to_string_lossy(), Detector::file(&folder));
    let model = model.to_string_lossy();
    Ok(Report::new(
        json!({ "detector": kind, "file": model, "runtime": library }),
        format!(
            "The detector is on now, in running servers too.\nFormat   {kind}\nModel    {model}\nRuntime  {library}"
        ),
    ))
}

async fn provide_runtime(folder: &Path, show: impl Fn(&str)) -> Result<runtime::Runtime, Error> {
    if let Err(Error::NoRuntime(_)) = runtime::load(folder) {
        show("Installing ONNX Runtime with pip…");
        runtime::install(folder).await?;
    }
    runtime::load(folder)
}

fn status_line(format: Format) -> impl Fn(&str) {
    let is_watched = format == Format::Text && std::io::stderr().is_terminal();
    move |line: &str| {
        if is_watched {
            let _ = write!(std::io::stderr(), "\r{line}\x1b[K");
        }
    }
}

fn failed(error: Error) -> Failure {
    Failure::new("setup_failed", error.to_string())
}
