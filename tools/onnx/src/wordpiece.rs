//! BERT's uncased WordPiece tokenizer.

use std::collections::HashMap;

use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const UNKNOWN: i64 = 100;
const START: i64 = 101;
const END: i64 = 102;
const LONGEST_WORD: usize = 100;

#[derive(Deserialize)]
pub(crate) struct Vocabulary {
    vocab: HashMap<String, i64>,
}

impl Vocabulary {
    /// From a `tokenizer.json`.
    pub fn parse(json: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Tokenizer {
            model: Vocabulary,
        }
        serde_json::from_slice::<Tokenizer>(json).ok().map(|tokenizer| tokenizer.model)
    }

    /// At most `limit` tokens, between the marks for start and end.
    pub fn encode(&self, text: &str, limit: usize) -> Vec<i64> {
        let mut spaced = String::with_capacity(text.len());
        for c in text.nfd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase) {
            let is_ideograph =
                matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{2fa1f}');
            match c {
                _ if c.is_control() => spaced.push(' '),
                _ if c.is_alphanumeric() && !is_ideograph => spaced.push(c),
                _ => spaced.extend([' ', c, ' ']),
            }
        }
        let tokens = spaced.split_whitespace().flat_map(|word| self.pieces(word).unwrap_or_else(|| vec![UNKNOWN]));
        [START].into_iter().chain(tokens.take(limit)).chain([END]).collect()
    }

    /// The longest known piece, again and again.
    fn pieces(&self, word: &str) -> Option<Vec<i64>> {
        let (mut rest, mut pieces) = (Some(word).filter(|word| word.len() <= LONGEST_WORD)?, Vec::new());
        while !rest.is_empty() {
            let mark = if pieces.is_empty() { "" } else { "##" };
            let known = |end| Some((end, *self.vocab.get(&[mark, rest.get(..end)?].concat())?));
            let (end, id) = (1..=rest.len()).rev().find_map(known)?;
            pieces.push(id);
            rest = &rest[end..];
        }
        Some(pieces)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn vocabulary() -> Vocabulary {
        let pieces = ["cafe", "un", "##do", "##d", "##ne", "!", "文"];
        Vocabulary { vocab: pieces.into_iter().map(str::to_owned).zip(1..).collect() }
    }

    #[test]
    fn words_lose_case_and_accents_and_split_into_the_longest_pieces() {
        assert_eq!(vocabulary().encode("CAFÉ\r\nundone!文文 unknown", 20), [START, 1, 2, 3, 5, 6, 7, 7, UNKNOWN, END]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_stays_within_the_limit(text in any::<String>()) {
            prop_assert!((2..=7).contains(&vocabulary().encode(&text, 5).len()));
        }
    }
}
