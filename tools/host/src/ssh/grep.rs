//! Searching on the host, with `rg` or else `grep`.
//!
//! Which files are searched is decided here, and each line that comes back is matched here again. So
//! the results are those of a local search, and `grep` needs no more than to find the pattern's literals.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use regex_syntax::hir::literal::{ExtractKind, Extractor};
use superagent_core::boundary::{Access, HEAD_BYTES};
use superagent_core::{Code, Result, text};

use super::view::{command_lines, content_of, cut_short};
use super::{Part, Remote, Script};
use crate::confined::{Walk, around_match, compile};
use crate::{Grep, Hit, Host, Kind, Page, io_error};

const COMMAND_LINES_AT_ONCE: usize = 8;
const FILES_AT_ONCE: usize = 100;
/// Of one file's matching lines: at first, and if that was not enough.
const USUAL_BYTES: usize = 512 << 10;
const MOST_BYTES: usize = 48 << 20;
const MAX_GAPS: usize = 10;

struct Search<'r> {
    remote: &'r Remote,
    /// The program, with its pattern.
    program: Script,
    matcher: RegexMatcher,
    wanted: usize,
    hits: Vec<Hit>,
    gaps: Vec<String>,
}

impl Remote {
    pub(super) async fn search(&self, query: Grep) -> Result<Page<Hit>> {
        let (matcher, query) = (compile(&query)?, Arc::new(query));
        let asked = Arc::clone(&query);
        let (files, gaps, is_named) = self
            .at(&query.under, move |host, top, under| {
                let start = host.resolve(top, under, Access::See)?;
                if start.kind != Some(Kind::Folder) {
                    return Ok((
                        asked.selects(&start.path, &start.path).then_some(start.path).into_iter().collect(),
                        Vec::new(),
                        true,
                    ));
                }
                let mut walk = Walk::new(host, &start, None)?;
                let files = walk.by_ref().filter(|leaf| leaf.kind == Kind::File).map(|leaf| leaf.path);
                let is_open = |path: &Path| host.permit.boundary().judge(path, Access::Read).is_ok();
                let files: Vec<_> = files.filter(|path| asked.selects(path, &start.path) && is_open(path)).collect();
                Ok((files, walk.into_gaps(), false))
            })
            .await?;
        if is_named {
            // A file that was asked for by name gets a refusal, where a walk would pass over it.
            self.open(&query.under, Access::Read).await?;
        }
        let has_rg = self.link.facts(&self.patience).await?.has_rg;
        let program = if has_rg { ripgrep(&query) } else { grep(&query) };
        let mut search =
            Search { remote: self, program, matcher, wanted: query.window.wanted(), hits: Vec::new(), gaps };
        match search.through(files).await {
            Err(error) if error.code == Code::Timeout => {
                search.gap("Time ran out. Search a smaller folder.".to_owned())
            }
            searched => searched?,
        }
        Ok(Page { gaps: search.gaps, ..query.window.cut(search.hits) })
    }
}

fn ripgrep(query: &Grep) -> Script {
    let flags = [(!query.is_regex).then_some("-F"), (!query.case_sensitive).then_some("-i")];
    let program = Script::new(&format!("rg --no-config -a --crlf -m {}", query.window.wanted()));
    program.words(flags.into_iter().flatten()).text(" -e").word(query.pattern.replace('\0', r"\x00"))
}

fn grep(query: &Grep) -> Script {
    let literals = literals(query).unwrap_or_else(|| vec![Vec::new()]);
    literals
        .iter()
        .fold(Script::new("grep -a -F"), |script, literal| script.text(" -e").word(OsStr::from_bytes(literal)))
}

/// Strings of which every match has one, if there are such.
fn literals(query: &Grep) -> Option<Vec<Vec<u8>>> {
    let pattern = if query.is_regex { query.pattern.clone() } else { regex_syntax::escape(&query.pattern) };
    let mut parser = regex_syntax::ParserBuilder::new();
    let syntax = parser.utf8(false).case_insensitive(!query.case_sensitive).build().parse(&pattern).ok()?;
    let ends = [ExtractKind::Prefix, ExtractKind::Suffix].map(|end| Extractor::new().kind(end).extract(&syntax));
    let longest = ends.iter().max_by_key(|found| found.min_literal_len())?;
    let literals: Vec<_> = longest.literals()?.iter().map(|literal| literal.as_bytes().to_vec()).collect();
    (!literals.is_empty() && literals.iter().all(|it| it.find_byteset(b"\0\n").is_none())).then_some(literals)
}

