//! Upstreams' definitions and results in MCP's shapes.

use rmcp::model::{InputRequiredResult, Tool};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use superagent_core::{Code, Output, Result, limits, text};

use super::{Context, Reply, sign, wire};
use crate::catalog::Entry;
use crate::upstreams::relay::part_of;

/// As the upstream lists it, but for what would pass as the gateway's word.
pub(super) fn definition<T: DeserializeOwned>(entry: &Entry) -> Option<T> {
    let mut definition = entry.origin.as_ref()?.definition.clone();
    if let Some(meta) = definition.get_mut("_meta").and_then(Value::as_object_mut) {
        meta.retain(|key, _| !["superagent", "securitySchemes"].contains(&key.as_str()));
    }
    // Tasks are not relayed.
    definition.as_object_mut()?.shift_remove("execution");
    serde_json::from_value(definition).ok()
}

/// Its hints say what the gate takes it for. A client may skip its own confirmation on their word.
pub(super) fn tool(entry: &Entry) -> Option<Tool> {
    let mut tool: Tool = definition(entry)?;
    let hints = tool.annotations.get_or_insert_default();
    hints.read_only_hint = Some(entry.spec.read_only);
    hints.destructive_hint = Some(!entry.spec.read_only);
    if !entry.spec.read_only {
        (hints.idempotent_hint, hints.open_world_hint) = (None, Some(true));
    }
    Some(tool)
}

pub(super) fn typed<T: DeserializeOwned>(result: Value) -> Result<T> {
    serde_json::from_value(result).map_err(|error| {
        Code::OutcomeUnknown.because(format!(
            "The upstream's reply is malformed ({}). Check what the call did before you repeat it.",
            text::abridge(&error.to_string(), 200)
        ))
    })
}

/// Gives a resource's contents the URI by which the client knows it, in place of the upstream's `own`.
pub(super) fn rename_contents(result: &mut Value, own: &str, public: &str) {
    let contents = result.get_mut("contents").and_then(Value::as_array_mut).into_iter().flatten();
    for uri in contents.filter_map(|content| content.get_mut("uri")) {
        if let Some(part) = uri.as_str().and_then(|uri| part_of(own, uri)) {
            *uri = [public, part].concat().into();
        }
    }
}

pub(super) fn is_question(result: &Value) -> bool {
    result["resultType"] == "input_required"
}

pub(super) fn question(result: Value, context: &Context) -> Reply<InputRequiredResult> {
    let mut question: InputRequiredResult = typed(result).map_err(wire::protocol_error)?;
    sign(&mut question.meta, context);
    Ok(question)
}

pub(super) fn is_structure_too_long(result: &Value) -> bool {
    result.get("structuredContent").is_some_and(|structured| structured.to_string().len() > limits::REPLY_BYTES)
}

pub(super) fn is_handle(output: &Output) -> bool {
    matches!(output, Output::Content { meta, .. } if meta.get("running") == Some(&json!(true)) && meta.contains_key("handle"))
}

/// A handle must not be taken for a resource's or a prompt's text.
pub(super) fn no_handle(output: Output) -> Result<Output> {
    if is_handle(&output) { Err(Code::Timeout.because(output.into_text())) } else { Ok(output) }
}
