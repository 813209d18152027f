//! One catalog's tools, ranked for a query by name, words and meaning.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use superagent_onnx::{DIMENSIONS, Vector};

use super::Document;
use super::lexical::Lexical;
use super::meaning::Meaning;

/// What a point of BM25 is worth beside a cosine. Neither is scaled to the best hit, so a weak match stays weak.
const LEXICAL_WEIGHT: f32 = 0.05;
const VAGUENESS_WEIGHT: f32 = 0.2;
/// In a long query, the one word that matters is lost in the mean. So the best few tools also get their nearest token.
const TOKEN_WEIGHT: f32 = 0.3;
const SECOND_LOOKS: usize = 32;
/// Below this cosine, a tool with no word of the query is no hit.
const UNRELATED: f32 = 0.1;
/// Keeps the centre of very few vectors near zero.
const CENTRE_PRIOR: f32 = 4.0;
const CENTRES_KEPT: usize = 8;
const LETTERS_PER_SLIP: usize = 8;

pub(super) struct Index {
    pub documents: Vec<Document>,
    /// Filled in the background.
    pub vectors: Vec<OnceLock<Box<Vector>>>,
    lexical: Lexical,
    /// Each tool's name here and at its origin, as letters and digits.
    names: Vec<[String; 2]>,
    /// The latest few, oldest first. Making one goes through every vector twice.
    centres: Mutex<Vec<Arc<Centre>>>,
}

/// The mean of some of the tools' vectors.
struct Centre {
    point: Vector,
    /// By position: each one's dot product with it.
    centralities: Vec<Option<f32>>,
}

pub(super) struct Hit {
    pub position: usize,
    /// The query is its name, or nearly.
    pub named: bool,
}

impl Index {
    pub fn new(documents: Vec<Document>) -> Self {
        Self {
            vectors: documents.iter().map(|_| OnceLock::new()).collect(),
            lexical: Lexical::new(&documents),
            names: documents.iter().map(|document| [letters(&document.name), letters(&document.own_name)]).collect(),
            centres: Mutex::default(),
            documents,
        }
    }

    /// The visible tools that match, best first.
    pub fn rank(&self, query: &str, meaning: Option<&Meaning>, visible: &[bool]) -> Vec<Hit> {
        let lexical = self.lexical.scores(query, visible);
        let scores = match meaning {
            Some(meaning) => self.blend(&lexical, meaning, visible),
            None => lexical.iter().map(|&score| (score > 0.0).then_some(score)).collect(),
        };
        let typed = letters(query);
        let typed = typed.strip_prefix("superagent").unwrap_or(&typed);
        let slips = if query.trim().contains(' ') { 0 } else { (typed.len() / LETTERS_PER_SLIP).min(2) };
        let mut hits: Vec<_> = (0..visible.len())
            .filter(|&position| visible[position])
            .map(|position| (self.distance(position, typed, slips), scores[position], position))
            .filter(|(distance, score, _)| distance.is_some() || score.is_some())
            .map(|(distance, score, position)| (distance.unwrap_or(usize::MAX), score.unwrap_or(0.0), position))
            .collect();
        hits.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        hits.into_iter().map(|(distance, _, position)| Hit { position, named: distance < usize::MAX }).collect()
    }

    /// How far a tool's name is from `typed`, if it is near. The name here beats the name at the origin.
    fn distance(&self, position: usize, typed: &str, slips: usize) -> Option<usize> {
        let names = self.names[position].iter().enumerate();
        let near = names.filter(|(_, name)| !name.is_empty() && name.len().abs_diff(typed.len()) <= slips);
        near.filter_map(|(which, name)| {
            let edits = if slips == 0 { usize::from(name != typed) } else { strsim::osa_distance(name, typed) };
            (edits <= slips).then_some(2 * edits + which)
        })
        .min()
    }

