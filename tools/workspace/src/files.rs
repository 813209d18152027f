//! The file tools.

mod document;
mod format;
pub(crate) mod pdf;
mod read;
mod replace;
mod search;
mod write;

use superagent_core::{Code, Entry, Result, limits};

use self::document::ReadDocument;
use self::read::ReadFiles;
use self::replace::ReplaceFileContent;
use self::search::{FindFiles, GrepSearch, ListFiles};
use self::write::WriteFiles;

pub(crate) fn tools<S: AsRef<crate::Workspaces> + Sync>() -> Vec<Entry<S>> {
    vec![
        Entry::of::<ReadFiles>(),
        Entry::of::<ReadDocument>(),
        Entry::of::<WriteFiles>(),
        Entry::of::<ReplaceFileContent>(),
        Entry::of::<ListFiles>(),
        Entry::of::<FindFiles>(),
        Entry::of::<GrepSearch>(),
    ]
}

pub(crate) fn check_count(argument: &str, count: usize) -> Result<()> {
    match count {
        0 => Err(Code::InvalidArguments.because(format!("`{argument}` is missing or empty. Name at least one file."))),
        1..=limits::FILES_PER_CALL => Ok(()),
        _ => Err(Code::TooLarge.because(format!(
            "`{argument}` has {count} files, and the limit is {}. Split the call.",
            limits::FILES_PER_CALL
        ))),
    }
}

/// The lines from `start` to `end`, either of which may be left open.
fn line_range(start: Option<u64>, end: Option<u64>) -> Result<(u64, u64)> {
    let (first, last) = (start.unwrap_or(1).max(1), end.unwrap_or(u64::MAX));
    if last < first {
        return Err(Code::InvalidArguments
            .because(format!("`endLine` {last} is before `startLine` {first}. Lines count from 1.")));
    }
    Ok((first, last))
}
