//! Passing each of Chrome's events to the tab that it is about.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::{Value, json};

use super::{MAX_TABS, TAB_TIME, Window};
use crate::Tab;
use crate::cdp::{self, Event, string};
use crate::guard::shared;

impl Window {
    pub(super) fn route(self: &Arc<Self>, event: &Event) {
        let params = &event.params;
        match (event.session_id.as_deref(), event.method.as_str()) {
            (None, "Target.attachedToTarget") => self.greet(params),
            (None, "Target.detachedFromTarget") => {
                self.remove(string(&params["sessionId"]), cdp::detached());
            }
            (None, "Browser.downloadWillBegin") => self.begin_download(params),
            (None, "Browser.downloadProgress") => {
                if let Some(notice) = self.common.downloads.as_ref().and_then(|downloads| downloads.progress(params)) {
                    self.common.note(None, &notice);
                }
            }
            (None, "Fetch.requestPaused") => drop(tokio::spawn(Arc::clone(self).vet_document(params.clone()))),
            (None, _) => {}
            (Some(session), "Fetch.requestPaused") => shared::judge(&self.common, Some(session), params),
            (Some(session), method) => {
                if method == "Inspector.targetCrashed"
                    && let Some(tab) = self.remove(session, cdp::crashed())
                {
                    return self.let_go_of_crashed(&tab, session);
                }
                let tab = self.tabs.lock().open.iter().find(|tab| tab.has_session(session)).cloned();
                if let Some(tab) = tab {
                    tab.hear(session, method, params);
                }
            }
        }
    }

    /// Every link hears of every new page, whoever's it is.
    fn greet(self: &Arc<Self>, attached: &Value) {
        let (session, info) = (string(&attached["sessionId"]), &attached["targetInfo"]);
        let opener = self.find(string(&info["openerId"]));
        let is_wanted = self.tabs.lock().wanted.take_if(|wanted| info["targetId"] == *wanted).is_some();
        match &self.common.context {
            Some(context) if info["browserContextId"] == *context && info["subtype"].is_null() => {
                self.adopt(attached, opener.is_some());
            }
            Some(_) => self.pass_over(session),
            None if is_wanted => self.adopt(attached, false),
            None if opener.is_some_and(|opener| opener.is_confined()) => self.adopt(attached, true),
            None => {
                self.tabs.lock().untraced.insert(string(&info["targetId"]).into());
                tokio::spawn(Arc::clone(self).trace(attached.clone()));
            }
        }
    }

    /// A new page in the owner's Chrome waits until it is clear whether one of our tabs asked for it.
    async fn trace(self: Arc<Self>, attached: Value) {
        let confined: Vec<_> = self.tabs.lock().open.iter().filter(|tab| tab.is_confined()).cloned().collect();
        if join_all(confined.iter().map(|tab| tab.asked_for_a_tab())).await.contains(&true) {
            self.adopt(&attached, true);
        } else {
            self.pass_over(string(&attached["sessionId"]));
        }
        self.tabs.lock().untraced.remove(string(&attached["targetInfo"]["targetId"]));
        self.common.changes.send_replace(());
    }

    /// The request may be of any frame in the browser. A tab's main frame has the tab's id.
    async fn vet_document(self: Arc<Self>, paused: Value) {
        let id = string(&paused["frameId"]);
        let is_traced = self.common.wait(TAB_TIME, || !self.tabs.lock().untraced.contains(id)).await;
        if !is_traced || self.find(id).is_some_and(|tab| tab.is_confined()) {
            shared::judge(&self.common, None, &paused);
        } else {
            self.common.link.post(None, "Fetch.continueRequest", json!({ "requestId": paused["requestId"] }));
        }
    }

    fn adopt(&self, attached: &Value, is_popup: bool) {
        let (session, info) = (string(&attached["sessionId"]), &attached["targetInfo"]);
        let (id, link) = (string(&info["targetId"]), &self.common.link);
        if self.find(id).is_some() {
            return self.pass_over(session);
        }
        if self.check_room().is_err() {
            self.common.note(None, &format!("A new tab was closed, since {MAX_TABS} are open."));
            link.post(None, "Target.closeTarget", json!({ "targetId": id }));
            return link.post(Some(session), "Runtime.runIfWaitingForDebugger", json!({}));
        }
        if is_popup {
            self.common.note(None, &format!("A new tab opened, with targetId {id}."));
        }
        // The list is locked first, so that no event of the tab's finds it missing.
        let tabs = &mut self.tabs.lock().open;
        let is_confined = is_popup && self.is_shared();
        tabs.push(Arc::new(Tab::adopt(Arc::clone(&self.common), id, session, string(&info["url"]), is_confined)));
    }

    /// A new page waits for every link to let it run, even one that has detached by then.
    fn pass_over(&self, session: &str) {
        let (link, session) = (self.common.link.clone(), session.to_owned());
        tokio::spawn(async move {
            let _ = link.send(Some(&session), "Runtime.runIfWaitingForDebugger", json!({})).await;
            link.post(None, "Target.detachFromTarget", json!({ "sessionId": session }));
        });
    }

    fn remove(&self, session: &str, why: superagent_core::ToolError) -> Option<Arc<Tab>> {
        let mut tabs = self.tabs.lock();
        let at = tabs.open.iter().position(|tab| tab.session().id() == session)?;
        let tab = tabs.open.remove(at);
        tabs.current.take_if(|current| current == tab.id());
        tab.end(why);
        Some(tab)
    }

    fn let_go_of_crashed(&self, tab: &Tab, session: &str) {
        match self.is_shared() {
            true => self.common.link.post(None, "Target.detachFromTarget", json!({ "sessionId": session })),
            false => self.common.link.post(None, "Target.closeTarget", json!({ "targetId": tab.id() })),
        }
    }

    /// Every link hears of every download, too.
    fn begin_download(&self, event: &Value) {
        let is_ours = self.tabs.lock().open.iter().any(|tab| tab.has_frame(string(&event["frameId"])));
        match &self.common.downloads {
            Some(downloads) if is_ours => self.common.note(None, &downloads.begin(event)),
            None if is_ours => {
                // The ban may have lapsed a moment ago.
                self.common.link.post(None, "Browser.cancelDownload", json!({ "guid": event["guid"] }));
                self.common.note(None, "A download was refused, since this is the owner's Chrome.");
            }
            _ => {}
        }
    }
}
