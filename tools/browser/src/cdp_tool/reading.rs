//! What a page says: its text, links, forms, cookies and logs.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::{Value, json};
use superagent_core::{Code, Output, Result, text};

use super::paging::{self, Span, cell};
use super::run::followed_by;
use super::world;
use crate::{LogLine, Tab};

const TEXT_CHARS: usize = 1_000_000;
const MAX_LINKS: usize = 5000;

/// `innerText` would leave out whatever is in a shadow tree.
const TEXT: &str = r#"({ selector, limit }) => {
  const root = selector == null ? document.body ?? document.documentElement : document.querySelector(selector);
  if (!root) return null;
  const parts = [];
  let size = 0, last = '\n';
  const add = (part) => { if (part) { parts.push(part); size += part.length; last = part.at(-1); } };
  const endLine = () => { if (last !== '\n') add('\n'); };
  const walk = (element) => {
    const { display, visibility, whiteSpaceCollapse } = getComputedStyle(element);
    if (display === 'none' || element.matches('script, style, noscript, iframe, canvas')) return;
    if (element.localName === 'br') return add('\n');
    const isBlock = !/^(inline|contents|table-cell|ruby)/.test(display);
    if (isBlock) endLine();
    else if (display === 'table-cell' && last !== '\n') add('\t');
    const slotted = element.localName === 'slot' ? element.assignedNodes?.() ?? [] : [];
    const children = slotted.length ? slotted
      : element.matches('details:not([open])') ? element.querySelectorAll(':scope > summary')
      : (element.shadowRoot ?? element).childNodes;
    for (const child of children) {
      if (size >= limit) break;
      if (child.nodeType === Node.ELEMENT_NODE) walk(child);
      else if (child.nodeType === Node.TEXT_NODE && visibility === 'visible') {
        const words = child.data.replace(/\s+/g, ' ');
        add(whiteSpaceCollapse !== 'collapse' ? child.data : /\s/.test(last) ? words.trimStart() : words);
      }
    }
    if (isBlock) endLine();
  };
  walk(root);
  return parts.join('').slice(0, limit).toWellFormed();
}"#;

const LINKS: &str = r#"({ pattern, limit }) => {
  const links = [];
  const short = (words, length) => words.replace(/\s+/g, ' ').trim().slice(0, length).toWellFormed();
  const walk = (root) => {
    for (const element of root.querySelectorAll('*')) {
      if (links.length >= limit) return;
      if (element.matches('a[href], area[href]') && typeof element.href === 'string') {
        const label = element.innerText || element.ariaLabel || element.title || element.querySelector('img')?.alt || '';
        const link = [short(label, 120), short(element.href, 1000)];
        if (link.join(' ').toLowerCase().includes(pattern.toLowerCase())) links.push(link);
      }
      if (element.shadowRoot) walk(element.shadowRoot);
    }
  };
  walk(document);
  return links;
}"#;

/// Reads `validity`, since `checkValidity` would fire events at the page.
const FORM: &str = r#"(selector) => {
  const root = selector == null ? document : document.querySelector(selector);
  if (!root) return null;
  const within = (root) => [...root.querySelectorAll('*')].flatMap((it) => it.shadowRoot ? [it, ...within(it.shadowRoot)] : it);
  const fields = [root, ...within(root)].filter((it) => it.willValidate && it.matches('input, select, textarea'));
  const name = (field) => field.labels?.[0]?.innerText.trim() || field.ariaLabel || field.name || field.id || field.type;
  const invalid = fields.filter((field) => !field.validity.valid || field.ariaInvalid === 'true');
  const row = (field) => `${name(field)}: ${field.validationMessage || 'marked invalid'}`.slice(0, 300).toWellFormed();
  return [fields.length, invalid.length, invalid.slice(0, 100).map(row)];
}"#;

const MEDIA: &str = r#"async () => {
  const devices = await navigator.mediaDevices?.enumerateDevices();
  return devices?.slice(0, 100).map((device) => `${device.kind}: ${device.label || '(name hidden from this page)'}`);
}"#;

