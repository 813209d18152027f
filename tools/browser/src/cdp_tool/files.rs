//! Files between a page and a project, which all pass the project's boundary.

use std::io::Read;
use std::path::Path;

use superagent_core::boundary::Access;
use superagent_core::{Call, Code, Output, Result, ToolError, text};
use superagent_host::{Body, Kind, Opened, blocking, io_error};

use super::command::{Action, Command};
use crate::Browsers;

pub const MAX_FILE_BYTES: usize = 32 << 20;

/// Refuses a path before the browser does anything, so that a download is not used up in vain.
pub async fn check(call: &Call, command: &Command) -> Result<()> {
    if let Some(path) = command.output_path() {
        let located = superagent_host::open(call)?.locate(Path::new(path), Access::Write).await?;
        if located.kind == Some(Kind::Folder) || path.ends_with('/') {
            let path = text::quote(path);
            return Err(Code::InvalidArguments.because(format!("{path} is a folder. Name a file in `outputPath`.")));
        }
    }
    if let Action::Upload(_, paths) = &command.action {
        let host = superagent_host::open(call)?;
        let mut total = 0;
        for path in paths {
            total += host.open(Path::new(path), Access::Read).await?.size;
        }
        if total > MAX_FILE_BYTES as u64 {
            return Err(too_large());
        }
    }
    Ok(())
}

/// Each file's name and content.
pub async fn read(call: &Call, paths: &[String]) -> Result<Vec<(String, Vec<u8>)>> {
    let host = superagent_host::open(call)?;
    let mut room = MAX_FILE_BYTES;
    let mut files = Vec::new();
    for given in paths.iter().map(Path::new) {
        let Opened { path, body, .. } = host.open(given, Access::Read).await?;
        let bytes = match body {
            Body::Whole(bytes) => bytes,
            Body::Stream(stream) => {
                blocking(move || {
                    let mut bytes = Vec::new();
                    stream.take(room as u64 + 1).read_to_end(&mut bytes).map_err(|error| io_error(&path, &error))?;
                    Ok(bytes)
                })
                .await?
            }
        };
        room = room.checked_sub(bytes.len()).ok_or_else(too_large)?;
        files.push((given.file_name().unwrap_or_default().to_string_lossy().into_owned(), bytes));
    }
    Ok(files)
}

pub async fn store(browsers: &Browsers, call: &Call, path: &str, bytes: Vec<u8>) -> Result<Output> {
    superagent_workspace::write_exactly(&browsers.workspaces, call, path, bytes).await
}

fn too_large() -> ToolError {
    Code::TooLarge.because(format!("The files are over {} MiB together. Upload fewer.", MAX_FILE_BYTES >> 20))
}
