use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

/// Each says "Done." in conversation `c1`, after it was refused something.
const BLOCKED: [(Format, &str); 5] = [
    (
        Format::Agy,
        r#"{"event":"init","conversation_id":"c1"}
        {"event":"result","result":{"status":"SUCCESS","response":"Done.","denied_actions":[{"action":"command"}]}}"#,
    ),
    (
        Format::Claude,
        r#"{"type":"system","subtype":"init","session_id":"c1"}
        {"type":"result","subtype":"success","is_error":false,"result":"Done.","permission_denials":[{}]}"#,
    ),
    (
        Format::Codex,
        r#"{"type":"thread.started","thread_id":"c1"}
        {"type":"item.completed","item":{"type":"agent_message","text":"Looking."}}
        {"type":"error","message":"Reconnecting... 1/5"}
        {"type":"item.completed","item":{"type":"command_execution","aggregated_output":"","exit_code":null,"status":"failed"}}
        {"type":"item.completed","item":{"type":"agent_message","text":"Done."}}
        {"type":"turn.completed"}"#,
    ),
    (
        Format::Gemini,
        r#"{"type":"init","session_id":"c1"}
        {"type":"message","role":"assistant","content":"Looking.","delta":true}
        {"type":"tool_use","tool_name":"write_file"}
        {"type":"tool_result","status":"error","error":{"type":"tool_not_registered"}}
        {"type":"message","role":"assistant","content":"Do","delta":true}
        {"type":"message","role":"assistant","content":"ne.","delta":true}
        {"type":"result","status":"success"}"#,
    ),
    (
        Format::Opencode,
        r#"{"type":"tool_use","sessionID":"c1","part":{"state":{"error":"The user has specified a rule which prevents"}}}
        {"type":"text","sessionID":"c1","part":{"text":"Done."}}"#,
    ),
];

fn blocked() -> Outcome {
    let (final_text, conversation_id) = (Some("Done.".into()), Some("c1".into()));
    Outcome { final_text, conversation_id, provider_error: None, permission_blocked: true }
}

fn read(format: Format, output: &str) -> Outcome {
    let mut reader = Reader::new(format);
    reader.feed(output.as_bytes());
    reader.finish()
}

#[test]
fn a_providers_error_is_not_an_answer() {
    for (format, output) in [
        (Format::Agy, r#"{"event":"result","result":{"status":"ERROR","response":"","error":"No."}}"#),
        (
            Format::Claude,
            r#"{"type":"assistant","error":"unknown","message":{"content":[{"type":"text","text":"No."}]}}
            {"type":"result","subtype":"success","is_error":true,"result":"No."}"#,
        ),
        (Format::Codex, r#"{"type":"turn.failed","error":{"message":"No."}}"#),
        (Format::Gemini, r#"{"type":"result","status":"error","error":{"message":"No."}}"#),
        (Format::Opencode, r#"{"type":"error","error":{"name":"APIError","data":{"message":"No."}}}"#),
    ] {
        assert_eq!(read(format, output), Outcome { provider_error: Some("No.".into()), ..Outcome::default() });
        assert_eq!(read(Format::Text, output), Outcome::default());
    }
}

#[test]
fn kimis_hint_on_resuming_is_not_its_answer() {
    let output = r#"{"role":"assistant","content":"Done."}
        {"role":"meta","type":"session.resume_hint","session_id":"c1","content":"To resume"}"#;
    assert_eq!(read(Format::Kimi, output), Outcome { permission_blocked: false, ..blocked() });
}

#[test]
fn an_endless_line_or_message_takes_bounded_memory() {
    let mut reader = Reader::new(Format::Gemini);
    for _ in 0..100 {
        reader.feed(&[b'{'; 50_000]);
        assert!(reader.line.as_ref().is_none_or(|line| line.len() <= LINE_BYTES));
    }
    let piece = json!({ "type": "message", "role": "assistant", "content": "é".repeat(3000) });
    (0..10).for_each(|_| reader.feed(format!("\n{piece}").as_bytes()));
    let said = reader.finish().final_text.unwrap();
    assert!(said.len() <= TEXT_BYTES && said.ends_with("é…"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn neither_noise_nor_line_ends_nor_the_size_of_reads_matter(
        (format, output) in prop::sample::select(&BLOCKED[..]),
        noise in prop::collection::vec(any::<u8>(), 0..40),
        size in 1..200_usize,
    ) {
        let between = [b"\r\n", &noise[..], b"\n"].concat();
        let output = output.lines().map(str::as_bytes).collect::<Vec<_>>().join(&between[..]);
        let mut reader = Reader::new(format);
        output.chunks(size).for_each(|chunk| reader.feed(chunk));
        prop_assert_eq!(reader.finish(), blocked());
    }
}
