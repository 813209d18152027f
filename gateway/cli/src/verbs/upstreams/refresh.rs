//! `mcp refresh`: what is held back, and the owner's answer to it.

use std::io::{BufRead, IsTerminal, Read, Write};

use serde_json::{Value, json};

use super::{NONE_YET, names};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Format, Report, items, plain};

pub enum Answer {
    No,
    Ask,
    /// To whatever has changed, or only to the changes with this digest.
    Yes(Option<String>),
}

impl Answer {
    pub fn new(accept: bool, digest: Option<String>, format: Format) -> Self {
        match accept {
            true => Self::Yes(digest),
            false if format == Format::Text && std::io::stdin().is_terminal() && std::io::stdout().is_terminal() => {
                Self::Ask
            }
            false => Self::No,
        }
    }
}

pub async fn run(client: &Client, name: Option<String>, answer: &Answer) -> Result<Report> {
    if let Some(name) = name {
        let (record, text) = refresh(client, &name, answer).await?;
        return Ok(Report::new(record, text));
    }
    let (mut records, mut texts, mut failed) = (Vec::new(), Vec::new(), false);
    for name in names(client).await? {
        let (record, text) =
            refresh(client, &name, answer).await.unwrap_or_else(|Failure { code, message, .. }| {
                failed = true;
                (json!({ "upstream": { "id": name }, "code": code, "error": message }), format!("{name}: {message}"))
            });
        records.push(record);
        texts.push(text);
    }
    let text = if texts.is_empty() { NONE_YET.to_owned() } else { texts.join("\n") };
    if failed {
        let why = format!("Some could not be refreshed.\n{text}");
        return Err(Failure::new("refresh_failed", why).with("upstreams", json!(records)));
    }
    Ok(Report::new(json!({ "upstreams": records }), text))
}

async fn refresh(client: &Client, name: &str, answer: &Answer) -> Result<(Value, String)> {
    let mut record = client.record("owner_refresh_upstream", json!({ "name": name })).await?;
    record["accepted"] = json!(false);
    if items(&record["changes"]).is_empty() {
        return Ok((record, format!("{name}: nothing has changed.")));
    }
    let mut shown: String = items(&record["changes"]).iter().map(|change| describe(name, change)).collect();
    let digest = plain(&record["digest"]);
    let accepted = match answer {
        Answer::No => None,
        Answer::Yes(seen) => Some(seen.as_ref().unwrap_or(&digest)),
        Answer::Ask => {
            Format::Text.print(&Report::new(Value::Null, std::mem::take(&mut shown)));
            agrees(name)?.then_some(&digest)
        }
    };
    let Some(accepted) = accepted else {
        let how = format!("superagent mcp refresh {name} --accept --digest {digest}");
        return Ok((record, format!("{shown}{name}: what is new or changed is held back. To accept it: {how}")));
    };
    let done = client.record("owner_accept_upstream", json!({ "name": name, "digest": accepted })).await?;
    record["accepted"] = json!(true);
    if let Some(upstream) = done.get("upstream") {
        record["upstream"] = upstream.clone();
    }
    Ok((record, format!("{shown}{name}: accepted.")))
}

/// Every line of the diff is marked, so that none can pose as ours.
fn describe(upstream: &str, change: &Value) -> String {
    let diff: String =
        plain(&change["diff"]).split_terminator('\n').map(|line| format!("  | {}\n", legible(line))).collect();
    let [what, kind, name] = ["change", "kind", "name"].map(|key| legible(&plain(&change[key])));
    format!("{upstream}: {what} {kind} {name}\n{diff}")
}

/// A model reads what a terminal shows as nothing, such as tag characters and variation selectors.
fn legible(line: &str) -> String {
    let is_blank_letter = |c| matches!(c, '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}');
    let shown = line.chars().map(|c| match c {
        ' '..='~' => c.to_string(),
        _ if is_blank_letter(c) => c.escape_unicode().to_string(),
        _ => c.escape_debug().to_string(),
    });
    shown.collect()
}

fn agrees(name: &str) -> Result<bool> {
    write!(std::io::stderr(), "Accept these changes to {name}? [y/N] ")?;
    let mut line = String::new();
    tokio::task::block_in_place(|| std::io::stdin().lock().take(1024).read_line(&mut line))?;
    Ok(matches!(line.trim().to_ascii_lowercase().as_str(), "y" | "yes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_diff_is_invisible() {
        assert_eq!(
            legible("\"é\" 字\r\u{e0041}\u{fe0f}\u{200d}\u{3164}"),
            r#""é" 字\r\u{e0041}\u{fe0f}\u{200d}\u{3164}"#
        );
    }
}
