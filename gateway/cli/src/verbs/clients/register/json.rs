//! JSON with comments and trailing commas.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Value, json};

use super::entry::{Flaw, Syntax};

/// No IDE reads the rest of JSON5, so an entry in such a file would never be seen.
const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub struct Json;

impl Syntax for Json {
    fn read(&self, text: &str) -> Result<Value, Flaw> {
        jsonc_parser::parse_to_serde_value(text, &JSONC)
            .map_err(|error| Flaw::at(text.as_bytes(), error.range().start, error.kind()))
    }

    fn has(&self, text: &str, path: &[&str]) -> Result<bool, Flaw> {
        Ok(matches!(follow(text, &parse(text)?, path)?, End::Found(_)))
    }

    fn set(&self, text: &str, path: &[&str], value: &Value) -> Result<String, Flaw> {
        let root = parse(text)?;
        match follow(text, &root, path)? {
            End::Found(property) => {
                let present = property.value().map(|present| present.to_string()).unwrap_or_default();
                if jsonc_parser::parse_to_serde_value::<Value>(&present, &JSONC).ok().as_ref() != Some(value) {
                    property.set_value(input(value));
                }
            }
            End::Missing { parent, name, below } => {
                let value = below.iter().rev().fold(value.clone(), |value, name| json!({ *name: value }));
                // Appending would spread an object that is on one line over several.
                if let Some(last) =
                    parent.properties().pop().filter(|_| !parent.children().iter().any(CstNode::is_newline))
                    && let Some((before, after)) = text.split_at_checked(last.to_string().len() + offset(&last.into()))
                {
                    return Ok(format!("{before},{}:{value}{after}", json!(name)));
                }
                parent.append(name, input(&value));
            }
        }
        Ok(root.to_string())
    }

    fn remove(&self, text: &str, path: &[&str]) -> Result<String, Flaw> {
        let root = parse(text)?;
        let End::Found(property) = follow(text, &root, path)? else { return Ok(text.to_owned()) };
        property.remove();
        Ok(root.to_string())
    }
}

fn parse(text: &str) -> Result<CstRootNode, Flaw> {
    CstRootNode::parse(text, &JSONC).map_err(|error| Flaw::at(text.as_bytes(), error.range().start, error.kind()))
}

/// Where a path leads.
enum End<'a> {
    Found(CstObjectProp),
    Missing { parent: CstObject, name: &'a str, below: &'a [&'a str] },
}

fn follow<'a>(text: &str, root: &CstRootNode, mut path: &'a [&'a str]) -> Result<End<'a>, Flaw> {
    let flaw = |node: CstNode, what: String| Flaw::at(text.as_bytes(), offset(&node), what);
    let mut parent = root.object_value_or_create().ok_or_else(|| {
        flaw(root.value().unwrap_or_else(|| root.clone().into()), "the settings must be a JSON object".to_owned())
    })?;
    while let [name, below @ ..] = path {
        let mut named = parent.properties().into_iter().filter(|it| it.decoded_name().as_deref() == Some(name));
        let Some(property) = named.next() else { return Ok(End::Missing { parent, name, below }) };
        // Parsers differ on which of the two counts.
        if let Some(second) = named.next() {
            return Err(flaw(second.into(), format!("`{name}` is there twice")));
        }
        if below.is_empty() {
            return Ok(End::Found(property));
        }
        parent = property.object_value().ok_or_else(|| flaw(property.into(), format!("`{name}` must be an object")))?;
        path = below;
    }
    Err(Flaw::new("no key was named"))
}

fn offset(node: &CstNode) -> usize {
    let levels = node.ancestors().map(CstNode::from).chain([node.clone()]);
    levels.flat_map(|level| level.previous_siblings().collect::<Vec<_>>()).map(|it| it.to_string().len()).sum()
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(fields.iter().map(|(k, v)| (k.clone(), input(v))).collect()),
    }
}
