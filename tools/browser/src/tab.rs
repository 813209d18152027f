//! One page, with its frames, dialog and logs.

mod confining;
mod hearing;
mod loading;
mod log;
mod traffic;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use superagent_core::{Code, Result, ToolError, text};
use tokio::sync::watch;

pub use loading::{Loaded, Watch};
pub use log::{Log, LogLine};
use traffic::Traffic;

use crate::cdp::{self, Session, string};
use crate::window::Common;
use crate::{guard, page, vision};

/// A tab of the owner's may be frozen, or held by a dialog from before we came.
const SET_UP_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize)]
pub struct Dialog {
    /// `alert`, `confirm`, `prompt` or `beforeunload`.
    pub kind: String,
    pub message: String,
}

impl fmt::Display for Dialog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} \"{}\"", self.kind, text::one_line(&self.message))
    }
}

#[derive(Clone, Debug)]
pub struct FrameSession {
    pub session: Session,
    pub frame_id: String,
    pub parent: Option<Session>,
}

/// How far the main frame's navigation has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Idle,
    Requested,
    Fetching,
    Loading,
}

#[derive(Default)]
struct State {
    url: String,
    document: u64,
    phase: Phase,
    /// How many times the main frame has set out for another page.
    departures: u64,
    /// The main frame's latest request, and where redirects have taken it.
    request: String,
    requested_url: String,
    status: Option<u16>,
    /// How many times it has set off a new tab or a download, of which the browser tells a little later.
    spin_offs: u64,
    /// When a link was to open in a new tab, which then has no opener.
    tabs_asked_for: Vec<Instant>,
    /// In the owner's Chrome, whether the tab's requests are judged.
    is_confined: bool,
    workers: Vec<FrameSession>,
    /// Out-of-process frames, each after its parent.
    children: Vec<FrameSession>,
    frames: HashSet<String>,
    console: Log,
    traffic: Traffic,
    ended: Option<ToolError>,
}

pub struct Tab {
    id: String,
    session: Session,
    common: Arc<Common>,
    state: Mutex<State>,
    dialog: watch::Sender<Option<Dialog>>,
    pub(crate) page: Mutex<page::State>,
    pub(crate) marks: Mutex<vision::Marks>,
}

impl Tab {
    pub(crate) fn adopt(common: Arc<Common>, id: &str, session: &str, url: &str, is_confined: bool) -> Self {
        let dialog = watch::Sender::new(None);
        let tab = Self {
            id: id.into(),
            session: Session::new(common.link.clone(), session, dialog.subscribe()),
            common,
            state: Mutex::new(State { url: url.into(), is_confined, ..State::default() }),
            dialog,
            page: Mutex::default(),
            marks: Mutex::default(),
        };
        tab.session.post("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        tab.set_up(&tab.session, is_confined);
        tab
    }

    /// Commands are answered in order, so one answer shows that the set-up is through.
    pub(crate) async fn await_set_up(&self) {
        let _ = tokio::time::timeout(SET_UP_TIME, self.send("Page.getFrameTree", json!({}))).await;
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub async fn send(&self, method: &str, params: Value) -> Result<Value> {
        self.check_open()?;
        self.session.send(method, params).await
    }

    /// Comes before every act. Commands are run in order, so nothing needs to be waited for.
    pub(crate) fn prepare_to_act(&self) {
        if self.common.is_shared() {
            self.confine();
        } else if self.common.front.try_lock().is_ok() {
            self.session.post("Page.bringToFront", json!({}));
        }
    }

    /// Chrome stops drawing a tab that is behind another, and would never answer.
    pub async fn capture(&self, params: Value) -> Result<Value> {
        let _front = self.common.front.lock().await;
        self.send("Page.bringToFront", json!({})).await?;
        self.send("Page.captureScreenshot", params).await
    }

    fn check_open(&self) -> Result<()> {
        if !self.common.link.is_open() {
            return Err(cdp::lost());
        }
        self.state.lock().ended.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn end(&self, why: ToolError) {
        self.state.lock().ended = Some(why);
    }

    /// The main one first, then those of out-of-process frames.
    pub fn sessions(&self) -> Vec<FrameSession> {
        let main = FrameSession { session: self.session.clone(), frame_id: self.id.clone(), parent: None };
        std::iter::once(main).chain(self.state.lock().children.iter().cloned()).collect()
    }

    pub(crate) fn has_session(&self, id: &str) -> bool {
        let state = self.state.lock();
        self.session.id() == id || state.children.iter().chain(&state.workers).any(|child| child.session.id() == id)
    }

    pub(crate) fn has_frame(&self, id: &str) -> bool {
        self.id == id || self.state.lock().frames.contains(id)
    }

    /// Changes with each new main document.
    pub fn document(&self) -> u64 {
        self.state.lock().document
    }

    pub fn url(&self) -> String {
        self.state.lock().url.clone()
    }

    /// Answered by the browser, so a busy page or a dialog does not hold it up.
    async fn info(&self) -> Result<Value> {
        self.check_open()?;
        let mut answer = self.common.link.send(None, "Target.getTargetInfo", json!({ "targetId": self.id })).await?;
        Ok(answer["targetInfo"].take())
    }

    pub async fn title(&self) -> Result<String> {
        Ok(string(&self.info().await?["title"]).into())
    }

    /// Whether the page is one that this connection may see. In our own Chrome, whatever came from
    /// the network came through the rule.
    pub async fn check_url(&self) -> Result<()> {
        self.check_open()?;
        if !self.common.is_shared() {
            return guard::check_kind(&self.url());
        }
        guard::check_page(&self.common.rule, &self.url()).await.map_err(|_| {
            Code::CapabilityDenied
                .because("The tab is now on a page that this connection may not see. Use another tab.")
        })
    }

    pub fn dialog(&self) -> Option<Dialog> {
        self.dialog.borrow().clone()
    }

    pub async fn answer_dialog(&self, accept: bool, text: Option<&str>) -> Result<()> {
        self.check_open()?;
        // Taken first, since the page may open the next one before Chrome replies.
        if self.dialog.send_replace(None).is_none() {
            return Err(Code::NotFound.because("No dialog is open. An action's reply says when one opens."));
        }
        let mut answer = json!({ "accept": accept });
        if let Some(text) = text {
            answer["promptText"] = text.into();
        }
        self.common.link.send(Some(self.session.id()), "Page.handleJavaScriptDialog", answer).await.map(drop)
    }

    pub fn console(&self, after: u64) -> Vec<LogLine> {
        self.state.lock().console.after(after, &self.id)
    }

    pub fn network(&self, after: u64) -> Vec<LogLine> {
        self.state.lock().traffic.log.after(after, &self.id)
    }

    /// Navigation, dialogs, new tabs, downloads and refused requests, up to this moment.
    pub async fn events(&self, after: u64) -> Vec<LogLine> {
        self.catch_up().await;
        self.common.events.lock().after(after, &self.id)
    }

    pub fn downloads(&self) -> Result<&crate::downloads::Downloads> {
        match &self.common.downloads {
            Some(downloads) => Ok(downloads),
            None => Err(Code::UnsupportedOperation.because(
                "Nothing is downloaded in the owner's Chrome. Leave out debugPort to use a Chrome of your own.",
            )),
        }
    }
}
