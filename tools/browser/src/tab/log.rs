//! Numbered lines, of which the latest are kept.

use std::collections::VecDeque;

use serde::Serialize;
use superagent_core::text;

const MAX_LINES: usize = 500;
const MAX_LINE_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LogLine {
    pub number: u64,
    pub text: String,
}

#[derive(Default)]
pub struct Log {
    /// Each with the tab that it is about, if it is about only one.
    lines: VecDeque<(Option<String>, LogLine)>,
    last: u64,
}

impl Log {
    pub fn push(&mut self, text: &str) {
        self.push_about(None, text);
    }

    pub fn push_about(&mut self, tab: Option<&str>, text: &str) {
        if self.lines.len() == MAX_LINES {
            self.lines.pop_front();
        }
        self.last += 1;
        let text = text::one_line(&text::abridge(text, MAX_LINE_BYTES));
        self.lines.push_back((tab.map(Into::into), LogLine { number: self.last, text }));
    }

    pub fn last(&self) -> u64 {
        self.last
    }

    pub fn after(&self, number: u64, tab: &str) -> Vec<LogLine> {
        let concerns = |about: &Option<String>| about.as_deref().is_none_or(|about| about == tab);
        let lines = self.lines.iter().filter(|(about, line)| line.number > number && concerns(about));
        lines.map(|(_, line)| line.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_the_latest_lines_and_their_numbers() {
        let mut log = Log::default();
        (0..600).for_each(|_| log.push(&"é".repeat(5000)));
        log.push_about(Some("other"), "not this tab's");
        let kept = log.after(0, "this");
        assert_eq!((kept.len(), kept[0].number), (MAX_LINES - 1, 102));
        assert!(kept.iter().all(|line| line.text.len() <= MAX_LINE_BYTES));
        assert_eq!(log.after(599, "other").len(), 2);
    }
}
