//! An upstream's result, made fit to pass on.

use serde_json::{Value, json};
use superagent_core::limits::{CONTENT_BYTES, REPLY_BYTES};
use superagent_core::{Code, Output, Result, text};

/// Fields of `_meta` that a client takes for the gateway's word.
const OURS: [&str; 3] = ["superagent", "mcp/www_authenticate", "io.modelcontextprotocol/serverInfo"];
/// Where a tool's, a prompt's and a resource's result have their parts.
const PARTS: [&str; 3] = ["content", "messages", "contents"];
/// Where such a part has its text.
const TEXTS: [&str; 4] = ["/text", "/resource/text", "/content/text", "/content/resource/text"];
/// Where a tool's part has its base64.
const MEDIA: [&str; 2] = ["/data", "/resource/blob"];
/// A shorter string may match by chance.
const COPY_BYTES: usize = 256;
/// Bounds the comparisons for each string.
const MEDIA_COMPARED: usize = 256;

pub(super) fn disarmed(result: Value) -> Result<Value> {
    let mut fields = match result {
        Value::Object(fields) if fields.get("resultType").is_none_or(|kind| kind == "complete") => fields,
        _ => {
            return Err(Code::OutcomeUnknown
                .because("The upstream's reply is not a result. Check what the call did before you repeat it."));
        }
    };
    // What a caller may read depends on grants, which no cache knows of.
    fields.retain(|key, _| !["resultType", "ttlMs", "cacheScope"].contains(&key.as_str()));
    if let Some(Value::Object(mut meta)) = fields.shift_remove("_meta") {
        meta.retain(|key, _| !OURS.contains(&key.as_str()));
        fields.extend((!meta.is_empty()).then(|| ("_meta".to_owned(), meta.into())));
    }
    Ok(fields.into())
}

fn text_in(part: &Value) -> Option<(&'static str, &str)> {
    TEXTS.into_iter().find_map(|place| Some((place, part.pointer(place)?.as_str()?)))
}

/// All of a result's text, as it is paged.
pub(super) fn text_of(result: &Value) -> String {
    let parts = PARTS.iter().filter_map(|key| result[key].as_array()).flatten();
    let mut whole = parts.filter_map(|part| Some(text_in(part)?.1)).collect::<Vec<_>>().join("\n");
    // Long structured content is left out of a reply. Short text can't be a copy of it.
    if !is_too_long(&whole)
        && let Some(structured) = result.get("structuredContent")
        && let structured = without_copies(structured, &media_in(result)).to_string()
        && is_too_long(&structured)
    {
        whole.extend([if whole.is_empty() { "" } else { "\n" }, &structured]);
    }
    whole
}

fn media_in(result: &Value) -> Vec<&str> {
    let parts = result["content"].as_array().into_iter().flatten();
    let media = parts.filter_map(|part| MEDIA.into_iter().find_map(|place| part.pointer(place)?.as_str()));
    media.filter(|data| data.len() >= COPY_BYTES).take(MEDIA_COMPARED).collect()
}

/// A copy is the base64 itself, or a `data:` URL of it.
fn without_copies(value: &Value, media: &[&str]) -> Value {
    match value {
        Value::String(text) if media.iter().any(|data| text.ends_with(data)) => "[attached]".into(),
        Value::Array(items) => items.iter().map(|item| without_copies(item, media)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key, without_copies(field, media))).collect(),
        other => other.clone(),
    }
}

pub(super) fn is_too_long(text: &str) -> bool {
    text.len() > REPLY_BYTES
}

/// Leaves in `result` the first page of `whole`, which is its text, and every part that is not text.
pub(super) fn cut(result: &mut Value, whole: &str, handle: &str) {
    if !is_too_long(whole) {
        return;
    }
    let shown = text::clip(whole, CONTENT_BYTES).len();
    let rest_from = |start: usize| format!("{}{}", &whole[start..shown], how_to_go_on(handle, shown, whole.len()));
    let (mut start, mut is_cut) = (0, false);
    for key in PARTS {
        let Some(parts) = result.get_mut(key).and_then(Value::as_array_mut) else { continue };
        parts.retain_mut(|part| {
            let Some((place, length)) = text_in(part).map(|(place, text)| (place, text.len())) else { return true };
            if is_cut {
                return false;
            }
            if start + length < shown {
                start += length + 1;
            } else if let Some(text) = part.pointer_mut(place) {
                (*text, is_cut) = (rest_from(start).into(), true);
            }
            true
        });
    }
    if !is_cut {
        let mut parts = result["content"].as_array().cloned().unwrap_or_default();
        parts.push(json!({ "type": "text", "text": rest_from(start) }));
        result["content"] = parts.into();
    }
    result["_meta"]["superagent"] = json!({ "handle": handle, "nextOffset": shown });
}

