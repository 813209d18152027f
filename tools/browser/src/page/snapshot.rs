//! A page as rows of text: filtered, compared with the last time, and cut into replies.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use superagent_core::limits::CONTENT_BYTES;
use superagent_core::text::{abridge, one_line};
use superagent_core::{Code, Result};

use super::frames::Frames;
use super::outline::{self, Row};
use super::reading::{self, Extent};
use super::{Element, quoted};
use crate::tab::Tab;

/// Leaves room for an action's report in the same reply.
const PAGE_BYTES: usize = CONTENT_BYTES - (4 << 10);
/// For this long, later pages continue the same reading, so that no row is skipped or repeated.
const CONTINUES_FOR: Duration = Duration::from_secs(120);
/// A first look at a few controls, as after a navigation, doesn't wait for the whole tree of a large page.
const GLANCE: Extent = Extent { nodes: 1_000, controls: 40 };

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SnapshotOptions {
    /// Only what changed since the last snapshot.
    pub diff: bool,
    /// Only interactive elements.
    pub compact: bool,
    /// Rows to skip.
    pub offset: usize,
    pub max_elements: Option<usize>,
    /// Only rows that contain this text, in any letter case. `|` separates alternatives.
    pub pattern: Option<String>,
}

impl SnapshotOptions {
    fn wants_few(&self) -> bool {
        let is_few = self.max_elements.is_some_and(|count| count <= GLANCE.controls);
        is_few && self.compact && self.offset == 0 && self.pattern.is_none()
    }
}

struct Reading {
    heading: String,
    rows: Vec<Row>,
    /// The size of the largest document that was not read whole.
    oversize: Option<usize>,
}

/// The latest snapshot of a tab.
pub(super) struct Last {
    document: u64,
    heading: String,
    rows: Vec<Row>,
    /// The rows of the one before, if it was of the same document.
    earlier: Option<Vec<Row>>,
    /// None once an action may have changed the page.
    fresh_until: Option<Instant>,
}

impl Last {
    pub(super) fn expire(&mut self) {
        self.fresh_until = None;
    }
}

pub async fn snapshot(tab: &Tab, options: &SnapshotOptions) -> Result<String> {
    let document = tab.document();
    if options.offset > 0
        && let Some(last) = &tab.page.lock().last
        && last.document == document
        && last.fresh_until.is_some_and(|until| Instant::now() < until)
    {
        return render(last, options);
    }
    let is_first = tab.page.lock().last.as_ref().is_none_or(|last| last.document != document);
    let is_glance = is_first && options.wants_few();
    let Reading { mut heading, mut rows, oversize } = read(tab, if is_glance { GLANCE } else { Extent::FULL }).await?;
    if is_glance && oversize.is_some() {
        let controls = rows.drain(..).filter(|row| row.element.is_some());
        let lines: String = controls.take(options.max_elements.unwrap_or(1)).map(|row| row.line + "\n").collect();
        return Ok(format!("{heading}\n{lines}A snapshot without max_elements has the rest."));
    }
    if let Some(size) = oversize {
        heading += &format!(
            "\nA document of {size} nodes is too large to list whole: these are its controls from the viewport on. \
             Scroll for others, or use a selector."
        );
    }
    let mut state = tab.page.lock();
    let earlier = state.last.take().filter(|last| last.document == document).map(|last| last.rows);
    let fresh_until = Some(Instant::now() + CONTINUES_FOR);
    render(state.last.insert(Last { document, heading, rows, earlier, fresh_until }), options)
}

pub async fn elements(tab: &Tab) -> Result<Vec<Element>> {
    Ok(read(tab, Extent::FULL).await?.rows.into_iter().filter_map(|row| row.element).collect())
}

async fn read(tab: &Tab, extent: Extent) -> Result<Reading> {
    let frames = Frames::of(tab).await?;
    let trees = reading::read(&frames, extent).await?;
    let title = trees.top.nodes.first().map(|root| root.name()).unwrap_or_default();
    let heading = format!("Page {} {}", quoted(&title), one_line(&abridge(&frames.top.url, 300)));
    let oversize = trees.inner.values().chain([&trees.top]).filter_map(|tree| tree.oversize).max();

    let indexes = &mut tab.page.lock().indexes;
    indexes.retain(|_, identity| frames.showing(&identity.document).is_some());
    let rows = outline::rows(&trees, indexes);
    if indexes.is_full() {
        let shown: HashSet<u32> = rows.iter().filter_map(|row| Some(row.element.as_ref()?.index)).collect();
        indexes.retain(|index, _| shown.contains(&index));
    }
    Ok(Reading { heading, rows, oversize })
}

fn render(last: &Last, options: &SnapshotOptions) -> Result<String> {
    let earlier = last.earlier.as_ref().filter(|_| options.diff);
    let mut rows: Vec<(&str, &Row)> = match earlier {
        Some(earlier) => {
            let removed = absent(earlier, &last.rows).map(|row| ("- ", row));
            removed.chain(absent(&last.rows, earlier).map(|row| ("+ ", row))).collect()
        }
        None => last.rows.iter().map(|row| ("", row)).collect(),
    };
    rows.retain(|(_, row)| !options.compact || row.element.is_some());
    if let Some(pattern) = options.pattern.as_deref().map(str::to_lowercase) {
        rows.retain(|(_, row)| {
            let line = row.line.to_lowercase();
            pattern.split('|').any(|wanted| line.contains(wanted.trim()))
        });
    }
    if options.offset > 0 && options.offset >= rows.len() {
        let message = format!("The snapshot has only {} rows. Give a smaller offset.", rows.len());
        return Err(Code::InvalidArguments.because(message));
    }

    let is_whole = earlier.is_none() && !options.compact && options.pattern.is_none();
    let mut text = last.heading.clone();
    if rows.is_empty() {
        text += if earlier.is_some() { "\nNo change since the last snapshot." } else { "\nNothing to list." };
    }
    let mut elements_left = options.max_elements.unwrap_or(usize::MAX).max(1);
    for (offset, (mark, row)) in rows.iter().enumerate().skip(options.offset) {
        let indent = if is_whole { row.depth } else { 0 };
        let is_full =
            text.len() + indent + row.line.len() > PAGE_BYTES || (row.element.is_some() && elements_left == 0);
        if is_full && offset > options.offset {
            let kind = if options.compact { "compact snapshot" } else { "snapshot" };
            text += &format!("\n{} more rows. Continue the {kind} with offset {offset}.", rows.len() - offset);
            break;
        }
        elements_left -= usize::from(row.element.is_some());
        text.push('\n');
        text.extend(std::iter::repeat_n(' ', indent));
        text += mark;
        text += &row.line;
    }
    Ok(text)
}

/// The rows that `others` lacks, counting repeats.
fn absent<'a>(rows: &'a [Row], others: &'a [Row]) -> impl Iterator<Item = &'a Row> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for row in others {
        *counts.entry(&row.line).or_default() += 1;
    }
    rows.iter().filter(move |row| match counts.get_mut(row.line.as_str()) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    })
}
