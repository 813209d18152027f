//! Many changes in one round trip.

use std::path::{Path, PathBuf};

use superagent_core::Result;

use super::Script;
use crate::tree::{Act, Change, Node};

/// A script that prints a mark after each, and stops at the
/// first whose path is not as expected, or that fails.
pub(super) fn script(changes: &[Change], scratch: &str, absolute: impl Fn(&Path) -> Result<PathBuf>) -> Result<Script> {
    let mut script = Script::new(":");
    for Change { path, expected, act } in changes {
        script = script.text("\n");
        if let Act::RenameTo(to) = act {
            script = script.text("beside").word(absolute(to)?).text(" && [ $k = n ] && ");
        }
        script = script.text("beside").word(absolute(path)?).text(" && ");
        script = match expected {
            None => script.text("[ $k = n ]"),
            Some(Node::Folder { .. }) => script.text("[ $k = d ]"),
            Some(Node::Link(target)) => script.text(r#"[ $k = l ] && [ "$(readlink "$f")" ="#).word(target).text(" ]"),
            Some(Node::File { hash, .. }) => script.text("[ $k = f ] && has_checksum").word(hash),
        };
        script = script.text(" && ").then(&acting(act, scratch, &absolute)?).text(" || exit; m");
    }
    Ok(script)
}

/// What does `act` to `$f`.
pub(super) fn acting(act: &Act, scratch: &str, absolute: impl Fn(&Path) -> Result<PathBuf>) -> Result<Script> {
    Ok(match act {
        Act::Write { content, mode } => {
            Script::default().printing(content).text(" |").then(&put(content, *mode, scratch))
        }
        Act::Link(target) => Script::new("[ $k = n ] && ln -s --").word(target).text(r#" "$f""#),
        // Its files are yet to be written.
        Act::Folder { mode } => Script::new(&format!(r#"mkdir -m {:o} "$f""#, mode | 0o700)),
        Act::Remove => Script::new(r#"rm -f "$f""#),
        Act::RemoveFolder => Script::new(r#"{ rmdir "$f" || [ -n "$(ls -A "$f")" ]; }"#),
        Act::RenameTo(to) => Script::new(r#"mv -f "$f""#).word(absolute(to)?),
    })
}

/// What replaces `$f` with its input, which is `content`.
pub(super) fn put(content: &[u8], mode: u32, scratch: &str) -> Script {
    Script::new(" put").words([&format!("{mode:o}"), scratch, &content.len().to_string()])
}
