//! A tab's requests: those under way, and a log of how each turned out.

use std::collections::HashMap;

use serde_json::Value;
use superagent_core::text;

use super::Log;
use crate::cdp::string;

const MAX_UNDER_WAY: usize = 1000;
const MAX_URL_BYTES: usize = 500;

struct Request {
    number: u64,
    summary: String,
    /// The page is likely to change when it ends.
    is_awaited: bool,
    is_logged: bool,
}

#[derive(Default)]
pub struct Traffic {
    pub log: Log,
    pub started: u64,
    under_way: HashMap<String, Request>,
}

impl Traffic {
    pub fn start(&mut self, event: &Value) {
        let (id, url) = (string(&event["requestId"]), string(&event["request"]["url"]));
        if let Some(redirected) = self.under_way.remove(id) {
            self.log.push(&format!("{} {}", event["redirectResponse"]["status"], redirected.summary));
        }
        if url.starts_with("data:") {
            return;
        }
        self.started += 1;
        if self.under_way.len() >= MAX_UNDER_WAY {
            self.under_way.retain(|_, request| self.started - request.number < MAX_UNDER_WAY as u64 / 2);
        }
        let (method, kind) = (text::clip(string(&event["request"]["method"]), 20), string(&event["type"]));
        let summary = format!("{method} {} ({})", text::abridge(url, MAX_URL_BYTES), kind.to_lowercase());
        let is_awaited = matches!(kind, "Document" | "Fetch" | "XHR" | "Script");
        self.under_way.insert(id.into(), Request { number: self.started, summary, is_awaited, is_logged: false });
    }

    pub fn answer(&mut self, event: &Value) {
        if let Some(request) = self.under_way.get_mut(string(&event["requestId"])) {
            request.is_logged = true;
            self.log.push(&format!("{} {}", event["response"]["status"], request.summary));
        }
    }

    pub fn end(&mut self, event: &Value) {
        let request = self.under_way.remove(string(&event["requestId"])).filter(|request| !request.is_logged);
        if let (Some(request), Some(error)) = (request, event["errorText"].as_str()) {
            self.log.push(&format!("failed {}: {error}", request.summary));
        }
    }

    /// Whether a request that began after the first `started` is still awaited.
    pub fn is_busy_since(&self, started: u64) -> bool {
        self.under_way.values().any(|request| request.is_awaited && request.number > started)
    }
}
