//! A run's latest output, in a folder of files that are each named by the offset of their first byte.
//!
//! Files are only added to and deleted, so another process can read them without a lock.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use superagent_core::{Result, ToolError};

use super::normalize::{normalize, plain};

const PART_BYTES: u64 = if cfg!(test) { 50 } else { 2 << 20 };
const PARTS: usize = 4;
/// A page as JSON, in which a control character takes six bytes.
const PAGE_BYTES: usize = 24_000;
const USUAL_BYTES: usize = 12_000;

pub struct Writer {
    folder: PathBuf,
    part: File,
    start: u64,
    end: u64,
}

impl Writer {
    /// Goes on after what the folder has.
    pub fn open(folder: PathBuf) -> Result<Self> {
        super::folder::make(&folder)?;
        let (start, end) = (parts(&folder).pop().unwrap_or(0), length(&folder));
        let part = open_part(&folder, start).map_err(ToolError::internal)?;
        touch(&folder);
        Ok(Self { folder, part, start, end })
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.end - self.start >= PART_BYTES {
                (self.part, self.start) = (open_part(&self.folder, self.end)?, self.end);
                for old in parts(&self.folder).into_iter().rev().skip(PARTS) {
                    fs::remove_file(self.folder.join(old.to_string()))?;
                }
            }
            let room = (self.start + PART_BYTES - self.end) as usize;
            let written = self.part.write(&bytes[..room.min(bytes.len())])?;
            (self.end, bytes) = (self.end + written as u64, &bytes[written..]);
        }
        Ok(())
    }
}

fn open_part(folder: &Path, start: u64) -> io::Result<File> {
    File::options().create(true).append(true).open(folder.join(start.to_string()))
}

/// Oldest first.
fn parts(folder: &Path) -> Vec<u64> {
    let files = folder.read_dir().into_iter().flatten().flatten();
    let mut parts: Vec<_> = files.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect();
    parts.sort_unstable();
    parts
}

fn latest(folder: &Path) -> Option<(u64, PathBuf)> {
    parts(folder).pop().map(|start| (start, folder.join(start.to_string())))
}

/// How much has been written, whether or not it is kept.
pub fn length(folder: &Path) -> u64 {
    latest(folder).map_or(0, |(start, path)| start + path.metadata().map_or(0, |file| file.len()))
}

/// Since the last output, or the last [`touch`].
pub fn quiet_time(folder: &Path) -> Duration {
    latest(folder).and_then(|(_, path)| path.metadata().ok()?.modified().ok()?.elapsed().ok()).unwrap_or_default()
}

/// Counts as activity.
pub fn touch(folder: &Path) {
    if let Some(part) = latest(folder).and_then(|(_, path)| File::open(path).ok()) {
        let _ = part.set_modified(SystemTime::now());
    }
}

/// Up to `most` bytes from `after`, or from the oldest that is kept, and where they start.
fn read(folder: &Path, after: u64, most: usize) -> (u64, Vec<u8>) {
    let (mut from, mut bytes) = (after.min(length(folder)), Vec::new());
    for start in parts(folder) {
        // One that can't be opened has just been dropped.
        let Ok(mut part) = File::open(folder.join(start.to_string())) else { continue };
        if bytes.is_empty() {
            from = from.max(start);
        }
        let Some(skipped) = (from + bytes.len() as u64).checked_sub(start) else { break };
        let _ = part
            .seek(SeekFrom::Start(skipped))
            .and_then(|_| part.take((most - bytes.len()) as u64).read_to_end(&mut bytes));
    }
    (from, bytes)
}

/// Whether the plain output from `searched` on has `wanted`. Moves `searched` on.
pub fn find(folder: &Path, searched: &mut u64, wanted: &str) -> bool {
    let (from, bytes) = read(folder, *searched, PARTS * PART_BYTES as usize);
    // Enough is searched again for a text that comes in two writes, in colours.
    *searched = from + bytes.len().saturating_sub(PAGE_BYTES) as u64;
    // A full-screen program moves the cursor where a text has spaces, and breaks its lines.
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let output = plain(&bytes);
    output.contains(wanted) || !wanted.trim().is_empty() && squeezed(&output).contains(&squeezed(wanted))
}

#[derive(Clone, Copy, Default)]
pub struct Window {
    /// With none, the latest output.
    pub after: Option<u64>,
    pub max_bytes: Option<usize>,
    pub raw: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub output: String,
    /// The `after` that gives what follows.
    pub cursor: u64,
    pub has_more: bool,
    /// Output before this offset was asked for, and is no longer kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_before: Option<u64>,
}

pub fn page(folder: &Path, Window { after, max_bytes, raw }: Window) -> Page {
    let mut most = max_bytes.unwrap_or(USUAL_BYTES).clamp(4, PAGE_BYTES);
    loop {
        let end = length(folder);
        let asked = after.unwrap_or(end.saturating_sub(most as u64));
        let (from, mut bytes) = read(folder, asked, most);
        let has_more = from + (bytes.len() as u64) < end;
        bytes.truncate(whole_part(&bytes, has_more));
        // A tail starts at a line, so that it doesn't show the second half of a secret.
        let line_start = bytes.iter().position(|byte| *byte == b'\n').filter(|_| after.is_none() && from > 0);
        let shown = &bytes[line_start.map(|at| at + 1).filter(|at| *at < bytes.len()).unwrap_or(0)..];
        let output = if raw { String::from_utf8_lossy(shown).into_owned() } else { normalize(shown) };
        if serde_json::to_string(&output).is_ok_and(|json| json.len() <= PAGE_BYTES + PAGE_BYTES / 4) {
            return Page {
                output,
                cursor: from + bytes.len() as u64,
                has_more,
                dropped_before: (from > asked).then_some(from),
            };
        }
        most /= 2;
    }
}

/// How much of a page to give, so that no character is cut, and no line where that can be helped.
fn whole_part(bytes: &[u8], has_more: bool) -> usize {
    let last_line = bytes.iter().rposition(|byte| *byte == b'\n').filter(|_| has_more);
    let cut_short = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_unfinished = str::from_utf8(cut_short).is_err_and(|error| error.error_len().is_none());
    last_line.map_or(bytes.len() - if is_unfinished { cut_short.len() } else { 0 }, |at| at + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn paging_gives_the_latest_output_once(writes in prop::collection::vec("[aé\n😀]{0,20}", 0..12), most in 4..60_usize) {
            let folder = tempfile::tempdir().unwrap();
            for text in &writes {
                Writer::open(folder.path().into()).unwrap().append(text.as_bytes()).unwrap();
            }
            let (all, oldest) = (writes.concat(), parts(folder.path()).first().copied().unwrap_or(0));
            prop_assert!(all.len() as u64 - oldest <= PART_BYTES * PARTS as u64);
            let (mut paged, mut after) = (String::new(), 0);
            while after < all.len() as u64 {
                let page = page(folder.path(), Window { after: Some(after), max_bytes: Some(most), raw: true });
                prop_assert_eq!(page.dropped_before, (after < oldest).then_some(oldest));
                prop_assert!(page.cursor > after);
                (paged, after) = (paged + &page.output, page.cursor);
            }
            prop_assert_eq!(paged, String::from_utf8_lossy(&all.as_bytes()[oldest as usize..]));
        }
    }
}
