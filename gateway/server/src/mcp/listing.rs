//! The four lists, a page at a time.

use serde::Serialize;
use superagent_core::text;

use rmcp::ErrorData;
use rmcp::model::PaginatedRequestParams;

use super::Reply;
use crate::catalog::Entry;

/// Some clients read only the first page, so it is large.
const PAGE_BYTES: usize = 1 << 20;

/// The cursor is the name of the page's first entry, so a change before it moves nothing.
pub(super) fn page<'c, T: Serialize>(
    entries: impl Iterator<Item = &'c Entry>,
    request: Option<PaginatedRequestParams>,
    shape: impl Fn(&Entry) -> Option<T>,
) -> Reply<(Vec<T>, Option<String>)> {
    let cursor = request.and_then(|request| request.cursor).filter(|cursor| !cursor.is_empty());
    let mut entries =
        entries.skip_while(|entry| cursor.as_ref().is_some_and(|name| entry.spec.name != *name)).peekable();
    if let (Some(cursor), None) = (&cursor, entries.peek()) {
        let message = format!("The cursor {} is not in this list. List again from the start.", text::quote(cursor));
        return Err(ErrorData::invalid_params(message, None));
    }
    let (mut items, mut bytes) = (Vec::new(), 0);
    for entry in entries {
        if bytes >= PAGE_BYTES {
            return Ok((items, Some(entry.spec.name.to_string())));
        }
        let Some(item) = shape(entry) else {
            tracing::warn!("{} is left out of its list: its definition is malformed", text::quote(&entry.spec.name));
            continue;
        };
        if entry.origin.is_some() {
            bytes += serde_json::to_vec(&item).map_or(0, |json| json.len());
        }
        items.push(item);
    }
    Ok((items, None))
}
