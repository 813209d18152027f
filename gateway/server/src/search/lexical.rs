//! BM25 over stemmed words, with less weight on their beginnings and fragments, which match across compounds and slips.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

use super::Document;

const K1: f32 = 2.0;
const B: f32 = 0.4;
/// The letters in a beginning or a fragment.
const PIECE: usize = 4;

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about again also am an and any are as at be because been being both but by can could d did do does doing each \
     for from give had has have having he help her here him his how i if in into is it its just know let like ll m may \
     me might more most much must my need no nor not of on only or other our own please re s same shall she should so \
     some such superagent t tell than that the their them then there these they this those through to too us ve very \
     want was we were what when where which while who whom whose why will with would you your"
        .split(' ')
        .collect()
});

/// Common in English and seldom the point. A catalog is too small to tell them from rare words.
static FILLER_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "able after all anything assist assistance available based before best between certain currently detailed details \
     different down during etc every few find finding get getting good great hello hey hi include includes including \
     information interested kindly look looking make many new now off one ones out over particular possible provide \
     provides providing really regarding related see several show something specific specifically thank thanks thing \
     things try trying under up use used using various way ways well within without wondering"
        .split(' ')
        .collect()
});
const FILLER_WEIGHT: f32 = 0.5;

/// One way to cut a word into terms.
#[derive(Clone, Copy)]
enum Cut {
    Stem,
    Beginning,
    Fragments,
}

impl Cut {
    fn terms(self, word: &str) -> Vec<String> {
        let stem = || Stemmer::create(Algorithm::English).stem(word).into_owned();
        match self {
            Self::Stem => vec![stem()],
            Self::Beginning => vec![stem().chars().take(PIECE).collect()],
            Self::Fragments => {
                let letters: Vec<_> = format!("^{word}$").chars().collect();
                letters.windows(PIECE.min(letters.len())).map(String::from_iter).collect()
            }
        }
    }

    fn weight(self) -> f32 {
        match self {
            Self::Stem => 1.0,
            Self::Beginning => 0.3,
            Self::Fragments => 0.08,
        }
    }

    /// A fragment or two in common is chance.
    fn terms_for_a_match(self) -> u16 {
        if matches!(self, Self::Fragments) { 3 } else { 1 }
    }
}

pub(super) struct Lexical([Terms; 3]);

struct Terms {
    cut: Cut,
    numbers: HashMap<String, usize>,
    /// By a term's number: the documents that have it, and how often.
    postings: Vec<Vec<(u32, f32)>>,
    lengths: Vec<f32>,
}

impl Lexical {
    pub fn new(documents: &[Document]) -> Self {
        let weighted = |Document { name, summary, detail, .. }: &Document| -> Vec<_> {
            let fields = [(name, 3.0), (summary, 1.0), (detail, 0.25)].into_iter();
            fields.flat_map(|(text, weight)| words(text).into_iter().map(move |word| (word, weight))).collect()
        };
        let documents: Vec<_> = documents.iter().map(weighted).collect();
        Self([Cut::Stem, Cut::Beginning, Cut::Fragments].map(|cut| Terms::new(cut, &documents)))
    }

    /// By position; 0 for no match. Only visible documents count, so that the order says nothing of the others.
    pub fn scores(&self, query: &str, visible: &[bool]) -> Vec<f32> {
        let (words, mut scores, mut matched) = (words(query), vec![0.0; visible.len()], vec![false; visible.len()]);
        for terms in &self.0 {
            for (position, (score, shared)) in terms.scores(&words, visible).into_iter().enumerate() {
                scores[position] += terms.cut.weight() * score;
                matched[position] |= shared >= terms.cut.terms_for_a_match();
            }
        }
        // For each word, so that a few keywords weigh as much beside their meaning as a long sentence does.
        let count = words.iter().collect::<HashSet<_>>().len() as f32;
        scores.into_iter().zip(matched).map(|(score, matched)| if matched { score / count } else { 0.0 }).collect()
    }
}

impl Terms {
    fn new(cut: Cut, documents: &[Vec<(String, f32)>]) -> Self {
        let (mut numbers, mut postings, mut lengths) = (HashMap::new(), Vec::<Vec<(u32, f32)>>::new(), Vec::new());
        let mut of_word: HashMap<&str, Vec<usize>> = HashMap::new();
        for (position, words) in (0..).zip(documents) {
            let mut length = 0.0;
            for (word, weight) in words {
                let number = |term| {
                    *numbers.entry(term).or_insert_with(|| {
                        postings.push(Vec::new());
                        postings.len() - 1
                    })
                };
                for &term in &*of_word.entry(word).or_insert_with(|| cut.terms(word).into_iter().map(number).collect())
                {
                    length += weight;
                    match postings[term].last_mut() {
                        Some((last, count)) if *last == position => *count += weight,
                        _ => postings[term].push((position, *weight)),
                    }
                }
            }
            lengths.push(length);
        }
        Self { cut, numbers, postings, lengths }
    }

    /// With the number of terms that each document shares with the query.
    fn scores(&self, words: &[String], visible: &[bool]) -> Vec<(f32, u16)> {
        let lengths = self.lengths.iter().zip(visible).filter(|(_, visible)| **visible).map(|(length, _)| length);
        let size = lengths.clone().count() as f32;
        let mean_length = lengths.sum::<f32>() / size;
        let mut scores = vec![(0.0, 0); visible.len()];
        let mut terms = BTreeMap::new();
        for word in words {
            let weight = if FILLER_WORDS.contains(word.as_str()) { FILLER_WEIGHT } else { 1.0 };
            for &term in self.cut.terms(word).iter().filter_map(|term| self.numbers.get(term)) {
                terms.entry(term).and_modify(|most| *most = weight.max(*most)).or_insert(weight);
            }
        }
        for (term, weight) in terms {
            let postings = self.postings[term].iter().filter(|(position, _)| visible[*position as usize]);
            let having = postings.clone().count() as f32;
            let rarity = ((size - having + 0.5) / (having + 0.5)).ln_1p();
            for &(position, count) in postings {
                let damping = K1 * (1.0 - B + B * self.lengths[position as usize] / mean_length);
                let (score, shared) = &mut scores[position as usize];
                *score += weight * rarity * count * (K1 + 1.0) / (count + damping);
                *shared += 1;
            }
        }
        scores
    }
}

/// Splits `snake_case` and `camelCase` too.
fn words(text: &str) -> Vec<String> {
    let words = heck::ToSnakeCase::to_snake_case(text);
    words.split('_').filter(|word| !word.is_empty() && !STOP_WORDS.contains(word)).map(str::to_owned).collect()
}
