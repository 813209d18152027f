//! Searching on the host, with `rg` or else `grep`.
//!
//! Which files are searched is decided here, and each line that comes back is matched here again. So
//! the results are those of a local search.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, sinks};
use superagent_core::boundary::{Access, HEAD_BYTES};
use superagent_core::{Code, Result, text};

use super::view::{command_lines, content_of, cut_short};
use super::{Part, Remote, Script, sieve};
use crate::confined::{Walk, around_match, compile};
use crate::{Grep, Hit, Host, Kind, Page, io_error};

const COMMAND_LINES_AT_ONCE: usize = 8;
const FILES_AT_ONCE: usize = 100;
/// Of one file's matching lines: at first, and if that was not enough.
const USUAL_BYTES: usize = 512 << 10;
const MOST_BYTES: usize = 48 << 20;
/// As far as a local search looks for a NUL before it reports any match.
const SNIFFED_BYTES: usize = 64 << 10;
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
        let program = sieve::program(&query, has_rg);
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
            r#"; do heads {SNIFFED_BYTES} "$file"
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
        if is_binary || self.remote.permit.boundary().judge_head(file, &head[..head.len().min(HEAD_BYTES)]).is_err() {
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
        let mut searcher = Searcher::new();
        let hits = rows.filter_map(|row| {
            let (number, line) = row.split_once_str(":")?;
            let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| number == b"1").unwrap_or(line);
            let mut is_match = false;
            searcher
                .search_slice(&self.matcher, line, sinks::Bytes(|_, _| Ok(std::mem::replace(&mut is_match, true))))
                .ok()?;
            is_match.then_some(())?;
            let (line, text) = (number.to_str().ok()?.parse().ok()?, around_match(&self.matcher, line));
            Some(Hit { path: file.to_owned(), line, text })
        });
        hits.take(self.wanted).collect()
    }
}
