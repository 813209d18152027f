//! What every form of patch is read into, and telling the forms apart.

use superagent_core::{Code, Result, ToolError};

use super::hunk::Hunk;
use super::{blocks, envelope, unified};

const MAX_LINES: usize = 200_000;

/// What a patch does to one file.
#[derive(Debug, Default)]
pub(super) struct FilePatch<'p> {
    pub path: Option<String>,
    pub action: Action,
    pub hunks: Vec<Hunk<'p>>,
    /// The patch also sets the file's mode, which no file tool changes.
    pub sets_mode: bool,
    pub expected_hash: Option<&'p str>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) enum Action {
    #[default]
    Update,
    Add,
    Delete,
    MoveTo(String),
    CopyTo(String),
}

/// The first line that belongs to a form decides, since a patch's content may quote another form.
pub(super) fn parse(patch: &str) -> Result<Vec<FilePatch<'_>>> {
    let patch = patch.trim_start_matches('\u{feff}');
    let mut lines: Vec<&str> = patch.split_terminator('\n').take(MAX_LINES + 1).collect();
    if lines.len() > MAX_LINES {
        return Err(Code::TooLarge.because(format!("The patch has over {MAX_LINES} lines. Split it.")));
    }
    let opens = |line: &&str| envelope::opens(line) || blocks::opens(line) || unified::opens(line);
    let Some(first) = lines.iter().copied().find(opens) else {
        return Err(Code::InvalidArguments.because(
            "This is not a patch. Send a unified diff with `@@` hunks, a `*** Begin Patch` text, or `<<<<<<< SEARCH` blocks.",
        ));
    };
    // A CR on a line of the form itself says how the patch was saved, and nothing about the files.
    if first.ends_with('\r') {
        lines.iter_mut().for_each(|line| *line = line.strip_suffix('\r').unwrap_or(line));
    }
    let files = if envelope::opens(first) {
        envelope::parse(&lines)
    } else if blocks::opens(first) {
        blocks::parse(&lines)
    } else {
        unified::parse(&lines)
    }?;
    let is_idle = |file: &FilePatch| file.action == Action::Update && file.hunks.is_empty() && !file.sets_mode;
    if files.is_empty() || files.iter().any(is_idle) {
        return Err(Code::InvalidArguments.because("The patch, or a file in it, has no hunk. Send it whole."));
    }
    Ok(files)
}

/// `index` counts the patch's lines from 0.
pub(super) fn malformed(index: usize, problem: &str) -> ToolError {
    Code::InvalidArguments.because(format!("Line {} of the patch {problem}.", index + 1))
}
