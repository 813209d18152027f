//! What the owner sees before approving a transfer: every change, and the content of what their tools run unasked.

use std::fmt::Write;
use std::path::Path;

use superagent_core::Result;
use superagent_core::boundary::{fold, is_run_unasked};
use superagent_host::bulk::{self, SMALL_BYTES, Shape};

use super::Options;
use super::ends::{End, Ends};
use super::plan::Plan;
use super::report::describe;
use crate::edit::step::line;
use crate::edit::{PREVIEW_BYTES, diff};

pub(super) async fn of(ends: &Ends, plan: &Plan, options: &Options) -> Result<String> {
    let mut shown = format!("{} {}:\n", if options.dry_run { "Only compare" } else { "Transfer" }, ends.heading());
    for item in &plan.items {
        if shown.len() > PREVIEW_BYTES {
            break;
        }
        let _ = match &item.after {
            Some(Shape::File { size, mode }) => {
                writeln!(shown, "{} ({size} bytes, mode {mode:o})", describe(ends, item))
            }
            Some(Shape::Link(target)) => writeln!(shown, "{} -> {}", describe(ends, item), line(target)),
            _ => writeln!(shown, "{}", describe(ends, item)),
        };
        if item.bytes() == 0 || options.dry_run || !fold(&item.path).split('/').any(is_run_unasked) {
            continue;
        }
        if item.bytes().max(item.lost_bytes().unwrap_or_default()) > SMALL_BYTES {
            let probe = ends.from.bulk.probe(vec![(item.source.clone(), true)]).await?.pop().flatten();
            let _ = writeln!(shown, "Too large to show. SHA-256 {}", probe.and_then(|it| it.hash).unwrap_or_default());
            continue;
        }
        let new = read(&ends.from, &item.source, Some(item.bytes())).await?.unwrap_or_default();
        let old = read(&ends.to, &item.path, item.lost_bytes()).await?;
        // An approval is for this very text, and a diff doesn't show every byte.
        let _ = writeln!(shown, "SHA-256 {}", bulk::sha256(&new));
        shown += &diff::of_file(&item.path, old.as_deref(), Some(&new));
    }
    Ok(shown)
}

async fn read(end: &End, path: &Path, size: Option<u64>) -> Result<Option<Vec<u8>>> {
    let Some(size) = size else { return Ok(None) };
    Ok(end.bulk.read(vec![(path.to_owned(), size)]).await?.pop())
}
