//! A range of numbered lines from a file of any size, in one pass and constant memory.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};

use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Encoding, Hasher};

/// Which lines to show. They count from 1, and include `last`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lines {
    pub first: u64,
    pub last: u64,
    /// Bytes of the first line to pass over, to go on inside a long one.
    pub skip_bytes: usize,
    /// How much text to give at most.
    pub budget: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Excerpt {
    /// `n: text` for each line.
    pub text: String,
    /// The last line in `text`, or 0.
    pub last_shown: u64,
    /// Where the last line shown was cut, if it didn't fit.
    pub cut_at: Option<usize>,
    pub total_lines: u64,
    pub binary: bool,
    /// Some bytes shown were not valid in the encoding.
    pub lossy: bool,
    pub hash: String,
}

impl Excerpt {
    pub fn read(source: impl Read, encoding: Option<Encoding>, lines: Lines) -> io::Result<Self> {
        let mut source = Hashing { source, hasher: Hasher::new() };
        let mut decoding = DecodeReaderBytesBuilder::new();
        decoding.encoding(encoding).bom_override(true).strip_bom(true).utf8_passthru(true);
        let mut reader = BufReader::with_capacity(8 << 10, decoding.build(&mut source));
        let mut excerpt = Self { total_lines: skip_lines(&mut reader, lines.first - 1)?, ..Self::default() };

        let mut line = Vec::new();
        while excerpt.total_lines < lines.last && !reader.fill_buf()?.is_empty() {
            let is_first = excerpt.last_shown == 0;
            let skipped = if is_first { skip_in_line(&mut reader, lines.skip_bytes)? } else { 0 };
            let room = lines.budget.saturating_sub(excerpt.text.len() + NUMBER_BYTES);
            line.clear();
            reader.by_ref().take(room as u64 + 2).read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                reader.skip_until(b'\n')?;
            }
            excerpt.total_lines += 1;

            let content = ByteSlice::lines(&line[..]).next().unwrap_or_default();
            let is_text = str::from_utf8(content).is_ok();
            let shown = if is_text && content.len() <= room { content } else { fitting_prefix(content, room) };
            if shown.len() < content.len() && !is_first || room == 0 {
                break;
            }
            excerpt.binary |= shown.contains(&0);
            excerpt.lossy |= !is_text && !shown.is_utf8();
            excerpt.last_shown = excerpt.total_lines;
            let _ = writeln!(excerpt.text, "{}: {}", excerpt.last_shown, String::from_utf8_lossy(shown));
            if shown.len() < content.len() {
                excerpt.cut_at = Some(skipped + shown.len());
                break;
            }
        }
        excerpt.total_lines += skip_lines(&mut reader, u64::MAX)?;
        excerpt.hash = source.hasher.finish();
        Ok(excerpt)
    }
}

/// Room for a line's number and end.
const NUMBER_BYTES: usize = 16;

/// The longest start of `bytes` that ends between characters and takes at most `room` once shown.
fn fitting_prefix(bytes: &[u8], room: usize) -> &[u8] {
    let mut used = 0;
    let overflow = bytes.char_indices().find(|(_, _, c)| {
        used += c.len_utf8();
        used > room
    });
    overflow.map_or(bytes, |(start, _, _)| &bytes[..start])
}

/// Passes over up to `count` lines, and says how many there were.
fn skip_lines(reader: &mut impl BufRead, count: u64) -> io::Result<u64> {
    let mut skipped = 0;
    while skipped < count && reader.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

/// Passes over up to `count` bytes, stopping short of the line's end.
fn skip_in_line(reader: &mut impl BufRead, count: usize) -> io::Result<usize> {
    let mut skipped = 0;
    loop {
        let buffer = reader.fill_buf()?;
        let step = buffer.find_byte(b'\n').unwrap_or(buffer.len()).min(count - skipped);
        if step == 0 {
            return Ok(skipped);
        }
        reader.consume(step);
        skipped += step;
    }
}

struct Hashing<R> {
    source: R,
    hasher: Hasher,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ALL: Lines = Lines { first: 1, last: u64::MAX, skip_bytes: 0, budget: 1000 };

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let utf16 = |to_bytes: fn(u16) -> [u8; 2]| "\u{feff}é\r\nb".encode_utf16().flat_map(to_bytes).collect();
        let saved: [Vec<u8>; 5] = [
            "é\nb\n".into(),
            "é\r\nb".into(),
            "\u{feff}é\nb\n".into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for bytes in saved {
            let expected = Excerpt {
                text: "1: é\n2: b\n".into(),
                last_shown: 2,
                total_lines: 2,
                hash: Hasher::of(&bytes),
                ..Excerpt::default()
            };
            assert_eq!(Excerpt::read(&bytes[..], None, ALL).unwrap(), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn following_the_cursor_gives_every_line_whole(lines in prop::collection::vec("[aéあ😀 ]{0,60}", 1..20), budget in 24..200_usize) {
            let file = lines.join("\r\n") + "\r\n";
            let mut seen = vec![String::new(); lines.len()];
            let mut next = Lines { budget, ..ALL };
            while next.first <= lines.len() as u64 {
                let excerpt = Excerpt::read(file.as_bytes(), None, next).unwrap();
                prop_assert!(excerpt.text.len() <= budget && !excerpt.lossy);
                prop_assert_eq!(excerpt.total_lines, lines.len() as u64);
                for row in excerpt.text.lines() {
                    let (number, text) = row.split_once(": ").unwrap();
                    seen[number.parse::<usize>().unwrap() - 1] += text;
                }
                next.skip_bytes = excerpt.cut_at.unwrap_or(0);
                next.first = excerpt.last_shown + u64::from(excerpt.cut_at.is_none());
            }
            prop_assert_eq!(seen, lines);
        }
    }
}
