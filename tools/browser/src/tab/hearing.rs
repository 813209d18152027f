//! Keeping a tab's state in step with Chrome's events.

use std::time::Instant;

use serde_json::{Value, json};
use superagent_core::text;

use super::{Dialog, FrameSession, Phase, State, Tab};
use crate::cdp::{Session, string};
use crate::guard::{self, shared};

const MAX_DIALOG_BYTES: usize = 500;
/// Chrome allows a page 1,000 at a time.
const MAX_FRAMES: usize = 10_000;
const MAX_TABS_ASKED_FOR: usize = 64;

impl Tab {
    /// Nothing here is waited for: a new page answers only once it is told to run.
    pub(super) fn set_up(&self, session: &Session, is_confined: bool) {
        for domain in ["Inspector.enable", "Page.enable", "Runtime.enable"] {
            session.post(domain, json!({}));
        }
        // No bodies are read, so Chrome need not keep any.
        session.post(
            "Network.enable",
            json!({ "maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1 }),
        );
        if is_confined {
            shared::confine_frame(session);
        }
        run_with_children(session);
    }

    pub(crate) fn hear(&self, session: &str, method: &str, event: &Value) {
        let state = &mut *self.state.lock();
        let is_main = event["frameId"] == self.id;
        match method {
            "Target.attachedToTarget" => self.greet_child(state, session, event),
            "Target.detachedFromTarget" => state.drop_child(string(&event["sessionId"])),
            "Page.frameAttached" if state.frames.len() < MAX_FRAMES => {
                state.frames.insert(string(&event["frameId"]).into());
            }
            "Page.frameDetached" if event["reason"] == "remove" => {
                state.frames.remove(string(&event["frameId"]));
            }

            "Page.frameRequestedNavigation" if is_main && event["disposition"] == "currentTab" => {
                state.depart(Phase::Requested);
            }
            "Page.frameRequestedNavigation" if matches!(string(&event["disposition"]), "newTab" | "newWindow") => {
                state.spin_offs += 1;
                state.tabs_asked_for.insert(0, Instant::now());
                state.tabs_asked_for.truncate(MAX_TABS_ASKED_FOR);
            }
            "Page.frameStartedNavigating" if is_main && state.phase != Phase::Fetching => {
                state.depart(Phase::Requested)
            }
            "Page.frameNavigated" if event["frame"]["id"] == self.id => self.arrive(state, event),
            "Page.navigatedWithinDocument" if is_main => {
                state.pass(Phase::Requested);
                if event["url"] != state.url {
                    state.url = string(&event["url"]).into();
                    self.note(&format!("Navigated to {}", state.url));
                }
            }
            "Page.loadEventFired" if session == self.session.id() => state.pass(Phase::Loading),
            "Page.frameStoppedLoading" if is_main => state.pass(Phase::Loading),
            "Page.windowOpen" => state.spin_offs += 1,

            "Page.javascriptDialogOpening" => self.open_dialog(event),
            "Page.javascriptDialogClosed" => drop(self.dialog.send_replace(None)),

            "Network.requestWillBeSent" => {
                if is_main && event["type"] == "Document" {
                    state.depart(Phase::Fetching);
                    state.request = string(&event["requestId"]).into();
                    state.requested_url = string(&event["request"]["url"]).into();
                    state.status = None;
                }
                state.traffic.start(event);
            }
            "Network.responseReceived" => {
                if event["requestId"] == state.request {
                    state.status = event["response"]["status"].as_u64().and_then(|status| status.try_into().ok());
                }
                state.traffic.answer(event);
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                // A download or an empty answer. After any other failure, an error page loads.
                if event["requestId"] == state.request && event["errorText"] == "net::ERR_ABORTED" {
                    state.spin_offs += 1;
                    state.pass(Phase::Fetching);
                }
                state.traffic.end(event);
            }
            "Network.webSocketCreated" => state.traffic.log.push(&format!("WebSocket {}", string(&event["url"]))),

            "Runtime.consoleAPICalled" => {
                let words: Vec<_> = event["args"].as_array().into_iter().flatten().map(describe).collect();
                state.console.push(&format!("{}: {}", string(&event["type"]), words.join(" ")));
            }
            "Runtime.exceptionThrown" => {
                let details = &event["exceptionDetails"];
                let thrown = details.get("exception").map_or_else(|| string(&details["text"]).into(), describe);
                state.console.push(&format!("uncaught: {thrown}"));
            }
            _ => {}
        }
    }

    fn note(&self, text: &str) {
        self.common.note(Some(&self.id), text);
    }

    fn greet_child(&self, state: &mut State, parent: &str, event: &Value) {
        let session = |id: &str| Session::new(self.common.link.clone(), id, self.dialog.subscribe());
        let (child, info) = (session(string(&event["sessionId"])), &event["targetInfo"]);
        let child =
            FrameSession { session: child, frame_id: string(&info["targetId"]).into(), parent: Some(session(parent)) };
        if info["type"] == "iframe" {
            self.set_up(&child.session, state.is_confined);
            return state.children.push(child);
        }
        if state.is_confined {
            shared::confine_worker(&child.session);
        }
        run_with_children(&child.session);
        state.workers.push(child);
    }

    fn arrive(&self, state: &mut State, event: &Value) {
        let frame = &event["frame"];
        let failed = frame["unreachableUrl"].as_str();
        state.url = failed.map_or_else(|| [string(&frame["url"]), string(&frame["urlFragment"])].concat(), Into::into);
        state.document += 1;
        state.departures += 1;
        state.phase = if event["type"] == "BackForwardCacheRestore" { Phase::Idle } else { Phase::Loading };
        self.dialog.send_replace(None);
        match guard::check_kind(&state.url) {
            Ok(()) if failed.is_some() => self.note(&format!("Could not load {}", state.url)),
            Ok(()) => self.note(&format!("Navigated to {}", state.url)),
            // The owner may go anywhere. The tab is hidden meanwhile.
            Err(_) if self.common.is_shared() => {}
            Err(refusal) => {
                self.note(&refusal.message);
                state.depart(Phase::Requested);
                self.session.post("Page.navigate", json!({ "url": guard::BLANK }));
            }
        }
    }

    fn open_dialog(&self, event: &Value) {
        // In our own Chrome there is no work of the owner's to lose by leaving a page.
        if event["type"] == "beforeunload" && !self.common.is_shared() {
            return self.session.post("Page.handleJavaScriptDialog", json!({ "accept": true }));
        }
        let message = text::abridge(string(&event["message"]), MAX_DIALOG_BYTES);
        let dialog = Dialog { kind: string(&event["type"]).into(), message };
        self.note(&format!("A dialog opened: {dialog}. Answer it with handle_dialog."));
        self.dialog.send_replace(Some(dialog));
    }
}

/// Its frames and workers then wait, each until it is set up.
fn run_with_children(session: &Session) {
    let filter = json!([{ "type": "iframe" }, { "type": "worker" }]);
    let children = json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": filter });
    session.post("Target.setAutoAttach", children);
    session.post("Runtime.runIfWaitingForDebugger", json!({}));
}

impl State {
    fn depart(&mut self, phase: Phase) {
        self.departures += 1;
        self.phase = phase;
    }

    /// Ends the navigation if it is in `phase`. In any other, the event was about an earlier one.
    pub(super) fn pass(&mut self, phase: Phase) {
        if self.phase == phase {
            self.phase = Phase::Idle;
        }
    }

    /// With its descendants, of whose end Chrome says nothing.
    fn drop_child(&mut self, session: &str) {
        let mut gone = vec![session.to_owned()];
        let mut stays = |child: &FrameSession| {
            let is_gone = |session: &Session| gone.iter().any(|id| id == session.id());
            let goes = is_gone(&child.session) || child.parent.as_ref().is_some_and(is_gone);
            gone.extend(goes.then(|| child.session.id().to_owned()));
            !goes
        };
        self.children.retain(&mut stays);
        self.workers.retain(stays);
    }
}

/// A logged value, much as the console shows it.
fn describe(object: &Value) -> String {
    if let Some(value) = object.get("value") {
        return value.as_str().map_or_else(|| value.to_string(), Into::into);
    }
    let properties = object["preview"]["properties"].as_array().into_iter().flatten();
    match (object["subtype"].as_str(), object["preview"].is_object()) {
        (Some("array"), true) => {
            format!("[{}]", properties.map(|item| string(&item["value"])).collect::<Vec<_>>().join(", "))
        }
        (None, true) => {
            let fields = properties.map(|field| format!("{}: {}", string(&field["name"]), string(&field["value"])));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ => string(object.get("description").unwrap_or(&object["type"])).into(),
    }
}
