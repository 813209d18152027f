//! Our declarations and results in MCP's shapes.

use data_encoding::BASE64;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, ContentBlock, ErrorCode, MetaObject, Prompt, PromptArgument, Resource, Tool, ToolAnnotations,
};
use serde_json::{Value, json};
use superagent_core::{Capability, Code, Object, Output, PREFIX, Result, Scope, ToolError, limits, text};
use superagent_store::to_oauth_scope;

use super::relayed;
use crate::catalog::Entry;
use crate::controls;
use crate::upstreams::relay::rpc_error_in;

pub(super) fn tool(entry: &Entry, oauth: bool) -> Option<Tool> {
    let spec = &entry.spec;
    let mut tool = if entry.origin.is_some() {
        relayed::tool(entry)?
    } else {
        let open_world = spec.capability == Some(Capability::Execute)
            || ["fetch_url", "chrome_", "browser_"].iter().any(|part| spec.name.contains(part))
            || controls::is_execute(&spec.name);
        let hints =
            ToolAnnotations::new().read_only(spec.read_only).destructive(!spec.read_only).open_world(open_world);
        let hints = if spec.read_only { hints.idempotent(true) } else { hints };
        Tool::new(spec.name.clone(), spec.description.clone(), entry.schema().clone()).with_annotations(hints)
    };
    // ChatGPT offers to sign in again only for a tool that declares this.
    if let Some(scope) = Scope::covering(spec.effect).filter(|_| oauth) {
        let schemes = json!([{ "type": "oauth2", "scopes": to_oauth_scope(scope).names() }]);
        tool.meta.get_or_insert_default().insert("securitySchemes".to_owned(), schemes);
    }
    Some(tool)
}

pub(super) fn resource(entry: &Entry) -> Option<Resource> {
    if entry.origin.is_some() {
        return relayed::definition(entry);
    }
    let spec = &entry.spec;
    Some(Resource::new(&*spec.name, spec.name.trim_start_matches("superagent://")).with_description(&*spec.description))
}

pub(super) fn prompt(entry: &Entry) -> Option<Prompt> {
    if entry.origin.is_some() {
        return relayed::definition(entry);
    }
    let schema = entry.schema();
    let is_required =
        |name: &str| schema.get("required").and_then(Value::as_array).is_some_and(|names| names.contains(&name.into()));
    let arguments =
        schema.get("properties").and_then(Value::as_object).into_iter().flatten().map(|(name, property)| {
            PromptArgument::new(name)
                .with_description(property["description"].as_str().unwrap_or_default())
                .with_required(is_required(name))
        });
    let title = heck::ToTitleCase::to_title_case(entry.spec.name.trim_start_matches(PREFIX));
    Some(Prompt::new(&*entry.spec.name, Some(&*entry.spec.description), Some(arguments.collect())).with_title(title))
}

/// `whole_records` is for the owner's command line, which is no model and needs all of a list.
pub(super) fn result(result: Result<Output>, whole_records: bool) -> CallToolResult {
    let text = |text: String| vec![ContentBlock::text(bounded(text))];
    let ours = |fields: Object| (!fields.is_empty()).then(|| meta([("superagent", fields.into())]));
    match result {
        Ok(Output::Content { text: content, meta, images }) => {
            let images = images.iter().map(|image| ContentBlock::image(BASE64.encode(&image.bytes), image.media_type));
            CallToolResult::success(text(content).into_iter().chain(images).collect()).with_meta(ours(meta))
        }
        Ok(Output::Record(record)) => {
            let json = record.to_string();
            if json.len() > limits::REPLY_BYTES && !whole_records {
                return CallToolResult::success(text(json));
            }
            let mut result = CallToolResult::success(vec![ContentBlock::text(json)]);
            result.structured_content = Some(record);
            result
        }
        Ok(Output::Relayed(whole)) => relayed::typed(whole).unwrap_or_else(|error| self::result(Err(error), false)),
        Err(error) => {
            let (code, message) = (error.code, error.to_string());
            CallToolResult::error(text(message)).with_meta(ours(error.with("code", code.to_string()).meta))
        }
    }
}

/// Tools keep their own replies in bounds, and say how to go on. This holds if one doesn't.
pub(super) fn bounded(reply: String) -> String {
    const NOTICE: &str =
        "\n[The reply is cut at 64 KiB. Ask for less at a time: a lower limit, fewer files or a line range.]";
    if reply.len() <= limits::REPLY_BYTES {
        reply
    } else {
        [text::clip(&reply, limits::REPLY_BYTES - NOTICE.len()), NOTICE].concat()
    }
}

/// For requests that have no `isError` result.
pub(super) fn protocol_error(error: ToolError) -> ErrorData {
    if let Some(given) = rpc_error_in(&error).and_then(|given| serde_json::from_value(given.clone()).ok()) {
        return given;
    }
    let code = match error.code {
        Code::InternalError => ErrorCode::INTERNAL_ERROR,
        code if code.is_refusal() => ErrorCode::INVALID_REQUEST,
        _ => ErrorCode::INVALID_PARAMS,
    };
    ErrorData::new(code, error.to_string(), Some(json!({ "superagent": { "code": error.code } })))
}

pub(super) fn resource_error(error: ToolError, uri: &str) -> ErrorData {
    match error.code {
        Code::UnknownTool => {
            ErrorData::resource_not_found(error.message, Some(json!({ "uri": text::clip(uri, 2048) })))
        }
        _ => protocol_error(error),
    }
}

fn meta<const N: usize>(fields: [(&str, Value); N]) -> MetaObject {
    MetaObject(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}