    fn centre_of(&self, vectors: &[Option<&Vector>]) -> Arc<Centre> {
        let is_of_these = |centre: &&Arc<Centre>| {
            centre.centralities.iter().map(Option::is_some).eq(vectors.iter().map(Option::is_some))
        };
        if let Some(known) = self.centres.lock().iter().find(is_of_these) {
            return Arc::clone(known);
        }
        let (mut sum, mut count) = ([0.0; DIMENSIONS], CENTRE_PRIOR);
        for vector in vectors.iter().flatten() {
            sum.iter_mut().zip(vector.iter()).for_each(|(sum, value)| *sum += value);
            count += 1.0;
        }
        let point = sum.map(|sum| sum / count);
        let centre =
            Arc::new(Centre { centralities: vectors.iter().map(|it| it.map(|it| dot(it, &point))).collect(), point });
        let mut centres = self.centres.lock();
        if centres.len() == CENTRES_KEPT {
            centres.remove(0);
        }
        centres.push(Arc::clone(&centre));
        centre
    }

    /// Tools are compared by how they differ from their centre: what all of them say tells none apart.
    fn blend(&self, lexical: &[f32], meaning: &Meaning, visible: &[bool]) -> Vec<Option<f32>> {
        let vectors: Vec<_> = self
            .vectors
            .iter()
            .zip(visible)
            .map(|(vector, visible)| vector.get().map(Box::as_ref).filter(|_| *visible))
            .collect();
        let centre = self.centre_of(&vectors);
        let centre_squared = dot(&centre.point, &centre.point);
        let from_centre = |centrality: f32| (1.0 - 2.0 * centrality + centre_squared).max(f32::EPSILON).sqrt();
        // Taking the centre from the tools favours the odd ones. Adding it to the query makes up for that.
        let aim = std::array::from_fn(|at| meaning.whole[at] + centre.point[at] - VAGUENESS_WEIGHT * meaning.vague[at]);
        let offset = dot(&aim, &centre.point);
        let likeness = |vector: &Vector, centrality: f32| {
            ((dot(&aim, vector) - offset) / from_centre(centrality), dot(&meaning.whole, vector) > UNRELATED)
        };
        let likenesses = vectors.iter().zip(&centre.centralities);
        let likenesses: Vec<_> =
            likenesses.map(|(vector, centrality)| Some(likeness((*vector)?, (*centrality)?))).collect();
        let best_likeness = likenesses.iter().flatten().map(|(likeness, _)| *likeness).fold(0.0, f32::max);
        let best_lexical = lexical.iter().copied().fold(f32::EPSILON, f32::max);
        let blend = |(likeness, &lexical): (Option<(f32, bool)>, &f32)| {
            // For a tool that has no vector yet, its words stand in.
            let (likeness, related) = likeness.unwrap_or((best_likeness * lexical / best_lexical, false));
            (related || lexical > 0.0).then_some(likeness + LEXICAL_WEIGHT * lexical)
        };
        let mut scores: Vec<_> = likenesses.into_iter().zip(lexical).map(blend).collect();

        let offsets: Vec<_> = meaning.tokens.iter().map(|token| dot(token, &centre.point)).collect();
        for (position, score) in best(&mut scores, SECOND_LOOKS) {
            let (Some(vector), Some(centrality)) = (vectors[position], centre.centralities[position]) else { continue };
            let nearness = meaning.tokens.iter().zip(&offsets).map(|(token, offset)| dot(token, vector) - offset);
            *score += TOKEN_WEIGHT * nearness.fold(0.0, f32::max) / from_centre(centrality);
        }
        scores
    }
}

