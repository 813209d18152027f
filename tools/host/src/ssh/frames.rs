//! Telling a script's marks from the bytes between them.
//!
//! A mark is NUL, the session's random marker, some words and NUL. No file can know the marker.

use bstr::ByteSlice;
use bytes::{Bytes, BytesMut};

/// Defines `m`, which prints a mark, in a shell that has the marker in `$M`.
pub const MARK_FUNCTION: &str = r#"m() { printf '\0%s%s\0' "$M" "$*"; }"#;

const MARK_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Data(Bytes),
    Mark(String),
}

pub(super) struct Frames {
    opening: Vec<u8>,
    waiting: BytesMut,
}

impl Frames {
    pub fn new(marker: &str) -> Self {
        Self { opening: [b"\0", marker.as_bytes()].concat(), waiting: BytesMut::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.waiting.extend_from_slice(bytes);
    }

    /// What may be the start of a mark is held back, unless the stream `has_ended`.
    pub fn next(&mut self, has_ended: bool) -> Option<Piece> {
        let Self { opening, waiting } = self;
        let data = match waiting.find(&*opening) {
            Some(0) => match waiting[opening.len()..].find_byte(0) {
                Some(length) => {
                    let mark = waiting.split_to(opening.len() + length + 1);
                    return Some(Piece::Mark(mark[opening.len()..][..length].to_str_lossy().into_owned()));
                }
                None if has_ended || waiting.len() > MARK_BYTES => waiting.len(),
                None => 0,
            },
            Some(start) => start,
            None => {
                let begun = waiting.rfind_byte(0).filter(|&start| !has_ended && opening.starts_with(&waiting[start..]));
                begun.unwrap_or(waiting.len())
            }
        };
        (data > 0).then(|| Piece::Data(waiting.split_to(data).freeze()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn parts_do_not_depend_on_how_the_bytes_arrive(
            parts in prop::collection::vec(("[\0ab]{0,9}", "[a-c ]{0,4}"), 0..5),
            step in 1_usize..12,
        ) {
            let sent: String = parts.iter().map(|(data, mark)| format!("{data}\0abc{mark}\0")).collect();
            let (mut frames, mut found, mut data) = (Frames::new("abc"), Vec::new(), String::new());
            for chunk in sent.as_bytes().chunks(step) {
                frames.push(chunk);
                while let Some(piece) = frames.next(false) {
                    match piece {
                        Piece::Data(bytes) => data += bytes.to_str().unwrap(),
                        Piece::Mark(mark) => found.push((std::mem::take(&mut data), mark)),
                    }
                }
            }
            prop_assert_eq!(found, parts);
        }
    }
}