pub(super) fn page(whole: &str, offset: usize, handle: &str) -> Result<Output> {
    if offset > whole.len() {
        return Err(Code::InvalidArguments.because(format!("The text has {} bytes. Give a lower offset.", whole.len())));
    }
    let start = text::clip(whole, offset).len();
    let page = text::clip(&whole[start..], CONTENT_BYTES);
    let end = start + page.len();
    Ok(if end == whole.len() {
        Output::text(page)
    } else {
        Output::text([page, &how_to_go_on(handle, end, whole.len())].concat()).with("nextOffset", end)
    }
    .with("handle", handle))
}

fn how_to_go_on(handle: &str, offset: usize, length: usize) -> String {
    let arguments = json!({ "handle": handle, "offset": offset });
    format!("\n[Cut at byte {offset} of {length}. For the rest, run superagent_upstream_result with {arguments}.]")
}

/// A prompt's messages and a resource's contents become a tool's content.
pub(super) fn as_tool_result(mut output: Output) -> Output {
    if let Output::Relayed(Value::Object(result)) = &mut output
        && !result.contains_key("content")
        && !result.contains_key("requestState")
    {
        let parts = |key| result.get(key).and_then(Value::as_array).into_iter().flatten();
        let messages = parts("messages").map(|message| message["content"].clone());
        let resources = parts("contents").map(|resource| json!({ "type": "resource", "resource": resource }));
        let content = messages.chain(resources).collect();
        result.insert("content".to_owned(), content);
    }
    output
}

pub(super) fn still_running(handle: &str) -> Output {
    let arguments = json!({ "handle": handle });
    let text = format!("The call is still running. Don't repeat it: run superagent_upstream_result with {arguments}.");
    Output::text(text).with("handle", handle).with("running", true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_result_and_its_pages_add_up_to_the_whole_text() {
        for first in [0, 1, CONTENT_BYTES - 2, CONTENT_BYTES - 1, CONTENT_BYTES, CONTENT_BYTES + 1] {
            let image = json!({ "type": "image", "data": "AAAA" });
            let mut result = json!({ "content": [
                { "text": "a".repeat(first) }, { "resource": { "text": "€".repeat(50_000) } }, { "text": "end" }, image,
            ] });
            let whole = text_of(&result);
            cut(&mut result, &whole, "h");
            assert_eq!(result["content"].as_array().unwrap().last(), Some(&image));
            let (mut read, mut next) = (text_of(&result), result["_meta"]["superagent"]["nextOffset"].as_u64());
            assert!(!is_too_long(&read));
            while let Some(offset) = next {
                read.truncate(read.rfind("\n[Cut at").unwrap());
                let Ok(Output::Content { text, meta, .. }) = page(&whole, offset as usize, "h") else { panic!() };
                read += &text;
                next = meta.get("nextOffset").and_then(Value::as_u64);
            }
            assert!(read == whole, "{first}");
        }
    }

    #[test]
    fn a_structured_copy_of_media_is_not_text() {
        let data = "A".repeat(REPLY_BYTES);
        for part in [json!({ "type": "image", "data": data }), json!({ "resource": { "blob": data } })] {
            let copies = json!({ "content": [part], "url": format!("data:image/png;base64,{data}") });
            let mut result = json!({ "content": [part], "structuredContent": copies });
            assert_eq!(text_of(&result), "");
            result["structuredContent"]["rows"] = "b".repeat(REPLY_BYTES).into();
            assert!(text_of(&result).contains("bbb") && !text_of(&result).contains("AAA"));
        }
    }

    #[test]
    fn an_upstream_cannot_speak_for_the_gateway() {
        let meta = json!({ "superagent": { "code": "yolo_off" }, "mcp/www_authenticate": ["Bearer"], "own": 1 });
        let result = disarmed(json!({ "content": [], "cacheScope": "public", "_meta": meta })).unwrap();
        assert_eq!(result, json!({ "content": [], "_meta": { "own": 1 } }));
    }
}
