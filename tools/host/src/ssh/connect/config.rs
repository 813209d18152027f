//! Reads `ssh_config` files as OpenSSH does, for one host.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::route::Account;
use super::text::{self, listed};
use super::{Failure, Stage};

const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 1024;

/// These decide which machine is reached, as whom, and which of its keys are believed.
const DECISIVE: [&str; 10] = [
    "hostname",
    "user",
    "port",
    "proxyjump",
    "proxycommand",
    "hostkeyalias",
    "userknownhostsfile",
    "globalknownhostsfile",
    "revokedhostkeys",
    "canonicaldomains",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Applies {
    No,
    /// It depends on something that only `ssh` evaluates, such as `Match exec`.
    Perhaps,
    Yes,
}

impl From<bool> for Applies {
    fn from(applies: bool) -> Self {
        if applies { Self::Yes } else { Self::No }
    }
}

/// The options that apply to one host, by lower-case keyword.
pub(super) struct Options<'a> {
    alias: &'a str,
    account: &'a Account,
    values: HashMap<String, Vec<String>>,
    files_read: usize,
}

impl<'a> Options<'a> {
    /// `given` comes before every file, as the command line does.
    pub fn of(alias: &'a str, given: &[(&str, Option<String>)], account: &'a Account) -> Result<Self, Failure> {
        let values = given.iter().filter_map(|(key, value)| Some(((*key).to_owned(), vec![value.clone()?]))).collect();
        let mut options = Self { alias, account, values, files_read: 0 };
        let own = account.home.join(".ssh");
        options.read(&own.join("config"), &own, Applies::Yes, 0)?;
        options.read(&account.system.join("ssh_config"), &account.system, Applies::Yes, 0)?;
        Ok(options)
    }

    pub fn all(&self, keyword: &str) -> Option<&[String]> {
        self.values.get(keyword).map(Vec::as_slice)
    }

    /// The option's value, unless it is `none`.
    pub fn one(&self, keyword: &str) -> Option<&str> {
        self.all(keyword)?.first().map(String::as_str).filter(|value| !value.eq_ignore_ascii_case("none"))
    }

    pub fn is_on(&self, keyword: &str) -> bool {
        self.one(keyword).is_some_and(|value| ["yes", "true", "always"].contains(&&*value.to_lowercase()))
    }

    pub fn host(&self) -> String {
        let named = self.one("hostname").unwrap_or("%h");
        named.split("%%").map(|part| part.replace("%h", self.alias)).collect::<Vec<_>>().join("%")
    }

    pub fn user(&self) -> &str {
        self.one("user").unwrap_or(&self.account.name)
    }

    fn read(&mut self, file: &Path, base: &Path, outer: Applies, depth: usize) -> Result<(), Failure> {
        let refuse = |what: &str, next: &str| Stage::Settings.failed(format!("{}{what}.", file.display()), next);
        self.files_read += 1;
        if depth > MAX_DEPTH || self.files_read > MAX_FILES {
            return Err(refuse(" is included too deeply", "Look for an Include that leads back to its own file."));
        }
        let text = text::read(file).map_err(|error| refuse(&format!(" can't be read: {error}"), "Check the file."))?;
        let mut applies = outer;
        for (number, line) in (1..).zip(text.lines()) {
            let line = line.trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (keyword, rest) = line.split_once([' ', '\t', '=']).unwrap_or((line, ""));
            let keyword = keyword.to_lowercase();
            let rest = rest.trim_start();
            let Some(values) = words(rest.strip_prefix('=').unwrap_or(rest)) else {
                return Err(refuse(&format!(", line {number}, has an unclosed quote"), "Close it."));
            };
            match (keyword.as_str(), applies) {
                ("host", _) => applies = outer.min(listed(self.alias, values.iter().map(String::as_str)).into()),
                ("match", _) => applies = outer.min(self.matches(&values)),
                (_, Applies::No) => {}
                ("include", _) => {
                    for included in values.iter().flat_map(|pattern| files(&base.join(self.account.expand(pattern)))) {
                        self.read(&included, base, applies, depth + 1)?;
                    }
                }
                ("identityfile", Applies::Yes) => self.values.entry(keyword).or_default().extend(values),
                _ if self.is_settled(&keyword) => {}
                (_, Applies::Yes) => drop(self.values.insert(keyword, values)),
                _ if DECISIVE.contains(&keyword.as_str()) => {
                    return Err(refuse(
                        &format!(", line {number}, sets {keyword} under a Match that the gateway can't evaluate"),
                        &format!("Set it in a `Host {}` block above that one.", self.alias),
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The first value wins, and the two kinds of proxy count as one option.
    fn is_settled(&self, keyword: &str) -> bool {
        let proxies = ["proxyjump", "proxycommand"];
        self.values.contains_key(keyword)
            || proxies.contains(&keyword) && proxies.iter().any(|proxy| self.values.contains_key(*proxy))
    }

    fn matches(&self, criteria: &[String]) -> Applies {
        let mut words = criteria.iter().map(String::as_str);
        let mut applies = Applies::Yes;
        while let Some(word) = words.next() {
            let (name, attached) = word.split_once('=').map_or((word, None), |(name, list)| (name, Some(list)));
            let mut among = |name: &str| listed(name, attached.or_else(|| words.next()).unwrap_or("").split(','));
            let holds = match name.trim_start_matches('!').to_lowercase().as_str() {
                "all" => Some(true),
                "host" => Some(among(&self.host())),
                "originalhost" => Some(among(self.alias)),
                "user" => Some(among(self.user())),
                "localuser" => Some(among(&self.account.name)),
                "canonical" | "final" => None,
                _ => {
                    among("");
                    None
                }
            };
            applies = applies.min(holds.map_or(Applies::Perhaps, |holds| (holds != name.starts_with('!')).into()));
        }
        applies
    }
}

/// Splits at blanks outside quotes, up to a comment. Unlike a shell's, a backslash before a letter stays.
fn words(text: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            ('#', None) if word.is_none() => break,
            (' ' | '\t', None) => words.extend(word.take()),
            ('"' | '\'', None) => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            ('\\', _) => {
                let escaped = letters.next_if(|next| "\\\"'".contains(*next) || (*next == ' ' && quote.is_none()));
                word.get_or_insert_default().push(escaped.unwrap_or(letter));
            }
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

/// The paths that fit a glob, in order.
fn files(pattern: &Path) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for part in pattern {
        let text = part.to_string_lossy();
        let Some(glob) = text.contains(['*', '?', '[']).then(|| globset::Glob::new(&text).ok()).flatten() else {
            found.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let glob = glob.compile_matcher();
        let entries = found.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let shown =
            entries.filter(|entry| text.starts_with('.') || !entry.file_name().as_encoded_bytes().starts_with(b"."));
        found =
            shown.filter(|entry| glob.is_match(entry.file_name())).map(|entry| entry.path()).take(MAX_FILES).collect();
    }
    found.sort();
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn quoted_words_come_back(given in prop::collection::vec("[a-c #='\"\\\\é]{1,6}", 0..4)) {
            let quoted = given.iter().map(|word| format!("\"{}\"\t", word.replace('\\', "\\\\").replace('"', "\\\"")));
            prop_assert_eq!(words(&(quoted.collect::<String>() + " # it's a comment")), Some(given));
        }
    }
}
