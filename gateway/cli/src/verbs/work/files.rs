//! `read`, `write` and `patch`.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};
use superagent_server::{Code, MAX_FILE_BYTES, SPOOL_FOLDER, StateDir};
use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;

use super::{Route, print, utf8};
use crate::args::{ApplyPatch, ReadFile, WriteFile};
use crate::client::{Client, text_of};
use crate::failure::{Failure, Result};
use crate::report::{Format, Report};

const JSON_BYTES: usize = 64 << 20;
/// Escaped as JSON, it still fits a message.
const PATCH_BYTES: usize = 8 << 20;

/// A file that carries content to or from the gateway, and its name.
fn spool() -> Result<(NamedTempFile, Value)> {
    let folder = StateDir::from_environment()?.folder(SPOOL_FOLDER)?;
    let file = tempfile::Builder::new().prefix("").rand_bytes(16).tempfile_in(folder)?;
    let name = json!(file.path().file_name().and_then(|name| name.to_str()));
    Ok((file, name))
}

pub async fn read(client: &Client, ReadFile { path, lines, place }: ReadFile, format: Format) -> Result<Report> {
    let (route, (file, name)) = (Route::of(client, place).await?, spool()?);
    let mut fields = client.record("owner_read", route.with(json!({ "path": path, "spool": name }))).await?;
    if format == Format::Text {
        return each_part(file.as_file(), lines, print).map(|()| Report::default());
    }
    let mut content = Vec::new();
    each_part(file.as_file(), lines, |part| {
        content.extend(part);
        Ok(content.len() <= JSON_BYTES)
    })?;
    if content.len() > JSON_BYTES {
        let message = format!("--json holds at most {} MiB. Leave it out, or pass --lines.", JSON_BYTES >> 20);
        return Err(Failure::new(Code::TooLarge, message));
    }
    let (encoding, content) = match String::from_utf8(content) {
        Ok(text) => ("utf-8", text),
        Err(binary) => ("base64", data_encoding::BASE64.encode(binary.as_bytes())),
    };
    (fields["encoding"], fields["content"]) = (encoding.into(), content.into());
    Ok(Report::new(fields, ""))
}

/// Hands `take` the bytes of `lines`, a buffer at a time, while it wants more.
fn each_part(file: &File, lines: Option<(u64, u64)>, mut take: impl FnMut(&[u8]) -> Result<bool>) -> Result<()> {
    let (first, last) = lines.unwrap_or((1, u64::MAX));
    let (mut reader, mut line) = (BufReader::with_capacity(256 << 10, file), 1);
    loop {
        let buffer = reader.fill_buf()?;
        let (mut start, mut end) = (0, if lines.is_some() { 0 } else { buffer.len() });
        for piece in buffer[end..].split_inclusive(|byte| *byte == b'\n') {
            start += if line < first { piece.len() } else { 0 };
            end += if line <= last { piece.len() } else { 0 };
            line += u64::from(piece.ends_with(b"\n"));
        }
        if buffer.is_empty() || !take(&buffer[start..end])? || line > last {
            return Ok(());
        }
        reader.consume(end);
    }
}

/// Standard input, up to one byte past `limit`.
async fn input(limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    tokio::io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes).await?;
    Ok(bytes)
}

pub async fn write(client: &Client, WriteFile { path, place, .. }: WriteFile) -> Result<Report> {
    let route = Route::of(client, place).await?;
    let content = input(MAX_FILE_BYTES).await?;
    let (mut file, name) = spool()?;
    file.write_all(&content)?;
    edit(client, "superagent_owner_write", route.with(json!({ "path": path, "spool": name }))).await
}

pub async fn patch(client: &Client, ApplyPatch { path, place, .. }: ApplyPatch) -> Result<Report> {
    let starts_here = place.project.is_none() && place.cwd.is_none() && path.is_none();
    let mut route = Route::of(client, place).await?;
    let patch = input(PATCH_BYTES).await?;
    if patch.len() > PATCH_BYTES {
        return Err(Failure::new(Code::TooLarge, format!("The patch is over {} MiB. Split it.", PATCH_BYTES >> 20)));
    }
    let patch = String::from_utf8(patch).map_err(|_| Failure::usage("The patch is not UTF-8. Convert it."))?;
    let patch = patch.trim_start_matches('\u{feff}');
    if starts_here && patch.lines().any(|line| line.starts_with("diff --git ")) {
        route.folder = repository_around(&route.folder)?;
    }
    let arguments = json!({ "patchContent": patch, "filePath": path });
    edit(client, "superagent_apply_patch", route.with(arguments)).await
}

/// Where Git's paths start. That and `folder`, the current one, are from the project's root.
fn repository_around(folder: &str) -> Result<String> {
    let Some(steps) = std::env::current_dir()?.ancestors().position(|above| above.join(".git").exists()) else {
        return Ok(folder.to_owned());
    };
    utf8(std::path::Path::new(folder).ancestors().nth(steps).ok_or_else(|| {
        Failure::usage(
            "The patch's paths start above the project. Make it with `git diff --relative`, and pass `-C .`.",
        )
    })?)
}

async fn edit(client: &Client, tool: &str, arguments: Value) -> Result<Report> {
    let result = client.call(tool, arguments).await.map_err(|failure| Failure::new(failure.code, failure.message))?;
    let fields = result.meta.as_ref().and_then(|meta| meta.get("superagent")).cloned();
    Ok(Report::new(fields.unwrap_or_default(), text_of(&result)))
}
