//! Keyboard events, on a US layout.

use chromiumoxide::keys::{KeyDefinition, USKEYBOARD_LAYOUT};
use serde_json::{Value, json};
use superagent_core::text::quote;
use superagent_core::{Code, Result};

use crate::tab::Tab;

const ALT: u8 = 1;
const CONTROL: u8 = 2;
const META: u8 = 4;
const SHIFT: u8 = 8;
/// Longer text goes in at once, as if pasted, since each key is two round trips.
const MAX_KEYED: usize = 64;

/// A key, and the modifiers held with it.
#[derive(Debug, PartialEq)]
pub struct Chord {
    modifiers: u8,
    key: String,
    code: &'static str,
    key_code: i64,
}

impl Chord {
    /// Reads `Enter`, `a` or `Control+Shift+ArrowLeft`. Names may be in any letter case.
    pub fn parse(text: &str) -> Result<Self> {
        let unknown = || {
            let hint = "Give one such as Enter, Tab, Escape, ArrowDown, a or Control+a.";
            Code::InvalidArguments.because(format!("{} is not a key. {hint}", quote(text)))
        };
        let (mut modifiers, mut name) = (0, text);
        while let Some((modifier, rest)) = name.split_once('+').filter(|(modifier, _)| !modifier.is_empty()) {
            modifiers |= match modifier.trim().to_lowercase().as_str() {
                "alt" | "option" => ALT,
                "control" | "ctrl" => CONTROL,
                "meta" | "cmd" | "command" => META,
                "shift" => SHIFT,
                _ => return Err(unknown()),
            };
            name = rest;
        }
        let name = if name == " " { name } else { name.trim() };
        let mut letters = name.chars();
        if let (Some(letter), None) = (letters.next(), letters.next()) {
            let letter = match modifiers {
                0 => letter,
                _ if modifiers & SHIFT == 0 => letter.to_ascii_lowercase(),
                _ => letter.to_ascii_uppercase(),
            };
            return if letter.is_control() { Err(unknown()) } else { Ok(Self { modifiers, ..Self::letter(letter) }) };
        }
        let lower = name.to_lowercase();
        let name = match lower.as_str() {
            "esc" => "escape".to_owned(),
            "return" => "enter".to_owned(),
            "del" => "delete".to_owned(),
            "space" => " ".to_owned(),
            "up" | "down" | "left" | "right" => format!("arrow{lower}"),
            _ => lower,
        };
        let key = definition(|key| key.eq_ignore_ascii_case(&name)).ok_or_else(unknown)?;
        Ok(Self { modifiers, key: key.key.to_owned(), code: key.code, key_code: key.key_code })
    }

    pub fn pastes(&self) -> bool {
        (self.code == "KeyV" && self.modifiers & (CONTROL | META) != 0)
            || (self.code == "Insert" && self.modifiers & SHIFT != 0)
    }

    fn letter(letter: char) -> Self {
        let key = letter.to_string();
        let (code, key_code) = definition(|name| name == key).map_or(("", 0), |known| (known.code, known.key_code));
        Self { modifiers: 0, key, code, key_code }
    }

    pub async fn strike(&self, tab: &Tab) -> Result<()> {
        let mut down = self.event("rawKeyDown");
        let text = if self.key == "Enter" { "\r" } else { &self.key };
        if self.modifiers & !SHIFT == 0 && text.chars().count() == 1 {
            down["type"] = "keyDown".into();
            down["text"] = text.into();
        }
        // On macOS, shortcuts belong to the menu bar, which these events pass by.
        if cfg!(target_os = "macos") && matches!(self.modifiers, CONTROL | META) {
            let commands = [("a", "selectAll"), ("z", "undo")];
            down["commands"] = commands.iter().filter(|(key, _)| *key == self.key).map(|(_, name)| *name).collect();
        }
        tab.send("Input.dispatchKeyEvent", down).await?;
        tab.send("Input.dispatchKeyEvent", self.event("keyUp")).await.map(drop)
    }

    fn event(&self, kind: &str) -> Value {
        let Self { modifiers, key, code, key_code } = self;
        json!({ "type": kind, "modifiers": modifiers, "key": key, "code": code, "windowsVirtualKeyCode": key_code })
    }
}

/// The main keyboard's key where the number pad has one of the same name.
fn definition(is_wanted: impl Fn(&str) -> bool) -> Option<&'static KeyDefinition> {
    static LAYOUT: &[KeyDefinition] = &USKEYBOARD_LAYOUT;
    LAYOUT.iter().filter(|key| is_wanted(key.key)).min_by_key(|key| key.code.starts_with("Numpad"))
}

/// Replaces the selection. A line break or a tab stays text: it neither submits nor moves the focus.
pub async fn write(tab: &Tab, text: &str) -> Result<()> {
    if text.is_empty() {
        return Chord::parse("Delete")?.strike(tab).await;
    }
    if text.len() > MAX_KEYED || !text.is_ascii() || text.contains(char::is_control) {
        return tab.send("Input.insertText", json!({ "text": text })).await.map(drop);
    }
    for letter in text.chars() {
        Chord::letter(letter).strike(tab).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parts(text: &str) -> Option<(u8, String, &'static str)> {
        Chord::parse(text).ok().map(|chord| (chord.modifiers, chord.key, chord.code))
    }

    #[test]
    fn chords_are_read_in_any_letter_case() {
        assert_eq!(parts("enter"), Some((0, "Enter".into(), "Enter")));
        assert_eq!(parts("CTRL + A"), Some((CONTROL, "a".into(), "KeyA")));
        assert_eq!(parts("Control+Shift+left"), Some((CONTROL | SHIFT, "ArrowLeft".into(), "ArrowLeft")));
        assert_eq!(parts("Space"), Some((0, " ".into(), "Space")));
        assert_eq!(parts("Control++").map(|(modifiers, key, _)| (modifiers, key)), Some((CONTROL, "+".into())));
        for wrong in ["", "Control+", "Hyper+a", "Entr", "\n"] {
            assert_eq!(parts(wrong), None, "{wrong:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_modifier_adds_to_whatever_follows_it(key in "(Alt\\+|\\+|Tab|\\PC){0,3}") {
            let (alone, held) = (parts(&key), parts(&format!("Meta+{key}")));
            prop_assert_eq!(alone.map(|(modifiers, ..)| modifiers | META), held.map(|(modifiers, ..)| modifiers));
        }
    }
}
