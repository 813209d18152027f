//! Passing each of Chrome's events to the tab that it is about.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{MAX_TABS, Window};
use crate::Tab;
use crate::cdp::{self, Event, string};
use crate::guard::shared;

impl Window {
    pub(super) fn route(&self, event: &Event) {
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
            (None, _) => {}
            (Some(session), "Fetch.requestPaused") => shared::judge(&self.common, session, params),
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
    fn greet(&self, attached: &Value) {
        let (session, info) = (string(&attached["sessionId"]), &attached["targetInfo"]);
        let (id, link) = (string(&info["targetId"]), &self.common.link);
        let has_opener = self.find(string(&info["openerId"])).is_some();
        let is_ours = match &self.common.context {
            Some(context) => info["browserContextId"] == *context && info["subtype"].is_null(),
            None => self.tabs.lock().wanted.take_if(|wanted| wanted == id).is_some() || has_opener,
        };
        if !is_ours || self.find(id).is_some() {
            return self.pass_over(session);
        }
        if self.check_room().is_err() {
            self.common.note(None, &format!("A new tab was closed, since {MAX_TABS} are open."));
            link.post(None, "Target.closeTarget", json!({ "targetId": id }));
            return link.post(Some(session), "Runtime.runIfWaitingForDebugger", json!({}));
        }
        if has_opener {
            self.common.note(None, &format!("A new tab opened, with targetId {id}."));
        }
        let tab = Tab::adopt(Arc::clone(&self.common), id, session, string(&info["url"]));
        self.tabs.lock().open.push(Arc::new(tab));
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
        if !self.tabs.lock().open.iter().any(|tab| tab.has_frame(string(&event["frameId"]))) {
            return;
        }
        match &self.common.downloads {
            Some(downloads) => self.common.note(None, &downloads.begin(event)),
            None => self.common.note(None, "A download was refused, since this is the owner's Chrome."),
        }
    }
}
