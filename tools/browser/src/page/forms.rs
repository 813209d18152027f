//! Actions on fields: typing, keys, lists and files.

use data_encoding::BASE64;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::gate::Patience;
use superagent_core::text::quote;
use superagent_core::{Code, Result};

use super::actions::{perform, report};
use super::aim::{self, Aimed, Ready};
use super::frames::Frames;
use super::keys::{self, Chord};
use super::{Target, pointer, quoted};
use crate::tab::Tab;

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Field {
    Typed,
    /// A date, colour or range, whose keys depend on the locale.
    Picked,
    ReadOnly,
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Choice {
    Chosen(Vec<String>),
    Missing(String, Vec<String>),
    Refused(String),
}

/// Replaces what the field holds. The reply doesn't repeat the text, which may be a password.
pub async fn type_text(tab: &Tab, target: Target, text: &str, patience: &Patience) -> Result<String> {
    let aimed = aim::at(tab, &target, Ready::Enabled, patience).await?;
    let done = format!("Typed {} characters into {}.", text.chars().count(), aimed.label);
    let field = match &aimed.node {
        Some(node) => node.call("fieldKind", &[]).await?,
        None => Field::Typed,
    };
    let input = async {
        match field {
            Field::Typed => {
                pointer::click(tab, aimed.point).await?;
                select_contents(tab, &aimed).await?;
                keys::write(tab, text).await?;
                // The field may have gone with the last key, which is no failure.
                if let Some(node) = aimed.node.as_ref().filter(|_| !text.is_empty())
                    && node.call("isEmpty", &[]).await.unwrap_or(false)
                {
                    return Ok(format!("{done} It is empty now: it refused the text, or the page took it."));
                }
            }
            Field::Picked => refuse(&aimed, aimed.element()?.call::<Option<String>>("pick", &[text.into()]).await?)?,
            Field::ReadOnly => refuse(&aimed, Some("It is read-only. Click it if it opens a picker."))?,
            Field::Other => refuse(&aimed, Some("It takes no text. Use click, select or press_key."))?,
        }
        Ok(done.clone())
    };
    perform(tab, &done, input, patience).await
}

async fn select_contents(tab: &Tab, aimed: &Aimed) -> Result<()> {
    if let Some(node) = &aimed.node {
        let has_focus: bool = node.call("selectField", &[]).await?;
        return refuse(aimed, (!has_focus).then_some("It did not keep the focus. Take a new snapshot."));
    }
    for frame in Frames::of(tab).await?.all {
        // A frame that is between documents has no focused field.
        let _ = frame.call::<()>("selectFocused", &[]).await;
    }
    Ok(())
}

/// Without a target, the key goes to whatever has the focus.
pub async fn press(tab: &Tab, target: Option<Target>, key: &str, patience: &Patience) -> Result<String> {
    let chord = Chord::parse(key)?;
    if chord.pastes() {
        return Err(Code::UnsupportedOperation
            .because("The clipboard is shared with the owner and other connections, so it is not pasted. Use type."));
    }
    match target {
        Some(target) => {
            let aimed = aim::at(tab, &target, Ready::Enabled, patience).await?;
            let has_focus: bool = aimed.element()?.call("focus", &[]).await?;
            refuse(&aimed, (!has_focus).then_some("It can't take the focus. Click it, then press the key alone."))?;
        }
        // It fails if a dialog is already open, which would otherwise pass for the key's effect.
        None => drop(Frames::of(tab).await?),
    }
    report(tab, format!("Pressed {}.", quote(key)), chord.strike(tab), patience).await
}

/// Each value is an option's label or its `value`.
pub async fn select(tab: &Tab, target: Target, values: &[String], patience: &Patience) -> Result<String> {
    let aimed = aim::at(tab, &target, Ready::Enabled, patience).await?;
    let list = |labels: &[String]| labels.iter().map(|label| quoted(label)).collect::<Vec<_>>().join(", ");
    let input = async {
        match aimed.element()?.call("choose", &[values.into()]).await? {
            Choice::Chosen(labels) if labels.is_empty() => Ok(format!("Cleared {}.", aimed.label)),
            Choice::Chosen(labels) => Ok(format!("Selected {} in {}.", list(&labels), aimed.label)),
            Choice::Refused(why) => Err(Code::InvalidArguments.because(format!("{}: {why}", aimed.label))),
            Choice::Missing(value, labels) => {
                let (label, value, labels) = (&aimed.label, quote(&value), list(&labels));
                Err(Code::NoMatch.because(format!("{label} has no option {value}. Choose from {labels}.")))
            }
        }
    };
    perform(tab, &format!("Selected in {}.", aimed.label), input, patience).await
}

/// Gives the page each file's name and bytes, so that Chrome never learns a path.
pub async fn upload(tab: &Tab, target: Target, files: Vec<(String, Vec<u8>)>, patience: &Patience) -> Result<String> {
    // File inputs are commonly hidden.
    let aimed = aim::at(tab, &target, Ready::Present, patience).await?;
    let names: Vec<_> = files.iter().map(|(name, bytes)| format!("{} ({} bytes)", quote(name), bytes.len())).collect();
    let encode = |(name, bytes): (String, Vec<u8>)| json!({ "name": name, "type": media_type(&name), "base64": BASE64.encode(&bytes) });
    let files: Value = files.into_iter().map(encode).collect();
    let input = async { refuse(&aimed, aimed.element()?.call::<Option<String>>("attach", &[files]).await?) };
    report(tab, format!("Attached {} to {}.", names.join(", "), aimed.label), input, patience).await
}

fn refuse(aimed: &Aimed, why: Option<impl std::fmt::Display>) -> Result<()> {
    why.map_or(Ok(()), |why| Err(Code::InvalidArguments.because(format!("{}: {why}", aimed.label))))
}

/// Pages check a file's type, which a browser takes from its name. An unknown one is empty.
fn media_type(name: &str) -> &'static str {
    match name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).as_deref().unwrap_or_default() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "svg" => "image/svg+xml",
        "txt" | "log" => "text/plain",
        "md" => "text/markdown",
        "csv" => "text/csv",
        "htm" | "html" => "text/html",
        "xml" => "text/xml",
        "json" => "application/json",
        "pdf" => "application/pdf",
        "zip" => "application/zip",
        "docx" => "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
        "xlsx" => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        "pptx" => "application/vnd.openxmlformats-officedocument.presentationml.presentation",
        "mp3" => "audio/mpeg",
        "wav" => "audio/wav",
        "mp4" => "video/mp4",
        "webm" => "video/webm",
        _ => "",
    }
}
