//! What a client types into a session.

use std::fs::File;
use std::time::Duration;

use superagent_core::{Call, Code, Millis, Result, ToolError, text};

use super::activity::is_quiet;
use super::tmux::Tmux;
use crate::order::{Order, PROMPT_BYTES};
use crate::runs::{POLL, Run, log};
use crate::{invalid, now};

const TURN_FILE: &str = "input.lock";
const MAX_KEYS: usize = 64;
/// Coding CLIs take an Enter that comes on the heels of a paste for part of it.
const PASTE_TIME: Duration = Duration::from_millis(250);
/// What is typed while a program sets its terminal up is lost, or not submitted.
const READY_MS: Millis = 20_000;
/// One that has printed nothing by now may well be waiting.
const SILENCE: Duration = Duration::from_secs(2);
/// A terminal that edits lines for its program drops the rest of a longer one.
const LINE_BYTES: usize = 4095;
const TURN_TIME: Duration = Duration::from_secs(10);
/// As people write them, and as tmux does.
const NAMED_KEYS: [(&str, &str); 24] = [
    ("enter", "Enter"),
    ("return", "Enter"),
    ("tab", "Tab"),
    ("btab", "BTab"),
    ("escape", "Escape"),
    ("esc", "Escape"),
    ("space", "Space"),
    ("backspace", "BSpace"),
    ("bspace", "BSpace"),
    ("delete", "DC"),
    ("insert", "IC"),
    ("up", "Up"),
    ("down", "Down"),
    ("left", "Left"),
    ("right", "Right"),
    ("arrowup", "Up"),
    ("arrowdown", "Down"),
    ("arrowleft", "Left"),
    ("arrowright", "Right"),
    ("home", "Home"),
    ("end", "End"),
    ("pageup", "PPage"),
    ("pagedown", "NPage"),
    (";", "\\;"),
];

pub enum Input {
    /// Text, then Enter.
    Message(String),
    /// Exactly these bytes.
    Raw(String),
    Keys(Vec<String>),
}

impl Input {
    pub fn interrupt() -> Self {
        Self::Raw("\x03".to_owned())
    }

    pub fn check(&self, order: &Order) -> Result<()> {
        if !order.interactive {
            return Err(
                Code::UnsupportedOperation.because("A headless session takes no input. Stop it, or wait for it.")
            );
        }
        match self {
            Self::Message(text) | Self::Raw(text) if text.len() > PROMPT_BYTES => {
                Err(Code::TooLarge.because(format!("Input is at most {} KiB. Put it in a file.", PROMPT_BYTES >> 10)))
            }
            Self::Message(text) if text.len() > LINE_BYTES && order.profile.is_none() => {
                Err(Code::TooLarge.because(format!("A terminal takes {LINE_BYTES} bytes in a line. Put it in a file.")))
            }
            // A coding CLI takes a paste of several lines as one message. A shell might run each.
            Self::Message(text) => match text
                .replace("\r\n", "\n")
                .chars()
                .find(|c| c.is_control() && !(order.profile.is_some() && "\n\t".contains(*c)))
            {
                None => Ok(()),
                Some(control) => Err(invalid(format!(
                    "A message can't hold the control character {}. superagent_agents_key and superagent_agents_input send those.",
                    control.escape_default()
                ))),
            },
            Self::Raw(_) => Ok(()),
            Self::Keys(keys) if keys.is_empty() || keys.len() > MAX_KEYS => {
                Err(invalid(format!("Give 1 to {MAX_KEYS} keys.")))
            }
            Self::Keys(keys) => keys.iter().try_for_each(|key| tmux_name(key).map(drop)),
        }
    }

    /// Input runs with all that the session has, so it needs what starting it would. Gives what the owner should see.
    pub fn admit(&self, run: &Run, call: &Call) -> Result<String> {
        if !run.status.is_live() {
            return Err(invalid(format!(
                "The session is {}, and takes no input. Resume it, or start another.",
                run.status
            )));
        }
        self.check(&run.order)?;
        run.clear_to_steer(call)?;
        let typed = match self {
            Self::Message(text) | Self::Raw(text) => text.clone(),
            Self::Keys(keys) => keys.join(" "),
        };
        Ok(format!("To {} in {}, with {}:\n{typed}", run.order.label(), run.project_id, run.order.capabilities()))
    }

