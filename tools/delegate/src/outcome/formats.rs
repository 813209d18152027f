//! Each CLI's events, one JSON object a line.

use serde_json::Value;

use super::{Format, Outcome};
use crate::transcript::text_of;

pub fn note(format: Format, event: &Value, outcome: &mut Outcome) {
    match format {
        Format::Text => {}
        Format::Agy => agy(event, outcome),
        Format::Claude => claude(event, outcome),
        Format::Codex => codex(event, outcome),
        Format::Gemini => gemini(event, outcome),
        Format::Kimi => kimi(event, outcome),
        Format::Opencode => opencode(event, outcome),
    }
}

fn has_items(list: &Value) -> bool {
    list.as_array().is_some_and(|items| !items.is_empty())
}

fn agy(event: &Value, outcome: &mut Outcome) {
    outcome.identify(event["conversation_id"].as_str());
    if event["event"] == "result" {
        let result = &event["result"];
        outcome.identify(result["conversation_id"].as_str());
        outcome.permission_blocked |= has_items(&result["denied_actions"]);
        match result["status"].as_str() {
            Some("SUCCESS") => outcome.say(result["response"].as_str()),
            status => outcome.fail(result["error"].as_str().or(status)),
        }
    }
}

fn claude(event: &Value, outcome: &mut Outcome) {
    outcome.identify(event["session_id"].as_str());
    match event["type"].as_str() {
        // What a subagent says is not the answer, and neither is an error in a message's shape.
        Some("assistant") if event["parent_tool_use_id"].is_null() && event["error"].is_null() => {
            outcome.say(Some(&text_of(&event["message"]["content"])));
        }
        Some("result") => {
            outcome.permission_blocked |= has_items(&event["permission_denials"]);
            if event["is_error"] == true || event["subtype"] != "success" {
                outcome.fail(
                    [&event["result"], &event["errors"][0], &event["subtype"]].into_iter().find_map(Value::as_str),
                );
            } else {
                outcome.provider_error = None;
                outcome.say(event["result"].as_str());
            }
        }
        _ => {}
    }
}

fn codex(event: &Value, outcome: &mut Outcome) {
    let item = &event["item"];
    match event["type"].as_str() {
        Some("thread.started") => outcome.identify(event["thread_id"].as_str()),
        Some("item.completed") if item["type"] == "agent_message" => outcome.say(item["text"].as_str()),
        Some("item.completed") => {
            // Nobody is there to approve a command, so it fails without having run.
            let never_ran =
                item["type"] == "command_execution" && item["exit_code"].is_null() && item["aggregated_output"] == "";
            outcome.permission_blocked |= item["status"] == "declined" || item["status"] == "failed" && never_ran;
        }
        Some("error") => outcome.fail(event["message"].as_str()),
        Some("turn.failed") => outcome.fail(event["error"]["message"].as_str()),
        // Each attempt to reconnect is reported as an error.
        Some("turn.completed") => outcome.provider_error = None,
        _ => {}
    }
}

fn gemini(event: &Value, outcome: &mut Outcome) {
    match event["type"].as_str() {
        Some("init") => outcome.identify(event["session_id"].as_str()),
        Some("message") if event["role"] == "assistant" => outcome.say_more(event["content"].as_str().unwrap_or("")),
        // Messages come in pieces, and only a tool call parts one from the next.
        Some("tool_use") => outcome.final_text = None,
        // A tool that would have to ask is left out of a headless run.
        Some("tool_result") => {
            outcome.permission_blocked |=
                matches!(event["error"]["type"].as_str(), Some("policy_violation" | "tool_not_registered"));
        }
        Some("error") if event["severity"] != "warning" => outcome.fail(event["message"].as_str()),
        Some("result") if event["status"] != "success" => outcome.fail(event["error"]["message"].as_str()),
        _ => {}
    }
}

fn kimi(event: &Value, outcome: &mut Outcome) {
    outcome.identify(event["session_id"].as_str());
    if event["role"] == "assistant" {
        outcome.say(Some(&text_of(&event["content"])));
    }
}

fn opencode(event: &Value, outcome: &mut Outcome) {
    outcome.identify(event["sessionID"].as_str());
    let (part, error) = (&event["part"], &event["error"]);
    match event["type"].as_str() {
        Some("text") => outcome.say(part["text"].as_str()),
        Some("tool_use") => {
            let refusal = part["state"]["error"].as_str().unwrap_or_default();
            outcome.permission_blocked |=
                refusal.contains("rejected permission") || refusal.contains("specified a rule");
        }
        Some("error") => outcome.fail(error["data"]["message"].as_str().or(error["name"].as_str())),
        _ => {}
    }
}
