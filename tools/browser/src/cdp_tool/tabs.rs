//! Where a tab is, how it gets elsewhere, and its dialogs.

use std::time::Duration;

use serde_json::{Value, json};
use superagent_core::gate::Patience;
use superagent_core::{Code, Output, Result, text};

use super::paging::{self, Span, cell};
use super::run::lines;
use crate::page::{self, SnapshotOptions, Wanted};
use crate::{Tab, TargetInfo, Window};

const ELEMENTS_AFTER_LOADING: usize = 35;

pub fn listing(targets: &[TargetInfo]) -> Output {
    if targets.is_empty() {
        return Output::text("No tab is open. navigate opens one.").with("targets", json!([]));
    }
    let rows = targets.iter().map(|it| format!("{} | {} | {}", it.id, cell(&it.title), cell(&it.url)));
    let fields = targets.iter().map(|it| json!({ "id": it.id, "title": cell(&it.title), "url": cell(&it.url) }));
    paging::rows("id | title | url", &rows.collect::<Vec<_>>(), Span::ALL).with("targets", fields.collect::<Vec<_>>())
}

/// Loads a new tab's first page. If that fails, the tab is closed again.
pub async fn furnish(
    window: &Window,
    tab: &Tab,
    url: Option<&str>,
    lists: bool,
    patience: &Patience,
) -> Result<String> {
    let opened = format!("Opened the tab {}.", tab.id());
    let Some(url) = url else { return Ok(opened) };
    match navigate(tab, url, lists, patience).await {
        Ok(loaded) => Ok(lines([&*opened, &loaded])),
        Err(error) => {
            let _ = window.close_tab(tab.id()).await;
            Err(error)
        }
    }
}

pub async fn navigate(tab: &Tab, url: &str, lists: bool, patience: &Patience) -> Result<String> {
    let watch = tab.watch();
    let loaded = tab.navigate(url, patience).await?;
    if loaded.is_download {
        return Ok(lines(["That is a download, so the tab stays where it was.", &watch.settle(patience).await]));
    }
    let status = loaded.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
    let heading = format!("Loaded {}{status}: {}", cell(&loaded.url), cell(&loaded.title));
    let events = match loaded.finished {
        true => watch.settle(patience).await,
        false => "The page has not finished loading. wait_for waits for a part of it.".to_owned(),
    };
    // The heading already says where the tab went.
    let events = lines(events.lines().filter(|event| !(event.starts_with("Navigated") && event.contains(&loaded.url))));
    Ok(lines([&*heading, &events, &first_elements(tab, lists).await?]))
}

/// Goes back or forward in the tab's history. No steps is a reload.
pub async fn travel(tab: &Tab, steps: i64, lists: bool, patience: &Patience) -> Result<String> {
    let entry = history_entry(tab, steps).await?;
    let url = entry["url"].as_str().unwrap_or_default();
    if !(url.starts_with("http://") || url.starts_with("https://") || url == "about:blank") {
        return Err(Code::UnsupportedOperation.because("That entry of the history is not a web page. Use navigate."));
    }
    let watch = tab.watch();
    let done = if steps == 0 {
        tab.send("Page.reload", json!({})).await.map(|_| "Reloaded")?
    } else {
        tab.send("Page.navigateToHistoryEntry", json!({ "entryId": entry["id"] })).await.map(|_| "Went to")?
    };
    let events = watch.settle(patience).await;
    let events = lines(events.lines().filter(|event| event.strip_prefix("Navigated to ") != Some(url)));
    Ok(lines([&*format!("{done} {}", cell(url)), &events, &first_elements(tab, lists).await?]))
}

async fn history_entry(tab: &Tab, steps: i64) -> Result<Value> {
    let history = tab.send("Page.getNavigationHistory", json!({})).await?;
    let position = history["currentIndex"].as_i64().and_then(|current| usize::try_from(current + steps).ok());
    position.and_then(|position| history["entries"].get(position)).cloned().ok_or_else(|| {
        let side = if steps < 0 { "earlier" } else { "later" };
        Code::NotFound.because(format!("This tab has no {side} page. Use navigate."))
    })
}

async fn first_elements(tab: &Tab, lists: bool) -> Result<String> {
    if tab.dialog().is_some() {
        return Ok(dialog(tab));
    }
    if !lists {
        return Ok(String::new());
    }
    tab.check_url().await?;
    let max_elements = Some(ELEMENTS_AFTER_LOADING);
    let options = SnapshotOptions { diff: false, compact: true, offset: 0, max_elements, pattern: None };
    Ok(page::snapshot(tab, &options).await.unwrap_or_else(|error| format!("No snapshot: {}", error.message)))
}

/// A check that does not hold is an answer, not an error.
pub async fn verify(
    tab: &Tab,
    wanted: Vec<Wanted>,
    url: Option<String>,
    time: Duration,
    patience: &Patience,
) -> Result<Output> {
    let mut checks = Vec::new();
    for wanted in wanted {
        let claim = match &wanted {
            Wanted::Selector(selector) => format!("an element matches {}", text::quote(selector)),
            Wanted::Text(words) => format!("the page shows {}", text::quote(words)),
            Wanted::TextGone(words) => format!("the page does not show {}", text::quote(words)),
        };
        match page::wait_for(tab, wanted, time, patience).await {
            Ok(_) => checks.push((true, claim)),
            Err(error) if error.code == Code::Timeout => checks.push((false, claim)),
            Err(error) => return Err(error),
        }
    }
    let address = tab.url();
    checks.extend(url.map(|part| (address.contains(&part), format!("the address has {}", text::quote(&part)))));
    let verified = checks.iter().all(|(holds, _)| *holds);
    let verdict = match verified {
        _ if checks.is_empty() => "Nothing to check",
        true => "Verified",
        false => "Not verified",
    };
    let mut rows = vec![format!("{verdict} at {}", cell(&address))];
    rows.extend(checks.iter().map(|(holds, claim)| format!("{}: {claim}", if *holds { "yes" } else { "no" })));
    Ok(Output::text(rows.join("\n")).with("verified", verified && !checks.is_empty()))
}

pub fn dialog(tab: &Tab) -> String {
    tab.dialog().map_or_else(
        || "No dialog is open.".to_owned(),
        |dialog| format!("A dialog is open ({}): {}\nhandle_dialog answers it.", dialog.kind, cell(&dialog.message)),
    )
}

pub async fn answer(tab: &Tab, accept: bool, text: Option<String>, patience: &Patience) -> Result<String> {
    let watch = tab.watch();
    tab.answer_dialog(accept, text.as_deref()).await?;
    let done = if accept { "Accepted the dialog." } else { "Dismissed the dialog." };
    Ok(lines([done, &watch.settle(patience).await]))
}