    pub async fn deliver(&self, run: &Run) -> Result<()> {
        if let Self::Message(_) = self {
            await_readiness(run).await;
        }
        let (tmux, _turn) = (Tmux::of(run), take_turn(run).await?);
        log::touch(&run.log());
        match self {
            Self::Message(text) => {
                tmux.write(text.replace("\r\n", "\n").as_bytes(), true).await?;
                tokio::time::sleep(if run.order.profile.is_some() { PASTE_TIME } else { Duration::ZERO }).await;
                tmux.write(b"\r", false).await
            }
            Self::Raw(text) => tmux.write(text.as_bytes(), false).await,
            Self::Keys(keys) => tmux.press(&keys.iter().map(|key| tmux_name(key)).collect::<Result<Vec<_>>>()?).await,
        }
    }
}

impl Run {
    pub async fn detach_viewers(&self) {
        Tmux::of(self).detach_viewers().await;
    }
}

async fn await_readiness(run: &Run) {
    let (log, is_first) = (run.log(), || run.resumes || !run.folder.join(TURN_FILE).exists());
    let is_ready = || log::length(&log) > 0 && is_quiet(run) || log::quiet_time(&log) > SILENCE;
    // A coding CLI can take seconds to draw itself.
    let is_blank = async || run.order.profile.is_some() && Tmux::of(run).screen().await.is_ok_and(|it| it.is_empty());
    while now() - run.started_at < READY_MS && is_first() && (!is_ready() || is_blank().await) {
        tokio::time::sleep(POLL).await;
    }
}

/// Keeps two messages from mixing, whichever processes they come through.
async fn take_turn(run: &Run) -> Result<File> {
    let turn = File::create(run.folder.join(TURN_FILE)).map_err(ToolError::internal)?;
    let wait = async {
        while turn.try_lock().is_err() {
            tokio::time::sleep(POLL).await;
        }
    };
    let busy = |_| Code::ServerBusy.because("Other input is waiting for this session. Try again.");
    tokio::time::timeout(TURN_TIME, wait).await.map_err(busy)?;
    Ok(turn)
}

fn tmux_name(given: &str) -> Result<String> {
    let modifiers =
        [("ctrl", "C-"), ("control", "C-"), ("c", "C-"), ("alt", "M-"), ("m", "M-"), ("shift", "S-"), ("s", "S-")];
    let (mut key, mut held) = (given, String::new());
    while let Some((first, rest)) = key.split_once(['+', '-']).filter(|(_, rest)| !rest.is_empty())
        && let Some((_, prefix)) = modifiers.iter().find(|(name, _)| name.eq_ignore_ascii_case(first))
    {
        (key, held) = (rest, held + prefix);
    }
    let lower = key.to_ascii_lowercase();
    let name = match NAMED_KEYS.iter().find(|(name, _)| *name == lower) {
        Some((_, "Tab")) if held == "S-" => return Ok("BTab".to_owned()),
        Some((_, name)) => (*name).to_owned(),
        None if (1..=12).any(|number| lower == format!("f{number}")) => lower.to_uppercase(),
        None if matches!(key.as_bytes(), [b'!'..=b'~']) => {
            if held.contains('C') {
                lower
            } else {
                key.to_owned()
            }
        }
        None => {
            let given = text::quote(given);
            return Err(invalid(format!(
                "{given} is no key. Give a character, or a name such as Enter, Escape, Up or Ctrl+C."
            )));
        }
    };
    Ok(held + &name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_taken_as_people_write_them_and_never_as_commands() {
        let names =
            ["ENTER", "Ctrl+C", "c-d", "shift+tab", "alt+Up", "f5", "-", "G", ";"].map(|key| tmux_name(key).unwrap());
        assert_eq!(names, ["Enter", "C-c", "C-d", "BTab", "M-Up", "F5", "-", "G", "\\;"]);
        assert!(["", "a;", "kill-server", "-t", "ctrl+", "\n"].iter().all(|key| tmux_name(key).is_err()));
    }
}
