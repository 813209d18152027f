//! What a search's pattern matches, and how a hit is shown.

use bstr::ByteSlice;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use superagent_core::{Code, Result, text};

use crate::Grep;

const MAX_PATTERN_BYTES: usize = 8 << 10;
const COMPILED_PATTERN_BYTES: usize = 16 << 20;
const SHOWN_LINE_BYTES: usize = 300;

pub(crate) fn compile(query: &Grep) -> Result<RegexMatcher> {
    if query.pattern.len() > MAX_PATTERN_BYTES {
        return Err(
            Code::TooLarge.because(format!("`query` is over {MAX_PATTERN_BYTES} bytes. Search for a part of it."))
        );
    }
    if query.pattern.contains(['\n', '\r']) {
        return Err(Code::InvalidArguments
            .because("`query` spans lines, and the search is line by line. Search for one of them."));
    }
    RegexMatcherBuilder::new()
        .fixed_strings(!query.is_regex)
        .case_insensitive(!query.case_sensitive)
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .size_limit(COMPILED_PATTERN_BYTES)
        .build(&query.pattern)
        .map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Code::InvalidArguments.because(format!(
                "{} is not a valid regular expression: {why}. Escape it, or pass `isRegex: false`.",
                text::quote(&query.pattern)
            ))
        })
}

pub(crate) fn around_match(matcher: &RegexMatcher, line: &[u8]) -> String {
    let line = line.trim_end_with(|c| c == '\n' || c == '\r');
    if line.len() <= SHOWN_LINE_BYTES {
        return line.to_str_lossy().into_owned();
    }
    let found = matcher.find(line).ok().flatten().map_or(0, |found| found.start());
    let start = found.saturating_sub(SHOWN_LINE_BYTES / 3);
    let end = line.len().min(start + SHOWN_LINE_BYTES);
    let mark = |cut| if cut { "…" } else { "" };
    let part = line[start..end].to_str_lossy();
    format!("{}{}{}", mark(start > 0), part.trim_matches(char::REPLACEMENT_CHARACTER), mark(end < line.len()))
}
