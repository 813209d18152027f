//! Slips in the arguments of an upstream's tool. All else is for the upstream to judge.

use serde_json::Value;
use superagent_core::{Code, Object, Result, text};

/// How many names are compared on each side.
const MAX_NAMES: usize = 100;

/// Refuses only what `schema` surely forbids.
pub(crate) fn check_arguments(schema: &Object, given: &Object) -> Result<()> {
    match slip(schema, given) {
        Some(slip) => Err(Code::InvalidArguments.because(format!("{slip} superagent_tool_describe gives the schema."))),
        None => Ok(()),
    }
}

fn slip(schema: &Object, given: &Object) -> Option<String> {
    // Older drafts ignore whatever stands beside a `$ref`.
    let properties = schema.get("properties")?.as_object().filter(|_| !schema.contains_key("$ref"))?;
    let closed = schema.get("additionalProperties") == Some(&false.into()) && !schema.contains_key("patternProperties");
    let required: Vec<_> = strings(schema.get("required")).collect();
    let unused = || properties.keys().map(String::as_str).filter(|name| !given.contains_key(*name)).take(MAX_NAMES);
    given.iter().take(MAX_NAMES).find_map(|(name, value)| match properties.get(name) {
        Some(property) => {
            let (word, choices) = (value.as_str()?, || strings(property.get("enum")));
            if property.get("$ref").is_some() || choices().any(|choice| choice == word) {
                return None;
            }
            let meant = text::quote(text::nearest(word, choices().take(MAX_NAMES))?);
            Some(format!("{} can't be {}. Did you mean {meant}?", text::quote(name), text::quote(word)))
        }
        None => {
            let meant = text::nearest(name, unused());
            let forbidden = closed || meant.is_some_and(|meant| required.contains(&meant));
            let advice = meant.map(|meant| format!(" Did you mean {}?", text::quote(meant))).unwrap_or_default();
            forbidden.then(|| format!("There is no argument {}.{advice}", text::quote(name)))
        }
    })
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn slip_in(more: Value, given: Value) -> Option<String> {
        let properties = json!({ "path": {}, "dryRun": {}, "sort": { "enum": ["newest", "oldest"] } });
        let mut schema = json!({ "properties": properties, "required": ["path"] }).as_object().unwrap().clone();
        schema.extend(more.as_object().unwrap().clone());
        slip(&schema, given.as_object().unwrap())
    }

    #[test]
    fn a_sure_slip_gets_the_nearest_name() {
        for (more, given, meant) in [
            (json!({}), json!({ "file_path": "a" }), "`path`?"),
            (json!({}), json!({ "path": "a", "sort": "Newest" }), "`newest`?"),
            (json!({ "additionalProperties": false }), json!({ "path": "a", "dry_run": true }), "`dryRun`?"),
        ] {
            assert!(slip_in(more, given).unwrap().ends_with(meant), "{meant}");
        }
    }

    #[test]
    fn what_the_schema_may_allow_is_left_to_the_upstream() {
        for (more, given) in [
            (json!({}), json!({ "path": "a", "paths": [], "dry_run": true, "sort": "oldest" })),
            (json!({ "additionalProperties": false, "patternProperties": { "^x": {} } }), json!({ "x1": 1 })),
            (json!({ "$ref": "#/definitions/other" }), json!({ "file_path": "a" })),
        ] {
            assert_eq!(slip_in(more, given), None);
        }
    }
}
