//! Shell scripts in which a path or any other value stays one word.

use std::ffi::OsStr;
use std::io::Write;

/// A script for a POSIX shell. Only [`Script::new`] and [`Script::text`] add syntax.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script(Vec<u8>);

impl Script {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn text(mut self, text: &str) -> Self {
        self.0.extend(text.as_bytes());
        self
    }

    pub fn then(mut self, other: &Self) -> Self {
        self.0.extend(&other.0);
        self
    }

    /// Adds a space and `word`, less any NUL, which no argument can hold.
    pub fn word(mut self, word: impl AsRef<OsStr>) -> Self {
        self.0.extend(b" '");
        for &byte in word.as_ref().as_encoded_bytes() {
            match byte {
                b'\'' => self.0.extend(br"'\''"),
                0 => {}
                _ => self.0.push(byte),
            }
        }
        self.text("'")
    }

    pub fn words(self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        words.into_iter().fold(self, Self::word)
    }

    /// Adds a command that prints `bytes`. Data inside a script can never be run as one, as data after it could.
    pub fn printing(mut self, bytes: &[u8]) -> Self {
        self.0.extend(b" printf '");
        for (position, &byte) in bytes.iter().enumerate() {
            let is_literal = matches!(byte, b'\n' | b'\t' | b' '..=b'~') && !br"'\%".contains(&byte);
            if is_literal && (position, byte) != (0, b'-') {
                self.0.push(byte);
            } else {
                let _ = write!(self.0, "\\{byte:03o}");
            }
        }
        self.text("'")
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 40, ..ProptestConfig::default() })]

        #[test]
        fn shells_give_back_any_word_and_any_bytes(
            word in prop::collection::vec(prop_oneof![1_u8.., Just(b'\''), Just(b'\\')], 0..60),
            bytes in prop::collection::vec(prop_oneof![any::<u8>(), Just(b'-'), Just(b'%'), Just(b'7')], 0..200),
        ) {
            let script = Script::new("printf %s").word(OsStr::from_bytes(&word)).text(";").printing(&bytes).into_bytes();
            for shell in [&["sh"][..], &["bash"], &["busybox", "sh"]] {
                let ran = Command::new(shell[0]).args(&shell[1..]).arg("-c").arg(OsStr::from_bytes(&script)).output();
                prop_assert_eq!(ran.unwrap().stdout, [&word[..], &bytes].concat());
            }
        }
    }
}
