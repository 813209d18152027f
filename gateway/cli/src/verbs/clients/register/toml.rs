//! TOML, for Codex.

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};
use toml_edit::{Document, DocumentMut, Item, Table};

use super::entry::{Flaw, Syntax};

pub struct Toml;

impl Syntax for Toml {
    fn read(&self, text: &str) -> Result<Value, Flaw> {
        Ok(parse(text)?.into_item().into_value().map_or(Value::Null, |root| as_json(&root)))
    }

    fn has(&self, text: &str, path: &[&str]) -> Result<bool, Flaw> {
        Ok(follow(&parse(text)?, path)?.is_some())
    }

    fn set(&self, text: &str, path: &[&str], value: &Value) -> Result<String, Flaw> {
        let document = parse(text)?;
        if follow(&document, path)?.and_then(Item::as_value).is_some_and(|present| says(present, value)) {
            return Ok(text.to_owned());
        }
        let mut item = Item::Value(inline(value));
        rewrite(text, document.into_mut(), |document| {
            let mut rest = document.trailing().as_str().unwrap_or_default().to_owned();
            // A server gets a table of its own, after the file's last comments, which are about other things.
            if let [servers, _] = path
                && document.entry(servers).or_insert_with(implicit).as_table().is_some_and(|it| !it.is_dotted())
                && let Ok(mut table) = item.clone().into_table()
            {
                rest.extend((!rest.is_empty() && !rest.ends_with('\n')).then_some('\n'));
                table.decor_mut().set_prefix(if text.is_empty() { rest } else { rest + "\n" });
                table.set_position(Some(isize::MAX));
                document.set_trailing("");
                item = Item::Table(table);
            }
            let slot = path.iter().fold(document.as_item_mut(), |parent, name| &mut parent[name]);
            if let Some((new, present)) = item.as_value_mut().zip(slot.as_value()) {
                *new.decor_mut() = present.decor().clone();
            }
            *slot = item;
        })
    }

    fn remove(&self, text: &str, path: &[&str]) -> Result<String, Flaw> {
        let document = parse(text)?;
        let (Some(_), Some((name, parents))) = (follow(&document, path)?, path.split_last()) else {
            return Ok(text.to_owned());
        };
        rewrite(text, document.into_mut(), |document| {
            let parent = parents.iter().try_fold(document.as_item_mut(), |parent, name| parent.get_mut(name));
            parent.and_then(Item::as_table_like_mut).and_then(|parent| parent.remove(name));
        })
    }
}

fn parse(text: &str) -> Result<Document<&str>, Flaw> {
    Document::parse(text).map_err(|error| match error.span() {
        Some(span) => Flaw::at(text.as_bytes(), span.start, error.message()),
        None => Flaw::new(error.message()),
    })
}

/// Fails on a parent that is no table, so that indexing along `path` afterwards can't.
fn follow<'a>(document: &'a Document<&str>, path: &[&str]) -> Result<Option<&'a Item>, Flaw> {
    let (mut item, mut parent) = (document.as_item(), "");
    for name in path {
        let table = item.as_table_like().ok_or_else(|| {
            let offset = item.span().unwrap_or_default().start;
            Flaw::at(document.raw().as_bytes(), offset, format!("`{parent}` must be a table"))
        })?;
        let Some(child) = table.get(name) else { return Ok(None) };
        (item, parent) = (child, name);
    }
    Ok(Some(item))
}

fn as_json(value: &toml_edit::Value) -> Value {
    match value {
        toml_edit::Value::String(text) => text.value().as_str().into(),
        toml_edit::Value::Integer(number) => (*number.value()).into(),
        toml_edit::Value::Float(number) => (*number.value()).into(),
        toml_edit::Value::Boolean(flag) => (*flag.value()).into(),
        toml_edit::Value::Datetime(time) => time.value().to_string().into(),
        toml_edit::Value::Array(items) => items.iter().map(as_json).collect(),
        toml_edit::Value::InlineTable(fields) => fields.iter().map(|(key, value)| (key, as_json(value))).collect(),
    }
}

fn implicit() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    Item::Table(table)
}

fn says(present: &toml_edit::Value, wanted: &Value) -> bool {
    match present.as_array().zip(wanted.as_array()) {
        Some((present, wanted)) => present.len() == wanted.len() && present.iter().zip(wanted).all(|(a, b)| says(a, b)),
        None => present.as_str().is_some_and(|present| wanted == present),
    }
}

fn inline(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => items.iter().map(inline).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name, inline(value))).collect(),
        other => crate::report::plain(other).into(),
    }
}

/// toml_edit prints with its own line ends, and regroups dotted keys. So only the lines that `change`
/// alters are taken from it, and put into the original.
fn rewrite(text: &str, mut document: DocumentMut, change: impl FnOnce(&mut DocumentMut)) -> Result<String, Flaw> {
    let before = document.to_string();
    change(&mut document);
    let after = document.to_string();
    let patched = patch(text, &lines(&before), &lines(&after));
    let settings = |text: &str| text.lines().filter(|line| !is_remark(line)).collect::<Vec<_>>().join("\n");
    if patched.parse::<DocumentMut>().is_ok_and(|patched| settings(&patched.to_string()) == settings(&after)) {
        Ok(patched)
    } else {
        Err(Flaw::new("its servers can't be edited in place: give each a [mcp_servers.NAME] table"))
    }
}

fn patch(text: &str, before: &[&str], after: &[&str]) -> String {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut original: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
    // For each printed line, the line of `text` that it is, or that it would follow.
    let mut place = vec![0; before.len()];
    for op in capture_diff_slices(Algorithm::Myers, before, &lines(text)) {
        for (step, line) in op.old_range().enumerate() {
            place[line] = (op.new_range().start + step).min(op.new_range().end.saturating_sub(1));
        }
    }
    let mut added = vec![String::new(); original.len() + 1];
    for op in capture_diff_slices(Algorithm::Myers, before, after).iter().filter(|op| op.tag() != DiffTag::Equal) {
        // toml_edit takes the comments above a table to be the table's, but the owner wrote them.
        let gone = op.old_range();
        let remarks = &before[gone.start..][..before[gone.clone()].iter().take_while(|line| is_remark(line)).count()];
        let kept = remarks.len() - usize::from(remarks.last().is_some_and(|line| line.trim().is_empty()));
        for line in gone.clone().skip(kept) {
            original.get_mut(place[line]).into_iter().for_each(String::clear);
        }
        let slot = if gone.end == before.len() {
            original.len()
        } else {
            gone.end.checked_sub(1).map_or(0, |it| place[it] + 1)
        };
        added[slot.min(original.len())].extend(after[op.new_range()].iter().flat_map(|line| [*line, newline]));
    }
    let mut patched = String::new();
    for (added, line) in added.iter().zip(original.iter().map(String::as_str).chain([""])) {
        if !added.is_empty() && !patched.is_empty() && !patched.ends_with('\n') {
            patched.push_str(newline);
        }
        patched.extend([added, line]);
    }
    patched
}

fn lines(text: &str) -> Vec<&str> {
    text.lines().collect()
}

fn is_remark(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with('#')
}
