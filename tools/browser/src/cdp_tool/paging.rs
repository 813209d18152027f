//! Long text and long lists, a reply's worth at a time.

use std::fmt::Write;

use superagent_core::{Output, limits, text};

const CELL_BYTES: usize = 2000;

/// Which part is wanted, in characters of a text or rows of a list.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub offset: usize,
    pub limit: usize,
}

impl Span {
    pub const ALL: Self = Self { offset: 0, limit: usize::MAX };
}

/// A page's words as part of one row.
pub fn cell(words: &str) -> String {
    text::one_line(&text::abridge(words, CELL_BYTES))
}

/// `advice` follows the offset at which to go on.
pub fn characters(whole: &str, span: Span, advice: &str) -> Output {
    let boundary = |text: &str, count| text.char_indices().nth(count).map_or(text.len(), |(at, _)| at);
    let rest = &whole[boundary(whole, span.offset)..];
    let part = text::clip(&rest[..boundary(rest, span.limit)], limits::CONTENT_BYTES);
    let total = whole.chars().count();
    if part.is_empty() && span.offset > 0 {
        return Output::text(format!("Nothing is at offset {}: there are {total} characters.", span.offset));
    }
    if part.len() == rest.len() {
        return Output::text(part);
    }
    let next = span.offset + part.chars().count();
    Output::text(format!("{part}\n[{} more characters. Pass offset {next}{advice}.]", total - next))
        .with("nextOffset", next)
}

pub fn rows(heading: &str, rows: &[String], span: Span) -> Output {
    let mut reply = heading.to_owned();
    let next = span.offset + fill(&mut reply, rows.iter().skip(span.offset).take(span.limit));
    if next >= rows.len() {
        return Output::text(reply);
    }
    let _ = write!(reply, "\n[{} more. Pass offset {next}.]", rows.len() - next);
    Output::text(reply).with("nextOffset", next)
}

/// Adds as many rows as a reply holds, and counts them.
pub fn fill(reply: &mut String, rows: impl Iterator<Item = impl AsRef<str>>) -> usize {
    let mut added = 0;
    for row in rows {
        if reply.len() + row.as_ref().len() >= limits::CONTENT_BYTES {
            break;
        }
        let _ = write!(reply, "\n{}", row.as_ref());
        added += 1;
    }
    added
}
