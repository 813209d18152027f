//! What a search asks for and gives back, on any host.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use superagent_core::{Code, Result, text};

/// Which part of a long result to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub offset: usize,
    pub limit: usize,
}

impl Window {
    /// How many results show whether another page follows.
    pub(crate) fn wanted(self) -> usize {
        self.offset.saturating_add(self.limit).saturating_add(1)
    }

    pub(crate) fn cut<T>(self, results: impl IntoIterator<Item = T>) -> Page<T> {
        let mut results = results.into_iter().skip(self.offset);
        let items = results.by_ref().take(self.limit).collect();
        Page { items, more: results.next().is_some(), gaps: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub more: bool,
    /// What could not be searched, so that "nothing found" is never a guess.
    pub gaps: Vec<String>,
}

pub struct Find {
    pub under: PathBuf,
    /// A file must match every one of these.
    pub filters: Vec<Globs>,
    pub max_depth: Option<usize>,
    pub window: Window,
}

pub struct Grep {
    /// A folder or one file.
    pub under: PathBuf,
    pub pattern: String,
    pub is_regex: bool,
    pub case_sensitive: bool,
    pub include: Option<Globs>,
    pub exclude: Option<Globs>,
    pub window: Window,
}

impl Grep {
    pub(crate) fn selects(&self, path: &Path, start: &Path) -> bool {
        self.include.as_ref().is_none_or(|globs| globs.matches_under(path, start))
            && !self.exclude.as_ref().is_some_and(|globs| globs.matches_under(path, start))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    pub path: PathBuf,
    pub line: u64,
    /// The line, or the part of a long one around the match.
    pub text: String,
}

/// Alternative patterns for a path. They ignore case, and match at any depth unless they start with `/`.
pub struct Globs(GlobSet);

impl Globs {
    const MAX_BYTES: usize = 4096;

    /// Parses a comma-separated list. A pattern that names a folder matches everything in it.
    pub fn paths(list: &str) -> Result<Self> {
        Self::build(list, &["", "/**"])
    }

    /// Like [`Self::paths`], but a pattern must match up to the file's own name.
    pub fn files(list: &str) -> Result<Self> {
        Self::build(list, &[""])
    }

    /// Files whose name has `part` in it.
    pub fn containing(part: &str) -> Result<Self> {
        Self::files(&format!("*{}*", globset::escape(part)))
    }

    fn build(list: &str, suffixes: &[&str]) -> Result<Self> {
        let invalid = |why: &dyn std::fmt::Display| {
            Code::InvalidArguments.because(format!("{} is not a glob: {why}.", text::quote(list)))
        };
        if list.len() > Self::MAX_BYTES {
            return Err(invalid(&format_args!("it is over {} bytes", Self::MAX_BYTES)));
        }
        let mut depth = 0_i32;
        let patterns = list.split(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth == 0
        });
        let mut set = GlobSet::builder();
        for pattern in
            patterns.map(|pattern| pattern.trim().trim_end_matches('/')).filter(|pattern| !pattern.is_empty())
        {
            let anchored = pattern.strip_prefix('/').or(pattern.strip_prefix("./"));
            let pattern = anchored.map_or_else(|| format!("**/{pattern}"), str::to_owned);
            for suffix in suffixes {
                let glob = GlobBuilder::new(&format!("{pattern}{suffix}"))
                    .literal_separator(true)
                    .case_insensitive(true)
                    .build();
                set.add(glob.map_err(|error| invalid(error.kind()))?);
            }
        }
        set.build().map(Self).map_err(|error| invalid(error.kind()))
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }

    /// Globs may be written from the root or from the folder that is searched.
    pub(crate) fn matches_under(&self, path: &Path, start: &Path) -> bool {
        self.matches(path)
            || (start != Path::new("") && path.strip_prefix(start).is_ok_and(|inner| self.matches(inner)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_as_people_expect() {
        let matches = |list, path| Globs::paths(list).unwrap().matches(Path::new(path));
        assert!(matches("*.rs", "src/deep/a.RS"));
        assert!(matches("*.md, *.{ts,tsx}", "web/app.tsx"));
        assert!(matches("tests/", "crate/tests/it/a.rs"));
        assert!(matches("src/**/*.rs", "src/a.rs"));
        assert!(!matches("/a.rs", "src/a.rs"));
        assert!(!matches("src/*.rs", "src/deep/a.rs"));
    }
}
