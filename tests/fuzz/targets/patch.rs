//! The input is a file, a NUL, and a second text. That is applied to the file as a patch, which must not
//! panic. Then the diff of the two is applied, which must give the second.

#![no_main]

use similar::TextDiff;
use superagent_core::Result;

use crate::text::Document;

#[path = "../../../tools/workspace/src/patch"]
mod patch {
    mod apply;
    mod blocks;
    mod envelope;
    mod forms;
    mod heading;
    mod hunk;
    mod label;
    mod prose;
    mod unified;

    use self::forms::{Action, FilePatch, malformed};

    pub fn apply_to(document: &mut crate::Document, patch: &str) -> crate::Result<()> {
        forms::parse(patch)?.iter().try_for_each(|file| apply::hunks(document, &file.hunks, "`f`", true))
    }
}

#[path = "../../../tools/workspace/src/text"]
mod text {
    mod document;
    mod matching;

    pub(crate) use self::document::Document;
    pub(crate) use self::matching::{ambiguous, line_of, no_match, occurrences};

    type Encoding = &'static encoding_rs::Encoding;
}

mod edit {
    pub const MAX_FILE_BYTES: usize = 32 << 20;
}

fn patched(file: &[u8], patch: &str) -> Result<Vec<u8>> {
    let mut document = Document::decode(file, None)?;
    patch::apply_to(&mut document, patch)?;
    document.encode()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(middle) = input.iter().position(|&byte| byte == 0) else { return };
    let (file, Ok(second)) = (&input[..middle], str::from_utf8(&input[middle + 1..])) else { return };
    let _ = patched(file, second);

    // A file keeps its own line ends and byte order mark, whatever a patch says.
    let is_plain = |text: &str| !text.contains(['\r', '\u{feff}']);
    if let Some(first) =
        str::from_utf8(file).ok().filter(|first| *first != second && is_plain(first) && is_plain(second))
    {
        let diff = TextDiff::from_lines(first, second).unified_diff().header("a/f", "b/f").to_string();
        assert_eq!(patched(file, &diff).map(String::from_utf8), Ok(Ok(second.to_owned())), "{diff}");
    }
});
