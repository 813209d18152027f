//! One connection's tabs, over a link of their own.

mod opening;
mod routing;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use superagent_core::{Code, Result, ToolError, text};
use superagent_net::Rule;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::cdp::{self, Link, string};
use crate::chrome::Endpoint;
use crate::downloads::Downloads;
use crate::tab::Log;
use crate::{Tab, guard};

const MAX_TABS: usize = 32;
const TAB_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Serialize)]
pub struct TargetInfo {
    pub id: String,
    pub title: String,
    pub url: String,
}

/// What a window's tabs have in common.
pub struct Common {
    pub link: Link,
    pub rule: Rule,
    /// `None` in the owner's Chrome.
    pub context: Option<String>,
    pub downloads: Option<Downloads>,
    /// Navigation, dialogs, new tabs, downloads and refused requests.
    pub events: Arc<Mutex<Log>>,
    /// Ticks after each event from Chrome.
    pub changes: watch::Sender<()>,
    /// In the owner's Chrome. Only looking at it restricts nothing.
    pub has_acted: AtomicBool,
    /// Held by the tab that has been brought to the front for a picture.
    pub front: tokio::sync::Mutex<()>,
}

impl Common {
    fn new(link: Link, rule: Rule, events: Arc<Mutex<Log>>) -> Self {
        let (changes, has_acted, front) = Default::default();
        Self { link, rule, context: None, downloads: None, events, changes, has_acted, front }
    }

    pub fn is_shared(&self) -> bool {
        self.context.is_none()
    }

    /// In the owner's Chrome the setting covers the whole profile, so a scratch folder would swallow
    /// the owner's downloads too. Chrome forgets it when any link that set it closes.
    pub fn ban_downloads(&self) {
        if self.has_acted.load(Ordering::Relaxed) {
            self.link.post(None, "Browser.setDownloadBehavior", json!({ "behavior": "deny", "eventsEnabled": true }));
        }
    }

    /// Without a tab, it concerns them all.
    pub fn note(&self, tab: Option<&str>, text: &str) {
        self.events.lock().push_about(tab, text);
    }

    pub fn note_refusal(&self, why: &str) {
        self.note(None, &refusal_notice(why));
    }

    /// Returns whether `is_done` came true in time.
    pub async fn wait(&self, limit: Duration, is_done: impl Fn() -> bool) -> bool {
        let mut changes = self.changes.subscribe();
        let done = async { while !is_done() && changes.changed().await.is_ok() {} };
        tokio::select! {
            done = timeout(limit, done) => done.is_ok(),
            () = self.link.closed() => false,
        }
    }
}

fn refusal_notice(why: &str) -> String {
    format!("A request was refused: {why}")
}

pub struct Window {
    connection: String,
    endpoint: Endpoint,
    common: Arc<Common>,
    tabs: Mutex<Tabs>,
    /// Held while a tab is made or attached to, so that two calls end up with the same one.
    choosing: tokio::sync::Mutex<()>,
    used: Mutex<Instant>,
    _proxy: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Tabs {
    /// Oldest first.
    open: Vec<Arc<Tab>>,
    current: Option<String>,
    /// The tab of the owner's that is being attached to.
    wanted: Option<String>,
    /// New tabs in the owner's Chrome that may or may not be our doing.
    untraced: HashSet<String>,
}

impl Window {
    pub fn identity(&self) -> &str {
        &self.endpoint.identity
    }

    /// The debug port, if the browser is the owner's.
    pub fn port(&self) -> Option<u16> {
        self.is_shared().then_some(self.endpoint.port)
    }

    pub fn is_shared(&self) -> bool {
        self.common.is_shared()
    }

    pub(crate) fn connection(&self) -> &str {
        &self.connection
    }

    pub(crate) fn is_open(&self) -> bool {
        self.common.link.is_open()
    }

    /// Chrome disposes of a context when its link closes, and leaves the owner's tabs as they are.
    pub(crate) fn close(&self) {
        self.common.link.close();
    }

    pub(crate) fn review_downloads(&self) {
        self.common.ban_downloads();
        if self.common.downloads.as_ref().is_some_and(Downloads::sweep) {
            self.common.note(None, "A download was dropped, since the frame that started it is gone.");
        }
    }

    pub(crate) fn touch(&self) {
        *self.used.lock() = Instant::now();
    }

    pub(crate) fn idle_time(&self) -> Duration {
        self.used.lock().elapsed()
    }

    async fn send(&self, method: &str, params: Value) -> Result<Value> {
        self.common.link.send(None, method, params).await
    }

