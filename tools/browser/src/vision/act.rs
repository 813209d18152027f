//! From a box's number or a label to the one thing that it means.

use superagent_core::{Code, Result, text};

use super::difference::looks_the_same;
use super::marks::{Id, stale};
use super::screen::{Control, Shot};
use crate::page::{Element, Target};
use crate::tab::Tab;

const FIELDS: [&str; 4] = ["textbox", "searchbox", "combobox", "spinbutton"];
const LISTED_CANDIDATES: usize = 12;

pub async fn by_id(tab: &Tab, id: Id) -> Result<Target> {
    let number = match id {
        // An index follows its element wherever that moves, and is refused once the element has changed.
        Id::Index(index) => return Ok(Target::Index(index)),
        Id::Visual(number) => number,
    };
    // Nothing but its pixels says what a detected thing is.
    let (area, then) = tab.marks.lock().find(number)?;
    let now = Shot::of(tab).await?;
    if now.viewport != then.viewport {
        return Err(stale(number, "was seen before the page scrolled, loaded or changed its size"));
    }
    if !super::aside(move || Ok(looks_the_same(&then, &now, area))).await? {
        return Err(stale(number, "no longer looks as it did"));
    }
    let (x, y) = area.centre();
    Ok(Target::Point(x, y))
}

/// A whole name comes before a part of one. Letter case and spacing don't count.
pub async fn by_label(tab: &Tab, label: &str, only_fields: bool) -> Result<Target> {
    let wanted = folded(label);
    let fits = |element: &Element| {
        (!only_fields || FIELDS.contains(&element.role.as_str())) && folded(&element.name).contains(&wanted)
    };
    let mut candidates = Control::those(tab, fits).await?;
    if candidates.iter().any(|control| folded(&control.name) == wanted) {
        candidates.retain(|control| folded(&control.name) == wanted);
    }
    let (label, kind) = (text::quote(label), if only_fields { "text field" } else { "control" });
    match candidates.as_slice() {
        [only] => Ok(Target::Index(only.index)),
        [] => Err(Code::NoMatch.because(format!("No {kind} is labelled {label}. perceive_page shows what there is."))),
        several => {
            let listed: Vec<_> = several.iter().take(LISTED_CANDIDATES).map(Control::to_string).collect();
            Err(Code::AmbiguousMatch.because(format!(
                "{} {kind}s match {label}. Give the whole label, or pass one of these numbers as `id`.\n- {}",
                several.len(),
                listed.join("\n- ")
            )))
        }
    }
}

fn folded(label: &str) -> String {
    label.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}
