//! Following the transcript that a CLI keeps in its home folder, as events that are the same for every CLI.

mod claude;
mod codex;
mod event;
mod files;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::Value;
use superagent_core::{Code, Result};

use self::event::Event;
pub use self::event::text_of;
use self::files::Transcripts;
use crate::outcome::Format;

const PAGE_BYTES: usize = 24_000;
/// A longer record is passed over.
const LINE_BYTES: u64 = 1 << 20;
const SCANNED_BYTES: u64 = 8 << 20;
/// A cursor is an offset, under the number of its file: a CLI starts another when its user clears the conversation.
const OFFSET_BITS: u32 = 40;

#[derive(Debug, Default)]
pub struct Page {
    pub events: Vec<Value>,
    pub next: u64,
    pub more: bool,
}

struct Dialect {
    /// In the home folder.
    folder: &'static str,
    /// How many folders lie between that and a transcript.
    depth: usize,
    /// Near the start of a transcript that is a subagent's.
    aside: &'static str,
    events: fn(&Value) -> Vec<Event>,
}

fn dialect(format: Format) -> Option<&'static Dialect> {
    match format {
        Format::Claude => Some(&claude::DIALECT),
        Format::Codex => Some(&codex::DIALECT),
        _ => None,
    }
}

pub fn is_understood(format: Format) -> bool {
    dialect(format).is_some()
}

pub fn read(format: Format, home: &Path, after: u64) -> Result<Option<Page>> {
    let Some(dialect) = dialect(format) else { return Ok(None) };
    let page = Transcripts::find(home, dialect).and_then(|transcripts| fill(&transcripts, dialect, after));
    match page {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Code::IoError.because(format!("The transcript can't be read: {error}. Read the output instead.")))
        }
        page => Ok(Some(page.unwrap_or(Page { next: after, ..Page::default() }))),
    }
}

fn fill(transcripts: &Transcripts, dialect: &Dialect, after: u64) -> io::Result<Page> {
    let mut page = Page { next: after, ..Page::default() };
    let (mut room, mut scanned, mut line) = (PAGE_BYTES - "[]".len(), 0, Vec::new());
    let first = (after >> OFFSET_BITS) as usize;
    for number in first..transcripts.count() {
        page.next = page.next.max((number as u64) << OFFSET_BITS);
        let mut file = BufReader::new(transcripts.open(number)?);
        file.seek(SeekFrom::Start(page.next % (1 << OFFSET_BITS)))?;
        loop {
            line.clear();
            let length = (&mut file).take(LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            // The CLI may be in the middle of writing it.
            if !line.ends_with(b"\n") && length < LINE_BYTES {
                break;
            }
            let record: Value = serde_json::from_slice(&line).unwrap_or_default();
            let events: Vec<_> = (dialect.events)(&record).into_iter().map(|it| it.at(&record["timestamp"])).collect();
            let size = |event: &Value| event.to_string().len() + ",".len();
            let is_full = !page.events.is_empty() && events.iter().map(size).sum::<usize>() > room;
            if is_full || scanned >= SCANNED_BYTES {
                return Ok(Page { more: true, ..page });
            }
            for event in events {
                if let Some(left) = room.checked_sub(size(&event)) {
                    page.events.push(event);
                    room = left;
                }
            }
            (page.next, scanned) = (page.next + length, scanned + length);
        }
    }
    Ok(page)
}