    /// The tabs that this connection may see.
    pub async fn targets(&self) -> Result<Vec<TargetInfo>> {
        let listed = self.send("Target.getTargets", json!({ "filter": [{ "type": "page" }] })).await?;
        let pages = listed["targetInfos"].as_array().into_iter().flatten().filter(|info| info["subtype"].is_null());
        let seen = join_all(pages.map(|info| async move {
            let (id, url) = (string(&info["targetId"]), string(&info["url"]));
            let is_seen = match self.is_shared() {
                true => guard::check_page(&self.common.rule, url).await.is_ok(),
                false => self.find(id).is_some(),
            };
            is_seen.then(|| TargetInfo { id: id.into(), title: string(&info["title"]).into(), url: url.into() })
        }));
        let mut seen: Vec<_> = seen.await.into_iter().flatten().collect();
        let tabs = self.tabs.lock();
        seen.sort_by_key(|target| tabs.open.iter().position(|tab| tab.id() == target.id).unwrap_or(MAX_TABS));
        Ok(seen)
    }

    fn find(&self, id: &str) -> Option<Arc<Tab>> {
        self.tabs.lock().open.iter().find(|tab| tab.id() == id).cloned()
    }

    /// The id of the tab that a call with none goes to, if one has been used.
    pub fn current(&self) -> Option<String> {
        let tabs = self.tabs.lock();
        tabs.current.clone().or_else(|| tabs.open.last().map(|tab| tab.id().to_owned()))
    }

    /// With no id, the current one, which is made if there is none.
    pub async fn tab(&self, id: Option<&str>) -> Result<Arc<Tab>> {
        let _choosing = self.choosing.lock().await;
        if let Some(id) = id {
            return self.named(id).await;
        }
        let tab = match self.current() {
            // If it has become hidden, a call meant for it must not land in another.
            Some(id) => self.named(&id).await?,
            None if self.is_shared() => match self.targets().await?.first() {
                Some(first) => self.named(&first.id).await?,
                None => self.make_tab().await?,
            },
            None => self.make_tab().await?,
        };
        self.tabs.lock().current = Some(tab.id().into());
        Ok(tab)
    }

    async fn named(&self, id: &str) -> Result<Arc<Tab>> {
        if !self.is_shared() {
            return self.find(id).ok_or_else(|| no_such_tab(id));
        }
        // A hidden tab gets the same answer as one that does not exist.
        let target = self.targets().await?.into_iter().find(|target| target.id == id).ok_or_else(|| no_such_tab(id))?;
        if let Some(tab) = self.find(&target.id) {
            return Ok(tab);
        }
        self.check_room()?;
        self.tabs.lock().wanted = Some(target.id);
        self.send("Target.attachToTarget", json!({ "targetId": id, "flatten": true })).await?;
        self.arrival(id).await
    }

    /// Opens a blank tab, which becomes the current one.
    pub async fn new_tab(&self) -> Result<Arc<Tab>> {
        let _choosing = self.choosing.lock().await;
        let tab = self.make_tab().await?;
        self.tabs.lock().current = Some(tab.id().into());
        Ok(tab)
    }

    async fn make_tab(&self) -> Result<Arc<Tab>> {
        self.check_room()?;
        let mut blank = json!({ "url": guard::BLANK });
        if let Some(context) = &self.common.context {
            blank["browserContextId"] = context.as_str().into();
        }
        let made = self.send("Target.createTarget", blank).await?;
        let id = string(&made["targetId"]);
        if self.is_shared() { self.named(id).await } else { self.arrival(id).await }
    }

    fn check_room(&self) -> Result<()> {
        if self.tabs.lock().open.len() < MAX_TABS {
            return Ok(());
        }
        Err(Code::ServerBusy.because(format!("{MAX_TABS} tabs are open, which is the limit. Close one first.")))
    }

    async fn arrival(&self, id: &str) -> Result<Arc<Tab>> {
        self.common.wait(TAB_TIME, || self.find(id).is_some()).await;
        let tab = self.find(id).ok_or_else(cdp::detached)?;
        tab.await_set_up().await;
        Ok(tab)
    }

    pub async fn close_tab(&self, id: &str) -> Result<()> {
        self.tab(Some(id)).await?;
        self.send("Target.closeTarget", json!({ "targetId": id })).await?;
        self.common.wait(TAB_TIME, || self.find(id).is_none()).await;
        Ok(())
    }

    /// Brings a tab to the front, and makes it the current one.
    pub async fn activate(&self, id: &str) -> Result<()> {
        self.tab(Some(id)).await?;
        self.send("Target.activateTarget", json!({ "targetId": id })).await?;
        self.tabs.lock().current = Some(id.into());
        Ok(())
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.close();
    }
}

fn no_such_tab(id: &str) -> ToolError {
    Code::NotFound.because(format!("There is no tab {}. list_targets shows the tabs that are open.", text::quote(id)))
}
