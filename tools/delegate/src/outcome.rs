//! What a headless CLI's structured output says about how its work ended.

mod formats;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use superagent_core::text;

const TEXT_BYTES: usize = 16_000;
const ID_BYTES: usize = 200;
/// A longer line is passed over. No model writes a message that long.
const LINE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Agy,
    Claude,
    Codex,
    Gemini,
    Kimi,
    Opencode,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub final_text: Option<String>,
    pub provider_error: Option<String>,
    pub conversation_id: Option<String>,
    pub permission_blocked: bool,
}

impl Outcome {
    fn say(&mut self, said: Option<&str>) {
        if let Some(said) = said.filter(|said| !said.trim().is_empty()) {
            self.final_text = Some(text::abridge(said, TEXT_BYTES));
        }
    }

    fn say_more(&mut self, more: &str) {
        let said = self.final_text.get_or_insert_default();
        if said.len() + more.len() <= TEXT_BYTES {
            said.push_str(more);
        } else {
            *said = text::abridge(&format!("{said}{more}"), TEXT_BYTES);
        }
    }

    fn fail(&mut self, reason: Option<&str>) {
        match reason.filter(|reason| !reason.trim().is_empty()) {
            Some(reason) => self.provider_error = Some(text::abridge(reason, TEXT_BYTES)),
            None => drop(self.provider_error.get_or_insert_with(|| "The CLI failed, and gave no reason.".to_owned())),
        }
    }

    /// An id is shown as it is, so it can't be free text.
    fn identify(&mut self, id: Option<&str>) {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if let Some(id) = id.filter(|id| (1..=ID_BYTES).contains(&id.len()) && id.chars().all(is_plain)) {
            self.conversation_id.get_or_insert_with(|| id.to_owned());
        }
    }
}

pub struct Reader {
    format: Format,
    /// None while a line that is too long goes by.
    line: Option<Vec<u8>>,
    outcome: Outcome,
}

impl Reader {
    pub fn new(format: Format) -> Self {
        Self { format, line: Some(Vec::new()), outcome: Outcome::default() }
    }

    pub fn feed(&mut self, stdout: &[u8]) {
        if self.format == Format::Text {
            return;
        }
        for piece in stdout.split_inclusive(|byte| *byte == b'\n') {
            self.line.take_if(|line| line.len() + piece.len() > LINE_BYTES);
            self.line.iter_mut().for_each(|line| line.extend_from_slice(piece));
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = self.line.get_or_insert_default();
        if line.trim_ascii_start().starts_with(b"{")
            && let Ok(event) = serde_json::from_slice(line)
        {
            formats::note(self.format, &event, &mut self.outcome);
        }
        line.clear();
    }

    pub fn finish(mut self) -> Outcome {
        self.end_line();
        self.outcome
    }
}
