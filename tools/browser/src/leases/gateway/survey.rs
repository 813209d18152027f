//! The gateway's actions that only look.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use superagent_core::{Call, Code, Result, text};

use crate::chromes::attachable_ports;
use crate::leases::store::Desk;
use crate::leases::{Use, commands, pause};
use crate::{Browsers, Window};

const LONGEST_WAIT_MS: u64 = 10_000;
const POLL: Duration = Duration::from_millis(100);
const PAGES_LISTED: usize = 60;

/// The debug port of a Chrome that we launched is never told.
pub fn managed(browsers: &Browsers, call: &Call) -> Value {
    let launched = browsers.launched().into_iter();
    let launched = launched.map(|chrome| json!({ "kind": "launched", "pid": chrome.pid, "thisGateway": chrome.ours }));
    let attachable = attachable_ports(call).iter().map(|port| json!({ "kind": "attach", "port": port }));
    json!({ "registrations": launched.chain(attachable).collect::<Vec<_>>() })
}

pub async fn discover(desk: &Desk, window: &Window) -> Result<Value> {
    let open = window.targets().await?;
    let (mut sessions, queue) = commands::survey(desk).await?;
    let claims = sessions.len();
    let mut pages = Vec::new();
    for page in &open {
        let session = sessions.extract_if(.., |session| session["targetId"] == page.id.as_str()).next();
        let (title, url) = (text::abridge(&page.title, 120), text::abridge(&page.url, 300));
        pages.push(json!({ "targetId": page.id, "title": title, "url": url, "session": session }));
    }
    pages.truncate(PAGES_LISTED);
    Ok(json!({
        "port": desk.port,
        "client": { "agentId": desk.caller.agent() },
        "pages": pages,
        "claimsWithoutOpenPage": sessions,
        "queue": queue,
        "summary": { "pages": open.len(), "claims": claims },
    }))
}

pub async fn events(
    call: &Call,
    desk: &Desk,
    target: String,
    after: Option<u64>,
    wait_ms: Option<u64>,
) -> Result<Value> {
    let (after, wait_ms) = (after.unwrap_or_default(), wait_ms.unwrap_or(LONGEST_WAIT_MS));
    if wait_ms > LONGEST_WAIT_MS {
        return Err(Code::InvalidArguments.because(format!("`waitMs` goes up to {LONGEST_WAIT_MS}. Use less.")));
    }
    let end = Instant::now() + Duration::from_millis(wait_ms);
    loop {
        let target = target.clone();
        let record = desk
            .update(move |ledger, caller| {
                let claim = ledger.claimed(&target, caller)?;
                claim.allow(caller, Use::Observe)?;
                let events: Vec<_> = claim.events.iter().filter(|event| event.cursor > after).collect();
                let missed = events.first().map_or(0, |first| first.cursor - after - 1);
                Ok(json!({ "events": events, "cursor": claim.cursor(), "missed": missed, "revision": claim.revision }))
            })
            .await?;
        if record["cursor"] != after || !pause(call, end, POLL).await? {
            return Ok(record);
        }
    }
}
