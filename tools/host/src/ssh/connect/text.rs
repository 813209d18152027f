//! What OpenSSH's files have in common.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE: u64 = 32 << 20;

/// The text of a file. One that is missing is empty, and so is a device such as `/dev/null`.
pub(super) fn read(path: &Path) -> io::Result<String> {
    match path.metadata() {
        Ok(found) if found.len() > MAX_FILE => return Err(io::ErrorKind::FileTooLarge.into()),
        Ok(found) if found.is_file() => {}
        Err(error) if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Err(error);
        }
        _ => return Ok(String::new()),
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Whether `name` fits one of the patterns and none of those that start with `!`.
pub(super) fn listed<'a>(name: &str, patterns: impl IntoIterator<Item = &'a str>) -> bool {
    let mut found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(excluded) if fits(name, excluded) => return false,
            Some(_) => {}
            None => found |= fits(name, pattern),
        }
    }
    found
}

/// Only `*` and `?` are special: the brackets of `[host]:port` would be a class to a glob library.
pub(super) fn fits(name: &str, pattern: &str) -> bool {
    let (name, pattern) = (name.as_bytes(), pattern.as_bytes());
    let (mut at, mut next, mut star) = (0, 0, None);
    while let Some(byte) = name.get(at) {
        match (pattern.get(next), star) {
            (Some(b'*'), _) => (next, star) = (next + 1, Some((at, next + 1))),
            (Some(wanted), _) if *wanted == b'?' || wanted.eq_ignore_ascii_case(byte) => {
                (at, next) = (at + 1, next + 1);
            }
            (_, Some((from, after))) => (at, next, star) = (from + 1, after, Some((from + 1, after))),
            (_, None) => return false,
        }
    }
    pattern.iter().skip(next).all(|byte| *byte == b'*')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn wildcards_agree_with_a_glob_library(name in "[ab]{0,6}", pattern in "(\\*?[ab?]){0,4}\\*?") {
            let glob = globset::Glob::new(&pattern).unwrap().compile_matcher();
            prop_assert_eq!(fits(&name.to_uppercase(), &pattern), glob.is_match(&name));
        }
    }

    #[test]
    fn a_negated_pattern_wins_and_matches_nothing_alone() {
        assert!(listed("a.test", ["*.test", "!b.test"]));
        assert!(!listed("b.test", ["*.test", "!b.test"]));
        assert!(!listed("a.test", ["!b.test"]));
    }
}
