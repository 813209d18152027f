//! Commands that print at least the lines that a search matches.
//!
//! The host's `rg` may be older than our own engine and `grep` has another dialect, so neither gets the
//! pattern as it was written.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use regex_syntax::hir::literal::{ExtractKind, Extractor};
use regex_syntax::hir::{Hir, HirKind, Repetition};

use super::Script;
use crate::Grep;

/// Linux takes 128 KiB in one argument, and `\w` is 6 KiB when spelled out.
const PATTERN_BYTES: usize = 60 << 10;

pub(super) fn program(query: &Grep, has_rg: bool) -> Script {
    let pattern = if query.is_regex { query.pattern.clone() } else { regex_syntax::escape(&query.pattern) };
    let mut parser = regex_syntax::ParserBuilder::new();
    let syntax = parser.utf8(false).case_insensitive(!query.case_sensitive).build().parse(&pattern).ok();
    let loose = syntax.as_ref().map(loosened);
    if has_rg {
        let written =
            loose.map(|loose| loose.to_string().replace('\0', r"\x00")).filter(|it| it.len() <= PATTERN_BYTES);
        return Script::new("rg --no-config -a -e").word(written.unwrap_or_default());
    }
    let literals = loose.as_ref().and_then(literals).unwrap_or_else(|| vec![Vec::new()]);
    literals.iter().fold(Script::new("grep -a -F"), |script, it| script.text(" -e").word(OsStr::from_bytes(it)))
}

/// Without anchors and word boundaries, on which engines differ.
fn loosened(syntax: &Hir) -> Hir {
    match syntax.kind() {
        HirKind::Look(_) => Hir::empty(),
        HirKind::Capture(group) => loosened(&group.sub),
        HirKind::Repetition(it) => Hir::repetition(Repetition { sub: loosened(&it.sub).into(), ..*it }),
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(loosened).collect()),
        HirKind::Alternation(parts) => Hir::alternation(parts.iter().map(loosened).collect()),
        HirKind::Empty | HirKind::Literal(_) | HirKind::Class(_) => syntax.clone(),
    }
}

/// Strings of which every match has one, if there are such.
fn literals(syntax: &Hir) -> Option<Vec<Vec<u8>>> {
    let ends = [ExtractKind::Prefix, ExtractKind::Suffix].map(|end| Extractor::new().kind(end).extract(syntax));
    let longest = ends.iter().max_by_key(|found| found.min_literal_len())?;
    let literals: Vec<_> = longest.literals()?.iter().map(|literal| literal.as_bytes().to_vec()).collect();
    (!literals.is_empty() && literals.iter().all(|it| it.find_byteset(b"\0\n").is_none())).then_some(literals)
}
