use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

const ROLLOUTS: &str = ".codex/sessions/2026/01/02";

fn append(home: &Path, file: &str, text: &str) {
    std::fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
    let mut file = std::fs::File::options().append(true).create(true).open(home.join(file)).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

fn said(text: &str) -> String {
    format!("{}\n", json!({ "type": "event_msg", "payload": { "type": "user_message", "message": text } }))
}

fn texts(home: &Path, cursor: &mut u64) -> Vec<String> {
    let mut texts = Vec::new();
    loop {
        let page = read(Format::Codex, home, *cursor).unwrap().unwrap();
        assert!(json!(page.events).to_string().len() <= PAGE_BYTES);
        texts.extend(page.events.iter().map(|event| event["text"].as_str().unwrap().to_owned()));
        *cursor = page.next;
        if !page.more {
            return texts;
        }
    }
}

#[test]
fn claude_codes_records_become_turns_calls_and_todos() {
    let home = tempfile::tempdir().unwrap();
    let records = r#"{"type":"user","isMeta":true,"message":{"content":"A reminder"}}
        {"type":"user","message":{"content":"<command-name>/model</command-name>"}}
        {"type":"user","message":{"content":"Plan it"}}
        {"type":"assistant","message":{"content":[{"type":"tool_use","id":"t","name":"TodoWrite","input":{"todos":[{"content":"Read","status":"pending"}]}}]}}
        {"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t","content":"Kept"}]}}
        {"type":"assistant","message":{"content":[{"type":"thinking","thinking":"Hm"}],"stop_reason":"end_turn"}}
        {"type":"assistant","message":{"content":[{"type":"text","text":"Planned"}],"stop_reason":"end_turn"}}
        {"type":"user","timestamp":"noon","message":{"content":[{"type":"text","text":"[Request interrupted by user]"}]}}
        {"type":"assistant","isApiErrorMessage":true,"message":{"content":[{"type":"text","text":"No"}]}}
    "#;
    append(home.path(), ".claude/projects/-shop/a.jsonl", records);
    let expected = json!([
        { "type": "turn_started" },
        { "type": "message", "role": "user", "text": "Plan it" },
        { "type": "tool_call", "id": "t", "name": "TodoWrite", "input": r#"{"todos":[{"content":"Read","status":"pending"}]}"# },
        { "type": "todo", "items": [{ "text": "Read", "status": "pending" }] },
        { "type": "tool_result", "id": "t", "output": "Kept", "isError": false },
        { "type": "message", "role": "assistant", "text": "Planned" },
        { "type": "turn_completed" },
        { "type": "turn_aborted", "at": "noon" },
        { "type": "error", "text": "No" },
        { "type": "turn_completed" },
    ]);
    assert_eq!(json!(read(Format::Claude, home.path(), 0).unwrap().unwrap().events), expected);
    assert!(read(Format::Gemini, home.path(), 0).unwrap().is_none());
}

#[test]
fn a_plan_in_codexs_script_is_read_when_it_is_a_literal() {
    let todo = |script: &str| {
        let payload = json!({ "type": "custom_tool_call", "name": "exec", "input": script });
        json!((codex::DIALECT.events)(&json!({ "type": "response_item", "payload": payload })))[1]["items"].clone()
    };
    let literal = "await tools.update_plan({plan: [{step: 'Fix f(x)', status: \"pending\"},]}); text(1)";
    assert_eq!(todo(literal), json!([{ "text": "Fix f(x)", "status": "pending" }]));
    assert_eq!(todo("await tools.update_plan({plan})"), Value::Null);
    assert_eq!(todo(&format!("tools.update_plan({})", "[".repeat(10_000))), Value::Null);
}

#[test]
fn the_cursor_passes_a_huge_record_and_a_subagent_and_goes_on_in_a_new_conversation() {
    let (home, mut cursor) = (tempfile::tempdir().unwrap(), 0);
    let add = |name: &str, text: &str| append(home.path(), &format!("{ROLLOUTS}/{name}.jsonl"), text);
    assert!(texts(&home.path().join("not-made-yet"), &mut cursor).is_empty());
    add("a", &(said("one") + &said(&"x".repeat(3 << 20)) + &said("two")));
    add("b", &format!("{}\n{}", json!({ "payload": { "source": { "subagent": "review" } } }), said("aside")));
    assert_eq!(texts(home.path(), &mut cursor), ["one", "two"]);
    add("a", &said("three"));
    add("c", &said("four"));
    assert_eq!(texts(home.path(), &mut cursor), ["three", "four"]);
    assert!(texts(home.path(), &mut cursor).is_empty() && texts(home.path(), &mut { u64::MAX }).is_empty());
}

#[test]
fn links_and_pipes_are_passed_over() {
    let (home, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let rollouts = home.path().join(ROLLOUTS);
    append(outside.path(), "decoy.jsonl", &said("outside"));
    append(&rollouts, "own.jsonl", &said("inside"));
    symlink(outside.path().join("decoy.jsonl"), rollouts.join("link.jsonl")).unwrap();
    symlink(outside.path(), rollouts.with_file_name("03")).unwrap();
    let pipes = [rollouts.join("pipe.jsonl"), rollouts.with_file_name("04")];
    assert!(Command::new("mkfifo").args(pipes).status().unwrap().success());
    assert_eq!(texts(home.path(), &mut 0), ["inside"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_message_comes_once_however_the_file_grows(
        parts in prop::collection::vec(("[aé\"\\x01]", 1..1500_usize), 1..40),
        size in 1..60_000_usize,
    ) {
        let messages: Vec<_> = parts.iter().map(|(letter, count)| letter.repeat(*count)).collect();
        let all: Vec<_> = messages.iter().map(|it| said(it)).collect::<String>().chars().collect();
        let (home, mut cursor, mut seen) = (tempfile::tempdir().unwrap(), 0, Vec::new());
        for piece in all.chunks(size) {
            append(home.path(), &format!("{ROLLOUTS}/a.jsonl"), &String::from_iter(piece));
            seen.extend(texts(home.path(), &mut cursor));
        }
        prop_assert_eq!(seen, messages);
    }
}
