//! Putting other people's text into replies.

/// At most `max` bytes of `text`, cut between characters.
pub fn clip(text: &str, max: usize) -> &str {
    &text[..text.floor_char_boundary(max)]
}

/// `text` within `max` bytes, ending in `…` if it was cut.
pub fn abridge(text: &str, max: usize) -> String {
    if text.len() <= max { text.to_owned() } else { format!("{}…", clip(text, max.saturating_sub('…'.len_utf8()))) }
}

/// `text` on one line, so that a file's name can't pose as another row of a reply.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// A caller's word as a message shows it: short, on one line, in backticks.
pub fn quote(text: &str) -> String {
    format!("`{}`", one_line(&abridge(text, 200)))
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |word: &str| clip(word, 100).replace(['_', '-'], "").to_lowercase();
    let word = letters(word);
    candidates
        .into_iter()
        .map(|candidate| (likeness(&word, &letters(candidate)), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Besides typing slips: a word added in front, as in `filePath` for `path`, and words in another order.
fn likeness(a: &str, b: &str) -> f64 {
    let (short, long) = if a.len() < b.len() { (a, b) } else { (b, a) };
    let is_ending = short.len() >= 4 && long.ends_with(short);
    let as_ending = if is_ending { 0.8 + 0.15 * short.len() as f64 / long.len() as f64 } else { 0.0 };
    strsim::jaro_winkler(a, b).max(strsim::sorensen_dice(a, b)).max(as_ending)
}

/// ` Did you mean …?`, or nothing.
pub fn suggestion(nearest: Option<impl std::fmt::Display>) -> String {
    nearest.map(|word| format!(" Did you mean `{word}`?")).unwrap_or_default()
}
