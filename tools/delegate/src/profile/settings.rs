//! Picking keys out of a CLI's settings. The rest, such as MCP servers with their secrets, is not the client's to see.

use std::path::Path;

use serde_json::Value;
use superagent_core::Object;

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"))
}

/// Gives no reason, which would quote the file.
pub fn parse(path: &Path, content: &[u8]) -> Option<Value> {
    let text = str::from_utf8(content).ok()?.trim_start_matches('\u{feff}');
    let object: Option<Object> = match is_toml(path) {
        true => toml_edit::de::from_str(text).ok()?,
        false => jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?,
    };
    Some(object.unwrap_or_default().into())
}

pub fn write(path: &Path, settings: &Value) -> Option<Vec<u8>> {
    match is_toml(path) {
        true => toml_edit::ser::to_string_pretty(settings).ok().map(String::into_bytes),
        false => serde_json::to_vec_pretty(settings).ok(),
    }
}

/// Keys are dotted, and a part that ends in `*` stands for all that start so.
pub fn select(settings: &Value, keys: &[impl AsRef<str>]) -> Value {
    let kept = settings.as_object().into_iter().flatten().filter_map(|(name, value)| {
        let matching = keys.iter().filter_map(|key| {
            let (first, rest) = key.as_ref().split_once('.').unwrap_or((key.as_ref(), ""));
            first.strip_suffix('*').map_or(first == name, |start| name.starts_with(start)).then_some(rest)
        });
        match &matching.collect::<Vec<_>>()[..] {
            [] => None,
            below if below.contains(&"") => Some((name.clone(), value.clone())),
            below => Some((name.clone(), select(value, below))).filter(|(_, kept)| *kept != Value::from(Object::new())),
        }
    });
    Value::Object(kept.collect())
}

pub fn strings(settings: &Value) -> Vec<String> {
    match settings {
        Value::String(text) => vec![text.clone()],
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

pub fn overlay(settings: &mut Value, fixed: &Object, fill_key: &dyn Fn(&str) -> String) {
    if !settings.is_object() {
        *settings = Object::new().into();
    }
    for (key, value) in fixed {
        let place = &mut settings[fill_key(key)];
        match value {
            Value::Object(below) => overlay(place, below, fill_key),
            _ => *place = value.clone(),
        }
    }
}
