//! Codex's rollout files.

use serde_json::Value;
use superagent_core::text;

use super::{Dialect, Event};

pub const DIALECT: Dialect = Dialect { folder: ".codex/sessions", depth: 3, aside: r#""source":{"subagent""#, events };

const PLAN_BYTES: usize = 16 << 10;
/// Keeps the parser's recursion, and the number of attempts, small.
const MOST_BRACKETS: usize = 100;

fn events(record: &Value) -> Vec<Event> {
    let it = &record["payload"];
    let call = |input| Some(Event::tool_call(&it["call_id"], &it["name"], input));
    let events = match (record["type"].as_str().unwrap_or_default(), it["type"].as_str().unwrap_or_default()) {
        ("event_msg", "task_started") => [Some(Event::TurnStarted), None],
        ("event_msg", "task_complete") => [Event::error(&it["error"]["message"]), Some(Event::TurnCompleted)],
        ("event_msg", "turn_aborted") => [Some(Event::TurnAborted), None],
        ("event_msg", "error") => [Event::error(&it["message"]), None],
        // Among the response items, Codex's own instructions have the user's role too.
        ("event_msg", "user_message") => [Event::message("user", &it["message"]), None],
        ("event_msg", "item_completed") if it["item"]["type"] == "UserMessage" => {
            [Event::message("user", &it["item"]["content"]), None]
        }
        ("response_item", "message") if it["role"] == "assistant" => {
            [Event::message("assistant", &it["content"]), None]
        }
        ("response_item", "function_call") if it["name"] == "update_plan" => {
            [call(&it["arguments"]), it["arguments"].as_str().and_then(plan)]
        }
        ("response_item", "function_call") => [call(&it["arguments"]), None],
        ("response_item", "custom_tool_call") if it["name"] == "exec" => {
            [call(&it["input"]), it["input"].as_str().and_then(plan_in_script)]
        }
        ("response_item", "custom_tool_call") => [call(&it["input"]), None],
        ("response_item", "function_call_output" | "custom_tool_call_output") => {
            [Some(Event::tool_result(&it["call_id"], &it["output"], None)), None]
        }
        _ => [None, None],
    };
    events.into_iter().flatten().collect()
}

/// The parser is lenient enough for a JavaScript literal.
fn plan(arguments: &str) -> Option<Event> {
    if arguments.len() > PLAN_BYTES || arguments.matches(['[', '{']).count() > MOST_BRACKETS {
        return None;
    }
    let arguments: Value = jsonc_parser::parse_to_serde_value(arguments, &Default::default()).ok()?;
    Event::todo(&arguments["plan"], "step")
}

/// Newer models call their tools from a script, and only the script is recorded.
fn plan_in_script(script: &str) -> Option<Event> {
    let rest = text::clip(script.rsplit_once("tools.update_plan(")?.1, PLAN_BYTES);
    rest.match_indices(')').take(MOST_BRACKETS).find_map(|(end, _)| plan(&rest[..end]))
}