/// The `count` highest, each with its position.
fn best(scores: &mut [Option<f32>], count: usize) -> Vec<(usize, &mut f32)> {
    let mut best: Vec<_> =
        scores.iter_mut().enumerate().filter_map(|(at, score)| Some((at, score.as_mut()?))).collect();
    if best.len() > count {
        best.select_nth_unstable_by(count, |a, b| b.1.total_cmp(a.1).then(a.0.cmp(&b.0)));
        best.truncate(count);
    }
    best
}

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// In lanes, because the compiler may not reorder one running sum to use SIMD.
fn dot(a: &Vector, b: &Vector) -> f32 {
    let mut lanes = [0.0; 16];
    for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
        for lane in 0..16 {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    lanes.iter().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(tools: &[(&str, &str)]) -> Index {
        let document = |&(name, summary): &(&str, &str)| Document {
            name: name.into(),
            own_name: name.into(),
            summary: summary.into(),
            detail: String::new(),
            gist: String::new(),
        };
        Index::new(tools.iter().map(document).collect())
    }

    fn axis(axis: usize) -> Vector {
        std::array::from_fn(|at| f32::from(at == axis))
    }

    fn rank(index: &Index, query: &str, meaning: Option<&Meaning>) -> Vec<usize> {
        index.rank(query, meaning, &vec![true; index.names.len()]).iter().map(|hit| hit.position).collect()
    }

    #[test]
    fn words_match_across_inflection_compounds_and_naming_style() {
        let index = index(&[("sendMail", "Deliver a message"), ("run_test", "Check the code"), ("mycalendar", "")]);
        let found =
            ["Running the tests", "sending mails", "a calendar", "the weather"].map(|it| rank(&index, it, None));
        assert_eq!(found, [vec![1], vec![0], vec![2], vec![]]);
    }

    #[test]
    fn a_rare_word_and_a_name_count_for_more() {
        let index =
            index(&[("copy", "Copy a file"), ("move", "Move a file, without a copy"), ("pack", "Archive a file")]);
        assert_eq!(rank(&index, "archive file", None)[0], 2);
        assert_eq!(rank(&index, "copying", None), [0, 1]);
    }

    #[test]
    fn a_name_ranks_first_even_with_a_slip() {
        let index = index(&[("list_issue_issues", "List issues, and list an issue"), ("list_issues", "Show tickets")]);
        for query in ["list_issues", "ListIssues", "superagent_list_issues", "lsit_issues"] {
            assert_eq!(rank(&index, query, None)[0], 1, "{query}");
        }
    }

    #[test]
    fn hidden_tools_change_no_score() {
        let tools = [("a", "red apple"), ("b", "green pear tree"), ("c", "red red secret"), ("d", "red")];
        let among_hidden = index(&tools).lexical.scores("red pear", &[true, true, false, false]);
        assert_eq!(among_hidden, [index(&tools[..2]).lexical.scores("red pear", &[true; 2]), vec![0.0; 2]].concat());
    }

    #[test]
    fn a_tool_without_a_vector_ranks_by_its_words() {
        let index = index(&[("a", "forecast"), ("b", "mail"), ("c", "weather")]);
        (0..2).for_each(|position| index.vectors[position].set(Box::new(axis(position))).unwrap());
        assert_eq!(rank(&index, "weather", Some(&Meaning { whole: axis(0), tokens: vec![], vague: axis(9) })), [2, 0]);
    }

    #[test]
    fn a_near_token_lifts_a_tool_and_vagueness_lowers_it() {
        let index = index(&[("a", ""), ("b", "")]);
        (0..2).for_each(|position| index.vectors[position].set(Box::new(axis(position))).unwrap());
        let whole = superagent_onnx::unit(std::array::from_fn(|at| f32::from(at < 2)));
        let first = |tokens, vague| rank(&index, "query", Some(&Meaning { whole, tokens, vague }))[0];
        assert_eq!([0, 1].map(|tool| first(vec![axis(tool)], axis(9))), [0, 1]);
        assert_eq!([0, 1].map(|tool| first(vec![], axis(tool))), [1, 0]);
    }

    #[test]
    fn a_filler_word_counts_for_less() {
        let index = index(&[("a", "various"), ("b", "invoice")]);
        assert_eq!(rank(&index, "various invoices", None), [1, 0]);
    }
}
