//! Brain: a connection's own files, artifacts and tasks, outside every project.
//!
//! Each connection has a database to itself, contents included. So no query can reach another's, and
//! an action is one transaction, which preflight runs and takes back.

mod challenge;
mod cleanup;
mod contents;
mod files;
mod jobs;
mod notes;
mod publish;
mod request;
mod sessions;
mod store;
mod tasks;
#[cfg(test)]
mod tests;
mod tool;
mod uploads;

use serde::Serialize;
use serde_json::{Value, json};
use superagent_core::{Entry, Result, ToolError, limits};

use crate::{Delegates, invalid, random_word, sha256};

pub fn tools<S: AsRef<Delegates> + Sync>() -> [Entry<S>; 2] {
    [Entry::of::<request::Request>(), Entry::of::<publish::Publish>()]
}

/// A credential or a challenge. Only its hash is ever stored.
fn secret(prefix: &str) -> Result<String> {
    random_word::<20>(prefix)
}

/// Models send `""` for what they mean to leave out.
fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn required<'a>(argument: &'a Option<String>, name: &str) -> Result<&'a str> {
    given(argument).ok_or_else(|| missing(name))
}

fn missing(name: &str) -> ToolError {
    invalid(format!("This action needs `{name}`."))
}

fn is_plain_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// The first of `rows`, as many as `room` bytes of JSON hold.
fn fitting(rows: impl IntoIterator<Item = impl Serialize>, mut room: usize) -> Vec<Value> {
    let fits = |row: &Value| room.checked_sub(row.to_string().len() + 1).map(|left| room = left).is_some();
    rows.into_iter().map(|row| json!(row)).take_while(fits).collect()
}

/// The rows from `offset` that one reply holds, under `name`.
fn page(name: &str, rows: &[impl Serialize], offset: Option<u32>) -> Value {
    let offset = offset.unwrap_or_default() as usize;
    let shown = fitting(rows.iter().skip(offset), limits::CONTENT_BYTES);
    let next = Some(offset + shown.len()).filter(|next| *next < rows.len());
    json!({ name: shown, "total": rows.len(), "nextOffset": next })
}
