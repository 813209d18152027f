//! Waiting for a page, within a bound.

use std::time::{Duration, Instant};

use futures::future::join_all;
use superagent_core::gate::Patience;
use superagent_core::text::quote;
use superagent_core::{Code, Result};

use super::aim;
use super::frames::Frames;
use crate::tab::Tab;

const FIRST_PAUSE: Duration = Duration::from_millis(8);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A tab fails to answer for a moment while it changes process.
const FAILURES_BORNE: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    /// A visible match.
    Selector(String),
    Text(String),
    TextGone(String),
}

/// Paces attempts at something.
pub(super) struct Attempts<'a> {
    patience: &'a Patience,
    end: Instant,
    pause: Duration,
    failures: usize,
}

impl<'a> Attempts<'a> {
    pub fn within(time: Duration, patience: &'a Patience) -> Self {
        let end = Instant::now().checked_add(time).map_or(patience.deadline, |end| end.min(patience.deadline));
        Self { patience, end, pause: Duration::ZERO, failures: 0 }
    }

    /// Whether there is time for another.
    pub async fn again(&mut self) -> Result<bool> {
        let left = self.end.saturating_duration_since(Instant::now());
        let pause = tokio::time::sleep(self.pause.min(left));
        if self.patience.cancelled.run_until_cancelled(pause).await.is_none() {
            return Err(Code::Cancelled.because("The call was cancelled."));
        }
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        Ok(!left.is_zero())
    }

    pub async fn frames(&mut self, tab: &Tab) -> Result<Frames> {
        loop {
            match Frames::of(tab).await {
                Err(error) if self.failures == FAILURES_BORNE || !self.again().await? => return Err(error),
                Err(_) => self.failures += 1,
                Ok(frames) => {
                    self.failures = 0;
                    return Ok(frames);
                }
            }
        }
    }
}

pub async fn wait_for(tab: &Tab, wanted: Wanted, time: Duration, patience: &Patience) -> Result<String> {
    let (subject, met, unmet) = match &wanted {
        Wanted::Selector(selector) => (quote(selector), "is visible", "matches nothing visible"),
        Wanted::Text(text) => (quote(text), "is on the page", "is not on the page"),
        Wanted::TextGone(text) => (quote(text), "is gone", "is still on the page"),
    };
    let (started, mut attempts) = (Instant::now(), Attempts::within(time, patience));
    while !holds(&wanted, &attempts.frames(tab).await?).await? {
        if !attempts.again().await? {
            let waited = started.elapsed().as_secs_f64();
            let message = format!("After {waited:.1} s, {subject} {unmet}. Take a snapshot, or wait again.");
            return Err(Code::Timeout.because(message));
        }
    }
    Ok(format!("{subject} {met}."))
}

async fn holds(wanted: &Wanted, frames: &Frames) -> Result<bool> {
    match wanted {
        Wanted::Selector(selector) => Ok(aim::find(frames, selector).await?.is_some_and(|(_, is_shown)| is_shown)),
        Wanted::Text(text) => Ok(sightings(frames, text).await.contains(&Some(true))),
        Wanted::TextGone(text) => Ok(sightings(frames, text).await.iter().all(|seen| *seen == Some(false))),
    }
}

/// For each frame, whether it shows the text, or nothing if it is between documents.
async fn sightings(frames: &Frames, text: &str) -> Vec<Option<bool>> {
    join_all(frames.all.iter().map(|frame| async { frame.call("hasText", &[text.into()]).await.ok() })).await
}
