//! The Lease commands of `chrome_cdp`, whose agents keep their own tokens.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Call, Code, Object, Output, Result, text};

use super::seat::{Caller, hash};
use super::store::Desk;
use super::{Bearer, required};
use crate::{Browsers, Window};

pub const COMMANDS: &[&str] = &[
    "claim_target",
    "release_target",
    "heartbeat_session",
    "recover_session",
    "recover_target",
    "list_sessions",
    "coordinator_status",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    target_id: Option<String>,
    previous_target_id: Option<String>,
    recover_by_url: Option<bool>,
    expected_url: Option<String>,
    #[serde(flatten)]
    bearer: Bearer,
}

pub async fn run(browsers: &Browsers, _: &Call, window: &Window, command: &str, payload: Object) -> Result<Output> {
    let payload: Payload = superagent_core::Arguments::verbatim(payload).parse()?;
    let desk = browsers.leases.desk(window, &payload.bearer)?;
    let (store, port) = (Arc::clone(&desk.store), desk.port);
    let target = required(payload.target_id.clone(), "targetId");
    let record = match command {
        "claim_target" => {
            let target = target?;
            let url_hash = url_hash(window, &target).await?;
            desk.update(move |ledger, caller| {
                let (token, key) = store.issue()?;
                Ok(with_token("claimed", ledger.claim(&target, url_hash, caller, Some(key))?.view(port), token))
            })
            .await?
        }
        "recover_session" => {
            let target = target?;
            desk.update(move |ledger, caller| {
                let (token, key) = store.issue()?;
                let claim = ledger.recover(&target, caller, key, |name| store.locks.is_held(name))?;
                Ok(with_token("recovered", claim.view(port), token))
            })
            .await?
        }
        "recover_target" => recover_target(&desk, window, payload).await?,
        "release_target" => release(&desk, target?).await?,
        "heartbeat_session" => with_status("renewed", heartbeat(&desk, target?).await?),
        "list_sessions" => json!({ "sessions": survey(&desk).await?.0 }),
        "coordinator_status" => {
            let (sessions, queue) = survey(&desk).await?;
            json!({ "port": port, "attached": port.is_some(), "claims": sessions.len(), "queue": queue })
        }
        other => {
            return Err(Code::InvalidArguments.because(format!(
                "{} is no lease command. Use one of {}.",
                text::quote(other),
                COMMANDS.join(", ")
            )));
        }
    };
    Ok(record.into())
}

/// Also checks that the tab is open, and one that this connection may see.
pub async fn url_hash(window: &Window, target: &str) -> Result<String> {
    let found = window.targets().await?.into_iter().find(|page| page.id == target);
    found.map(|page| hash(&page.url)).ok_or_else(|| {
        Code::NotFound.because(format!("There is no tab {}. list_targets gives the ids.", text::quote(target)))
    })
}

pub async fn release(desk: &Desk, target: String) -> Result<Value> {
    let record = json!({ "status": "released", "targetId": target });
    desk.update(move |ledger, caller| ledger.release(&target, caller)).await.map(|()| record)
}

pub async fn heartbeat(desk: &Desk, target: String) -> Result<Value> {
    let port = desk.port;
    desk.update(move |ledger, caller| {
        let claim = ledger.claimed(&target, caller)?;
        claim.renew(caller)?;
        Ok(claim.view(port))
    })
    .await
}

/// The claims, and the length of each queue.
pub async fn survey(desk: &Desk) -> Result<(Vec<Value>, Value)> {
    let (locks, port) = (desk.store.locks.clone(), desk.port);
    desk.update(move |ledger, _| {
        let queues = json!(ledger.queue_lengths(|name| locks.is_held(name)));
        Ok((ledger.claims.values().map(|claim| claim.view(port)).collect(), queues))
    })
    .await
}

/// Moves a claim from a tab that is gone to the one that took its place. Its members have to ask again.
async fn recover_target(desk: &Desk, window: &Window, payload: Payload) -> Result<Value> {
    let Payload { target_id, previous_target_id, recover_by_url, expected_url, .. } = payload;
    let previous = required(previous_target_id, "previousTargetId")?;
    let by_url = recover_by_url == Some(true);
    if target_id.is_none() && !by_url {
        return Err(Code::InvalidArguments.because("No new tab is named. Give `targetId`, or `recoverByUrl: true`."));
    }
    let mut pages = window.targets().await?;
    if pages.iter().any(|page| page.id == previous) {
        return Err(
            Code::InvalidArguments.because("The previous tab is still open. Use recover_session or claim_target.")
        );
    }
    pages.retain(|page| target_id.as_ref().is_none_or(|id| page.id == *id));
    let (store, port) = (Arc::clone(&desk.store), desk.port);
    desk.update(move |ledger, caller| {
        let (agent, former_url) = ledger.former(&previous, caller, |name| store.locks.is_held(name))?;
        let wanted = expected_url.as_deref().map(hash).or(by_url.then_some(former_url));
        pages.retain(|page| wanted.as_ref().is_none_or(|wanted| hash(&page.url) == *wanted));
        let page = match &pages[..] {
            [page] => page,
            [] => return Err(Code::NoMatch.because("No open tab matches. list_targets gives ids and addresses.")),
            _ => {
                return Err(Code::AmbiguousMatch.because("Several tabs have that address. Choose one with `targetId`."));
            }
        };
        let (token, key) = store.issue()?;
        let heir = Caller { agent: Some(agent), ..caller.clone() };
        let view = ledger.claim(&page.id, hash(&page.url), &heir, Some(key))?.view(port);
        ledger.forget(&previous);
        Ok(with_token("recovered", view, token))
    })
    .await
}

fn with_status(status: &str, mut view: Value) -> Value {
    if let Value::Object(fields) = &mut view {
        fields.shift_insert(0, "status".to_owned(), status.into());
    }
    view
}

fn with_token(status: &str, mut view: Value, token: String) -> Value {
    view["sessionToken"] = token.into();
    with_status(status, view)
}
