//! Holding a tab of the owner's to a connection's rule, from that connection's first act in it.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;
use tokio::time::timeout;

use super::Tab;
use crate::guard::shared;

const ANSWER_TIME: Duration = Duration::from_secs(2);
/// A request for a new tab that Chrome has not met by then was blocked.
const OPENING_TIME: Duration = Duration::from_secs(5);

impl Tab {
    pub(super) fn confine(&self) {
        if !self.common.has_acted.swap(true, Ordering::Relaxed) {
            shared::pause_documents(&self.common.link);
        }
        self.common.ban_downloads();
        let state = &mut *self.state.lock();
        if !std::mem::replace(&mut state.is_confined, true) {
            shared::confine_frame(&self.session);
            state.children.iter().for_each(|child| shared::confine_frame(&child.session));
            state.workers.iter().for_each(|worker| shared::confine_worker(&worker.session));
        }
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.state.lock().is_confined
    }

    /// Whether a new tab with no opener, as from Control+Enter on a link, may be this page's doing.
    pub(crate) async fn asked_for_a_tab(&self) -> bool {
        // The page's word of it can come after the tab, but comes before an answer.
        let sessions = self.sessions();
        let asked = sessions.iter().map(|frame| frame.session.send("Page.getFrameTree", json!({})));
        let has_answered = timeout(ANSWER_TIME, join_all(asked)).await.is_ok();
        let state = &mut *self.state.lock();
        state.tabs_asked_for.retain(|asked_at: &Instant| asked_at.elapsed() < OPENING_TIME);
        state.tabs_asked_for.pop().is_some() || !has_answered
    }
}
