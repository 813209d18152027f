//! A PDF's text.

mod pages;

use serde::{Deserialize, Serialize};
use superagent_core::{Call, Code, Result, ToolError};

use crate::parsing::{self, Role};

#[derive(Serialize, Deserialize)]
pub(super) struct Wanted {
    /// Pages count from 1, and include `last`.
    pub first: usize,
    pub last: usize,
    pub skip_bytes: usize,
    pub budget: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Extract {
    pub text: String,
    pub total_pages: usize,
    /// The page, and the offset in it, where the text was cut.
    pub next: Option<(usize, usize)>,
}

#[derive(Serialize, Deserialize)]
enum Unreadable {
    Encrypted,
    Malformed,
}

pub(super) async fn extract(bytes: &[u8], wanted: &Wanted, name: &str, call: &Call) -> Result<Extract> {
    let wanted = serde_json::to_string(wanted).map_err(ToolError::internal)?;
    let answer = parsing::ask(Role::InternalPdfReader, &wanted, bytes, call).await?;
    let answer =
        answer.ok_or_else(|| Code::Timeout.because(format!("{name} takes too long to read. Ask for fewer pages.")))?;
    let problem = match serde_json::from_slice(&answer) {
        Ok(Ok(extract)) => return Ok(extract),
        Ok(Err(Unreadable::Encrypted)) => "needs a password. Ask for a copy without one",
        Ok(Err(Unreadable::Malformed)) => "is a damaged PDF. Ask for another copy",
        Err(_) => "is damaged, or needs too much memory. Try fewer pages, or a command such as pdftotext",
    };
    Err(Code::UnsupportedOperation.because(format!("{name} {problem}.")))
}

pub(crate) fn answer(bytes: &[u8], wanted: &str) -> std::io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&pages::extract(bytes, &serde_json::from_str(wanted)?))?)
}
