//! Guessing from the screen whether a program waits for its user.

use std::sync::LazyLock;
use std::time::Duration;

use regex::RegexSet;
use superagent_core::{Call, Result, text};

use crate::Delegates;
use crate::runs::{Run, log};

const QUIET_TIME: Duration = Duration::from_millis(700);
/// Full-screen programs have a few lines of status under their question.
const LINES_SEARCHED: usize = 8;

/// On any of the last lines.
static QUESTIONS: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = [r"^[│\s]*[❯›>●]\s*\d+\.\s", r"(?i)press enter to\b", r"^[│\s]*[❯›](\s|$)"];
    RegexSet::new(patterns).unwrap_or_default()
});
/// On the last line alone.
static PROMPTS: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new([r"(?i)[\[(]y(es)?/no?\b", r"([?:>$#%]|^\.\.\.)$"]).unwrap_or_default());

#[derive(Debug, PartialEq, Eq)]
pub enum Activity {
    Working,
    Idle,
    /// With the line that asks.
    Waiting(String),
    Ended,
}

pub fn is_quiet(run: &Run) -> bool {
    log::quiet_time(&run.log()) >= QUIET_TIME
}

impl Activity {
    pub fn of(run: &Run, screen: &str) -> Self {
        match prompt_on(screen).filter(|_| run.order.interactive) {
            _ if !run.status.is_live() => Self::Ended,
            _ if !is_quiet(run) => Self::Working,
            Some(prompt) => Self::Waiting(text::abridge(prompt, 300)),
            None => Self::Idle,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Idle => "idle",
            Self::Waiting(_) => "waiting_for_input",
            Self::Ended => "ended",
        }
    }

    pub fn prompt(&self) -> Option<&str> {
        if let Self::Waiting(prompt) = self { Some(prompt) } else { None }
    }
}

fn prompt_on(screen: &str) -> Option<&str> {
    let mut lines = screen.lines().rev().map(str::trim).filter(|line| !line.is_empty()).take(LINES_SEARCHED).peekable();
    let last = lines.peek().copied().filter(|last| PROMPTS.is_match(last));
    last.or_else(|| lines.find(|line| QUESTIONS.is_match(line)))
}

pub enum Until {
    Exit,
    Quiet,
    /// In the output after this offset, or with no offset on the screen too.
    Text(String, Option<u64>),
}

impl Delegates {
    /// Also gives whether it came to that.
    pub(crate) async fn wait_until(
        &self,
        call: &Call,
        run: &Run,
        until: &Until,
        most: Option<Duration>,
    ) -> Result<(Run, bool)> {
        let started = std::time::Instant::now();
        let mut searched = if let Until::Text(_, Some(after)) = until { *after } else { 0 };
        loop {
            let run = self.wait(call, &run.id, Some(Duration::from_millis(100)), |run| !run.status.is_live()).await?;
            let is_reached = match until {
                Until::Exit => !run.status.is_live(),
                Until::Quiet => !run.status.is_live() || is_quiet(&run),
                Until::Text(wanted, after) => {
                    log::find(&run.log(), &mut searched, wanted)
                        || after.is_none() && run.screen().await.contains(wanted)
                }
            };
            let patience = call.patience();
            let is_late =
                most.is_some_and(|most| started.elapsed() >= most) || std::time::Instant::now() >= patience.deadline;
            if is_reached || is_late || !run.status.is_live() || patience.cancelled.is_cancelled() {
                return Ok((run, is_reached));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompts_and_questions_are_told_from_output() {
        for (screen, prompt) in [
            ("Python 3\n>>> \n\n", Some(">>>")),
            ("Overwrite? [y/N] ", Some("Overwrite? [y/N]")),
            ("Run this?\n› 1. Yes\n  2. No\nesc cancels", Some("› 1. Yes")),
            ("done\n› Ask anything\n  100% context left", Some("› Ask anything")),
            ("Overwrite? [y/N] y\ncopying files", None),
            ("", None),
        ] {
            assert_eq!(prompt_on(screen), prompt, "{screen}");
        }
    }
}
