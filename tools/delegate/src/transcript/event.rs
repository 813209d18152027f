//! What happened in a conversation, whichever CLI held it.

use serde::Serialize;
use serde_json::{Value, json};
use superagent_core::text;

/// JSON can take six bytes for one, and an event has to fit in a page.
const TEXT_BYTES: usize = 3000;
const WORD_BYTES: usize = 100;
const TODO_BYTES: usize = 200;
const MOST_TODOS: usize = 50;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    TurnStarted,
    Message {
        role: &'static str,
        text: String,
    },
    ToolCall {
        id: String,
        name: String,
        input: String,
    },
    ToolResult {
        id: String,
        output: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        is_error: Option<bool>,
    },
    Todo {
        items: Vec<Todo>,
    },
    Error {
        text: String,
    },
    TurnCompleted,
    TurnAborted,
}

#[derive(Serialize)]
pub struct Todo {
    text: String,
    status: String,
}

/// The text of a message's content, which is a string or a list of blocks.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::Array(blocks) => blocks.iter().filter_map(|it| it["text"].as_str()).collect::<Vec<_>>().join("\n"),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn short(content: &Value, most: usize) -> String {
    text::abridge(&text_of(content), most)
}

impl Event {
    pub fn message(role: &'static str, content: &Value) -> Option<Self> {
        let text = short(content, TEXT_BYTES);
        (!text.trim().is_empty()).then_some(Self::Message { role, text })
    }

    pub fn error(content: &Value) -> Option<Self> {
        (!content.is_null()).then(|| Self::Error { text: short(content, TEXT_BYTES) })
    }

    pub fn tool_call(id: &Value, name: &Value, input: &Value) -> Self {
        let input = text::abridge(&input.as_str().map_or_else(|| input.to_string(), str::to_owned), TEXT_BYTES);
        Self::ToolCall { id: short(id, WORD_BYTES), name: short(name, WORD_BYTES), input }
    }

    pub fn tool_result(id: &Value, output: &Value, is_error: Option<bool>) -> Self {
        Self::ToolResult { id: short(id, WORD_BYTES), output: short(output, TEXT_BYTES), is_error }
    }

    /// `key` names each item's text.
    pub fn todo(list: &Value, key: &str) -> Option<Self> {
        let item = |it: &Value| Todo { text: short(&it[key], TODO_BYTES), status: short(&it["status"], WORD_BYTES) };
        Some(Self::Todo { items: list.as_array()?.iter().take(MOST_TODOS).map(item).collect() })
    }

    pub fn at(self, timestamp: &Value) -> Value {
        let mut event = json!(self);
        if timestamp.is_string() {
            event["at"] = short(timestamp, WORD_BYTES).into();
        }
        event
    }
}
