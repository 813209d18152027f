//! Messages that Chrome sends and serde_json rejects: those with half a surrogate pair, or nested too deeply.

use chromiumoxide::types::{CallId, Error, Message, Response};

use super::Event;

const ESCAPE_LENGTH: usize = r"\u0000".len();

pub fn message(raw: &str) -> Option<Message<Event>> {
    serde_json::from_str(&without_lone_surrogates(raw)).ok().or_else(|| {
        let id = raw.strip_prefix(r#"{"id":"#)?.split(',').next()?.parse().ok()?;
        let error = Error { code: 0, message: "its answer is nested too deeply to read".into() };
        Some(Message::Response(Response { id: CallId::new(id), result: None, error: Some(error) }))
    })
}

fn without_lone_surrogates(mut rest: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(rest.len());
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let (kept, length) = match (unit(rest), rest.get(ESCAPE_LENGTH..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => (true, 2 * ESCAPE_LENGTH),
            (Some(0xD800..0xE000), _) => (false, ESCAPE_LENGTH),
            _ => (true, if rest.starts_with(r"\\") { 2 } else { 1 }),
        };
        mended.push_str(if kept { &rest[..length] } else { "\u{FFFD}" });
        rest = &rest[length..];
    }
    mended + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn any_javascript_string_is_read(
            units in prop::collection::vec(prop_oneof![0xD7FE..0xE002_u16, Just(0x5C), Just(0x75)], 0..12),
        ) {
            let escape = |unit: &u16| match unit {
                0x5C => r"\\".to_owned(),
                0x75 => "u".to_owned(),
                _ => format!("\\u{unit:04x}"),
            };
            let json = format!("\"{}\"", units.iter().map(escape).collect::<String>());
            let read = serde_json::from_str::<String>(&without_lone_surrogates(&json)).ok();
            prop_assert_eq!(read, Some(String::from_utf16_lossy(&units)));
        }
    }

    #[test]
    fn an_answer_too_deep_to_read_still_ends_its_call() {
        let raw = format!(r#"{{"id":4,"result":{}{}}}"#, "[".repeat(300), "]".repeat(300));
        assert!(matches!(
            message(&raw),
            Some(Message::Response(Response { id, error: Some(_), .. })) if id == CallId::new(4)
        ));
    }
}