pub async fn text(tab: &Tab, selector: Option<String>, span: Span) -> Result<Output> {
    let top: Option<String> = world::call(tab, TEXT, &json!({ "selector": selector, "limit": TEXT_CHARS })).await?;
    let mut whole = match &selector {
        Some(selector) => top.ok_or_else(|| no_match(selector))?,
        None => top.unwrap_or_default(),
    };
    let mut room = TEXT_CHARS.saturating_sub(whole.encode_utf16().count());
    let frames = if selector.is_none() { world::inner_frames(tab).await } else { Vec::new() };
    for frame in frames {
        // A frame that goes away meanwhile has nothing to say.
        let inner: String = frame.call(TEXT, &json!({ "limit": room })).await.unwrap_or_default();
        room = room.saturating_sub(inner.encode_utf16().count());
        if !inner.trim().is_empty() {
            let _ = write!(whole, "\n[frame]\n{inner}");
        }
    }
    let output =
        paging::characters(if whole.trim().is_empty() { "The page shows no text." } else { whole.trim() }, span, "");
    let cut = format!("[Only the first {TEXT_CHARS} characters are read. `selector` reads a later part.]");
    Ok(if room == 0 { followed_by(output, &cut) } else { output })
}

pub async fn links(tab: &Tab, pattern: Option<String>, span: Span) -> Result<Output> {
    let query = |limit: usize| json!({ "pattern": pattern.as_deref().unwrap_or_default(), "limit": limit });
    let mut links: Vec<(String, String)> = world::call(tab, LINKS, &query(MAX_LINKS)).await?;
    for frame in world::inner_frames(tab).await {
        let room = MAX_LINKS.saturating_sub(links.len());
        links.extend(frame.call::<Vec<(String, String)>>(LINKS, &query(room)).await.unwrap_or_default());
    }
    let mut seen = HashSet::new();
    let distinct = links.iter().filter(|link| seen.insert(*link));
    let rows: Vec<_> = distinct.map(|(label, url)| format!("{} | {}", cell(label), cell(url))).collect();
    let cut = if links.len() >= MAX_LINKS { ", and more that `pattern` can find" } else { "" };
    Ok(paging::rows(&format!("Links: {}{cut}", rows.len()), &rows, span))
}

pub async fn form(tab: &Tab, selector: Option<String>) -> Result<String> {
    let found: Option<(usize, usize, Vec<String>)> = world::call(tab, FORM, &json!(selector)).await?;
    let (fields, invalid, rows) = found.ok_or_else(|| no_match(&selector.unwrap_or_default()))?;
    let mut reply = format!("Invalid fields: {invalid} of {fields}");
    paging::fill(&mut reply, rows.iter().map(|row| cell(row)));
    Ok(reply)
}

pub async fn media_devices(tab: &Tab) -> Result<String> {
    let Some(devices) = world::call::<Option<Vec<String>>>(tab, MEDIA, &Value::Null).await? else {
        return Ok("Media devices: none, since only https and localhost pages see them.".to_owned());
    };
    let mut reply = format!("Media devices: {}", devices.len());
    paging::fill(&mut reply, devices.iter().map(|device| cell(device)));
    Ok(reply)
}

pub async fn cookies(tab: &Tab, only_this_page: bool, span: Span) -> Result<Output> {
    let reply = if only_this_page {
        tab.send("Network.getCookies", json!({ "urls": [tab.url()] })).await?
    } else {
        tab.send("Network.getAllCookies", json!({})).await?
    };
    let row = |cookie: &Value| {
        let field = |key: &str| text::one_line(cookie[key].as_str().unwrap_or_default());
        let flags = ["httpOnly", "secure", "session"].into_iter().filter(|flag| cookie[flag] == true);
        let flags: String = flags.flat_map(|flag| [" ", flag]).collect();
        format!("{}={} | {}{}{flags}", field("name"), field("value"), field("domain"), field("path"))
    };
    let mut rows: Vec<_> = reply["cookies"].as_array().into_iter().flatten().map(row).collect();
    rows.sort();
    Ok(paging::rows(&format!("Cookies: {}", rows.len()), &rows, span))
}

pub fn log(mut lines: Vec<LogLine>, after: u64, pattern: Option<String>) -> Output {
    let newest = lines.last().map_or(after, |line| line.number);
    let pattern = pattern.unwrap_or_default().to_lowercase();
    lines.retain(|line| line.text.to_lowercase().contains(&pattern));
    let mut reply = format!("Lines: {}", lines.len());
    let shown = paging::fill(&mut reply, lines.iter().map(|line| format!("{} {}", line.number, cell(&line.text))));
    let last = lines.get(shown).map_or(newest, |next| next.number.saturating_sub(1));
    let _ = write!(reply, "\n[Pass after {last} for later lines.]");
    Output::text(reply).with("after", last)
}

fn no_match(selector: &str) -> superagent_core::ToolError {
    Code::NoMatch.because(format!("No element matches {}. A snapshot shows what is there.", text::quote(selector)))
}
