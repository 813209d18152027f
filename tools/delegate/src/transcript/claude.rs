//! Claude Code's session files.

use serde_json::Value;

use super::{Dialect, Event, text_of};

pub const DIALECT: Dialect = Dialect { folder: ".claude/projects", depth: 1, aside: r#""isSidechain":true"#, events };

/// How the records of slash commands and shell escapes start. They begin no turn.
const LOCAL: [&str; 3] = ["<command-name>", "<local-command-", "<bash-"];

fn events(record: &Value) -> Vec<Event> {
    let content = &record["message"]["content"];
    if ["isMeta", "isSidechain", "isCompactSummary"].iter().any(|mark| record[mark] == true) {
        return Vec::new();
    }
    match record["type"].as_str() {
        Some("user") => from_user(content),
        Some("assistant") if record["isApiErrorMessage"] == true => {
            Event::error(content).into_iter().chain([Event::TurnCompleted]).collect()
        }
        Some("assistant") => from_assistant(content, &record["message"]["stop_reason"]),
        _ => Vec::new(),
    }
}

fn blocks<'a>(content: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    content.as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

fn from_user(content: &Value) -> Vec<Event> {
    let result = |it: &Value| Event::tool_result(&it["tool_use_id"], &it["content"], Some(it["is_error"] == true));
    let (mut events, text): (Vec<_>, _) = (blocks(content, "tool_result").map(result).collect(), text_of(content));
    if text.starts_with("[Request interrupted by user") {
        events.push(Event::TurnAborted);
    } else if events.is_empty() && !LOCAL.iter().any(|start| text.starts_with(start)) {
        events.extend(Event::message("user", content).into_iter().flat_map(|asked| [Event::TurnStarted, asked]));
    }
    events
}

fn from_assistant(content: &Value, stop_reason: &Value) -> Vec<Event> {
    let mut events: Vec<_> = Event::message("assistant", content).into_iter().collect();
    // Each block of a reply has a record of its own, with the same reason: its thinking ends nothing.
    if !events.is_empty() && matches!(stop_reason.as_str(), Some("end_turn" | "stop_sequence" | "refusal")) {
        events.push(Event::TurnCompleted);
    }
    for call in blocks(content, "tool_use") {
        events.push(Event::tool_call(&call["id"], &call["name"], &call["input"]));
        events.extend(Event::todo(&call["input"]["todos"], "content").filter(|_| call["name"] == "TodoWrite"));
    }
    events
}