impl Search<'_> {
    fn gap(&mut self, what: String) {
        if self.gaps.len() < MAX_GAPS {
            self.gaps.push(what);
        }
    }

    async fn ask(&self, script: Script) -> Result<Vec<Part>> {
        let script = Script::new("look() { ").then(&self.program).text(" \"$@\"; }\n").then(&script);
        self.remote.link.ask(&script, &self.remote.patience).await
    }

    async fn through(&mut self, files: Vec<PathBuf>) -> Result<()> {
        for groups in command_lines(files).chunks(COMMAND_LINES_AT_ONCE) {
            for files in self.candidates(groups).await?.chunks(FILES_AT_ONCE) {
                let mut answers = self.lines_of(files, USUAL_BYTES).await?.into_iter();
                for file in files {
                    self.take(file, [answers.next(), answers.next(), answers.next()]).await?;
                    if self.hits.len() >= self.wanted {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    /// The files that may match. Where the program had trouble, the next step finds out with which.
    async fn candidates<'g>(&self, groups: &'g [Vec<PathBuf>]) -> Result<Vec<&'g Path>> {
        let named = |path: &Path| Path::new(".").join(path);
        let script = groups.iter().fold(Script::new("cd \"$root\" || exit"), |script, files| {
            script.text("\nlook -l").words(files.iter().map(|file| named(file))).text("; m $?")
        });
        let answers = self.ask(script).await?;
        if answers.len() != groups.len() {
            return Err(cut_short());
        }
        let mut candidates = Vec::new();
        for (files, Part { bytes, mark }) in groups.iter().zip(answers) {
            let listed: HashSet<_> = bytes.lines().map(|line| Path::new(OsStr::from_bytes(line))).collect();
            // A line's end may be part of a name.
            let is_odd = |file: &Path| file.as_os_str().as_bytes().find_byteset("\r\n").is_some();
            let may_match = |file: &&Path| match &*mark {
                "1" => false,
                "0" => listed.contains(&*named(file)) || is_odd(file),
                _ => true,
            };
            candidates.extend(files.iter().map(PathBuf::as_path).filter(may_match));
        }
        Ok(candidates)
    }

    /// For each file: its head, its matching lines, and what the program complained of.
    async fn lines_of(&self, files: &[&Path], most_bytes: usize) -> Result<Vec<Part>> {
        let each = format!(
            r#"; do heads {HEAD_BYTES} "$file"
            trouble=; [ $k != f ] || {{ trouble=$({{ look -n <"$f" 2>&4 | head -c {most_bytes} >&3; }} 4>&1); }} 3>&1
            m; printf %.200s "$trouble"; m; done"#
        );
        self.ask(Script::new("for file in").words(files.iter().map(|it| self.remote.root().join(it))).text(&each)).await
    }

    async fn take(&mut self, file: &Path, answer: [Option<Part>; 3]) -> Result<()> {
        let [Some(head), Some(mut lines), Some(trouble)] = answer else { return Err(cut_short()) };
        let head = match content_of(head) {
            Ok(head) => head,
            Err(error) => {
                self.gap(io_error(file, &error).message);
                return Ok(());
            }
        };
        let is_binary = head.contains(&0) && !matches!(head[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        if is_binary || self.remote.permit.boundary().judge_head(file, &head).is_err() {
            return Ok(());
        }
        let mut hits = self.hits_in(file, &lines.bytes);
        let wanted = self.wanted - self.hits.len();
        if lines.bytes.len() == USUAL_BYTES && hits.len() < wanted {
            lines = self.lines_of(&[file], MOST_BYTES).await?.into_iter().nth(1).ok_or_else(cut_short)?;
            hits = self.hits_in(file, &lines.bytes);
        }
        if lines.bytes.len() == MOST_BYTES && hits.len() < wanted {
            let name = text::quote(&file.to_string_lossy());
            self.gap(format!("{name}, after {} MiB of lines that may match.", MOST_BYTES >> 20));
        } else if lines.bytes.is_empty() && !trouble.bytes.is_empty() {
            self.gap(io_error(file, &io::Error::other(text::one_line(&trouble.bytes.to_str_lossy()))).message);
        }
        self.hits.extend(hits);
        Ok(())
    }

    /// From lines as `NUMBER:TEXT`. A last one that was cut is left out.
    fn hits_in(&self, file: &Path, printed: &[u8]) -> Vec<Hit> {
        let rows = printed.lines_with_terminator().take_while(|row| row.ends_with(b"\n") && !row.contains(&0));
        let hits = rows.filter_map(|row| {
            let (number, line) = row.split_once_str(":")?;
            let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| number == b"1").unwrap_or(line);
            self.matcher.is_match(&line[..line.len() - 1]).ok().filter(|is_match| *is_match)?;
            let (line, text) = (number.to_str().ok()?.parse().ok()?, around_match(&self.matcher, line));
            Some(Hit { path: file.to_owned(), line, text })
        });
        hits.take(self.wanted).collect()
    }
}
