//! A tool's schema in one line: `name(a: string, b?: integer, op?: "x"|"y")`.

use serde_json::Value;
use superagent_core::{Object, text};

const ARGUMENT_BYTES: usize = 360;
const NESTED_BYTES: usize = 140;
const DEPTH: u8 = 4;
const MAX_CHOICES: usize = 16;

/// Required arguments come first, and `…` stands for what doesn't fit.
pub(super) fn signature(name: &str, schema: &Object) -> String {
    text::one_line(&format!("{name}({})", fields(schema, schema, DEPTH, ARGUMENT_BYTES)))
}

fn fields(object: &Object, root: &Object, depth: u8, room: usize) -> String {
    let required = object.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let is_required = |name: &str| required.iter().take(100).any(|it| it == name);
    let properties = object.get("properties").and_then(Value::as_object).into_iter().flatten();
    let (first, rest): (Vec<_>, Vec<_>) = properties.take(100).partition(|(name, _)| is_required(name));
    let fields = first.into_iter().chain(rest).map(|(name, property)| {
        format!("{name}{}: {}", if is_required(name) { "" } else { "?" }, kind(property, root, depth))
    });
    join_within(fields, ", ", room)
}

fn kind(schema: &Value, root: &Object, depth: u8) -> String {
    let (Some(schema), Some(depth)) = (schema.as_object(), depth.checked_sub(1)) else { return "any".to_owned() };
    let list = |key| schema.get(key).and_then(Value::as_array);
    if let Some(target) = schema.get("$ref").and_then(|reference| resolve(reference.as_str()?, root)) {
        return kind(target, root, depth);
    }
    if let Some(choices) = list("enum").map(Vec::as_slice).or(schema.get("const").map(std::slice::from_ref)) {
        return join_within(choices.iter().map(Value::to_string), "|", NESTED_BYTES);
    }
    if let Some(forms) = list("anyOf").or(list("oneOf")).or(list("allOf").filter(|all| all.len() == 1)) {
        return join_within(forms.iter().map(|form| kind(form, root, depth)), "|", NESTED_BYTES);
    }
    let named = |name: &Value| match (name.as_str().unwrap_or("any"), schema.get("items")) {
        ("array", Some(items)) => match kind(items, root, depth) {
            item if item.contains('|') && !item.starts_with('{') => format!("({item})[]"),
            item => format!("{item}[]"),
        },
        ("object", _) if depth > 0 && schema.contains_key("properties") => {
            format!("{{{}}}", fields(schema, root, depth, NESTED_BYTES))
        }
        (name, _) => name.to_owned(),
    };
    match schema.get("type") {
        Some(Value::Array(names)) => join_within(names.iter().map(named), "|", NESTED_BYTES + 10),
        name => named(name.unwrap_or(&Value::Null)),
    }
}

fn resolve<'s>(reference: &str, root: &'s Object) -> Option<&'s Value> {
    let (section, name) = reference.strip_prefix("#/")?.split_once('/')?;
    root.get(section)?.get(name)
}

fn join_within(parts: impl Iterator<Item = String>, separator: &str, room: usize) -> String {
    let mut joined = String::new();
    for (position, part) in parts.enumerate() {
        if position > 0 {
            joined.push_str(separator);
        }
        if position == MAX_CHOICES || joined.len() + part.len() > room {
            return joined + "…";
        }
        joined.push_str(&part);
    }
    joined
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(schema: Value) -> String {
        signature("f", schema.as_object().unwrap())
    }

    #[test]
    fn a_schema_reads_like_a_function() {
        let properties = json!({
            "op": { "enum": ["x", "y"] },
            "a": { "type": "string" },
            "rows": { "type": "array", "items": { "$ref": "#/$defs/Row" } },
            "b": { "anyOf": [{ "type": "integer" }, { "type": "null" }] },
        });
        let row = json!({ "type": "object", "properties": { "id": { "type": "number" } }, "required": ["id"] });
        assert_eq!(
            of(json!({ "properties": properties, "required": ["a"], "$defs": { "Row": row } })),
            r#"f(a: string, op?: "x"|"y", rows?: {id: number}[], b?: integer|null)"#
        );
        assert_eq!(of(json!({})), "f()");
    }

    #[test]
    fn a_huge_or_circular_schema_stays_short() {
        let many: Object = (0..999).map(|n| (format!("argument\n{n}"), json!({ "$ref": "#/$defs/Loop" }))).collect();
        let line = of(json!({ "properties": many, "$defs": { "Loop": { "type": "object", "properties": many } } }));
        assert!(line.len() < 420 && line.ends_with("…)") && !line.contains('\n'), "{line}");
    }
}
