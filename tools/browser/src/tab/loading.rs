//! Waiting for a page: after a navigation, and after an action that may have set something off.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;
use superagent_core::gate::Patience;
use superagent_core::{Code, Result, text};
use tokio::time::timeout;

use super::{Phase, State, Tab};
use crate::cdp::string;
use crate::guard;

/// For a navigation that a page asked for to begin. Chrome drops some without a word.
const START_TIME: Duration = Duration::from_secs(1);
const ANSWER_TIME: Duration = Duration::from_secs(25);
const LOAD_TIME: Duration = Duration::from_secs(5);
/// For the requests that an action set off.
const REQUEST_TIME: Duration = Duration::from_secs(1);
const TURN_TIME: Duration = Duration::from_millis(500);
/// Phases waited through, which bounds a page that forwards to another for ever.
const MAX_PHASES: usize = 12;
const MAX_NOTICES: usize = 8;

#[derive(Clone, Debug, Serialize)]
pub struct Loaded {
    pub url: String,
    pub title: String,
    pub status: Option<u16>,
    pub finished: bool,
    /// The tab has stayed where it was.
    pub is_download: bool,
}

/// How things stood before an action.
pub struct Watch<'a> {
    tab: &'a Tab,
    departures: u64,
    requests: u64,
    spin_offs: u64,
    events: u64,
}

fn within(limit: Duration, patience: &Patience) -> Duration {
    limit.min(patience.deadline.saturating_duration_since(Instant::now()))
}

impl Tab {
    pub async fn navigate(&self, address: &str, patience: &Patience) -> Result<Loaded> {
        let url = guard::page_url(address)?;
        guard::check_host(&self.common.rule, &url).await?;
        if self.dialog().is_some() {
            self.answer_dialog(false, None).await?;
        }
        let before = {
            let mut state = self.state.lock();
            (state.status, state.requested_url) = (None, url.to_string());
            state.document
        };
        let sent = timeout(within(ANSWER_TIME, patience), self.send("Page.navigate", json!({ "url": url.as_str() })));
        let Some(Ok(answer)) = patience.cancelled.run_until_cancelled(sent).await else {
            self.give_up();
            return Err(Code::Timeout.because(format!(
                "{} did not answer in time, and the tab stays where it was. Try again later.",
                text::quote(url.as_str())
            )));
        };
        let answer = match answer {
            Err(_) if self.dialog().is_some() => return self.loaded(false).await,
            answer => answer?,
        };
        let failure = string(&answer["errorText"]);
        if answer["loaderId"].is_null() {
            self.catch_up().await;
        } else if failure != "net::ERR_ABORTED" {
            self.wait(LOAD_TIME, patience, |state| state.document != before).await;
        }
        let finished = self.follow(patience).await;
        self.check_open()?;

        // A redirect may have led where the rule does not allow. Nothing was fetched from there.
        let reached = self.state.lock().requested_url.clone();
        if reached != url.as_str() {
            guard::check_page(&self.common.rule, &reached).await?;
        }
        let is_answered = answer["isDownload"] == true || failure == "net::ERR_HTTP_RESPONSE_CODE_FAILURE";
        if !failure.is_empty() && !is_answered {
            let url = text::quote(url.as_str());
            return Err(Code::CommandFailed.because(format!("{url} did not load: {failure}. Check the address.")));
        }
        Ok(Loaded { is_download: answer["isDownload"] == true, ..self.loaded(finished).await? })
    }

    async fn loaded(&self, finished: bool) -> Result<Loaded> {
        let title = self.title().await?;
        self.check_url().await?;
        let state = self.state.lock();
        Ok(Loaded { url: state.url.clone(), title, status: state.status, finished, is_download: false })
    }

    /// Chrome holds back every command to a page until its navigation is answered or stopped.
    fn give_up(&self) {
        self.session.post("Page.stopLoading", json!({}));
        self.state.lock().phase = Phase::Idle;
    }

    /// Returns whether `is_done` came true. A dialog or the tab's end cuts the wait short.
    async fn wait(&self, limit: Duration, patience: &Patience, is_done: impl Fn(&State) -> bool) -> bool {
        let is_over = || {
            let state = self.state.lock();
            is_done(&state) || state.ended.is_some() || self.dialog.borrow().is_some()
        };
        patience.cancelled.run_until_cancelled(self.common.wait(within(limit, patience), is_over)).await;
        is_done(&self.state.lock())
    }

    /// Follows the navigation under way, and returns whether it came to an end.
    async fn follow(&self, patience: &Patience) -> bool {
        for _ in 0..MAX_PHASES {
            let phase = self.state.lock().phase;
            let limit = match phase {
                Phase::Idle => return true,
                Phase::Requested => START_TIME,
                Phase::Fetching => ANSWER_TIME,
                Phase::Loading => LOAD_TIME,
            };
            if self.wait(limit, patience, |state| state.phase != phase).await {
                continue;
            }
            match phase {
                _ if self.dialog().is_some() => {}
                Phase::Requested => {
                    self.state.lock().pass(phase);
                    continue;
                }
                Phase::Fetching => self.give_up(),
                Phase::Idle | Phase::Loading => {}
            }
            break;
        }
        false
    }

    /// Lets the page run what it has queued, so that the events of that have arrived.
    pub(super) async fn catch_up(&self) {
        let turn =
            json!({ "expression": "new Promise(done => setTimeout(done))", "awaitPromise": true, "silent": true });
        let _ = timeout(TURN_TIME, self.send("Runtime.evaluate", turn)).await;
    }

    pub fn watch(&self) -> Watch<'_> {
        let events = self.common.events.lock().last();
        let state = self.state.lock();
        Watch {
            tab: self,
            departures: state.departures,
            requests: state.traffic.started,
            spin_offs: state.spin_offs,
            events,
        }
    }
}

impl Watch<'_> {
    /// Waits briefly for what the action set off, and tells of it in a few lines, or none.
    pub async fn settle(self, patience: &Patience) -> String {
        let tab = self.tab;
        let has_departed = |state: &State| state.departures != self.departures;
        let is_quiet = |state: &State| has_departed(state) || !state.traffic.is_busy_since(self.requests);
        if !has_departed(&tab.state.lock()) {
            tab.catch_up().await;
        }
        if !is_quiet(&tab.state.lock()) && tab.wait(REQUEST_TIME, patience, is_quiet).await {
            tab.catch_up().await;
        }
        let departed = has_departed(&tab.state.lock());
        let finished = !departed || tab.follow(patience).await;
        if tab.state.lock().spin_offs != self.spin_offs {
            tab.wait(TURN_TIME, patience, |_| tab.common.events.lock().last() != self.events).await;
        }
        if let Err(ended) = tab.check_url().await {
            return ended.message;
        }

        let mut notices: Vec<String> = Vec::new();
        for line in tab.common.events.lock().after(self.events, &tab.id) {
            if !notices.contains(&line.text) {
                notices.push(line.text);
            }
        }
        // The last ones say where things stand.
        let surplus = notices.len().saturating_sub(MAX_NOTICES);
        notices.splice(..surplus, (surplus > 0).then(|| format!("({surplus} earlier events are left out.)")));
        if !finished && tab.dialog().is_none() {
            notices.push("The page has not finished loading. It can be used as it is.".into());
        }
        notices.join("\n")
    }
}
