//! `audit_layout`.

use std::fmt::Write;

use superagent_core::{Object, Output, Result};

use super::screen::{Control, Viewport};
use crate::tab::Tab;

/// Of the smaller of two controls.
const MOST_OVERLAP: f64 = 0.4;
const LEAST_SIDE: f64 = 24.0;
/// Layout works in 64ths of a pixel.
const ROUNDING: f64 = 0.05;
const LISTED_PER_KIND: usize = 25;

pub async fn audit(tab: &Tab) -> Result<Output> {
    let controls = Control::all(tab).await?;
    let viewport = Viewport::of(tab).await?;
    tab.check_url().await?;
    super::aside(move || Ok(report(controls, viewport))).await
}

fn report(mut controls: Vec<Control>, viewport: Viewport) -> Output {
    controls.sort_by(|a, b| a.area.top.total_cmp(&b.area.top));
    let those = |is_faulty: &dyn Fn(&Control) -> bool| {
        tally(controls.iter().filter(|control| is_faulty(control)), ToString::to_string)
    };
    let pair = |(a, b, share): (&Control, &Control, f64)| format!("{a} and {b}: {:.0}%", 100.0 * share);
    let kinds = [
        ("overlap", "Overlapping by more than 40%", tally(overlaps(&controls), pair)),
        ("small", "Under 24 px", those(&|it| it.area.width().min(it.area.height()) < LEAST_SIDE - ROUNDING)),
        ("offScreen", "Off-screen", those(&|it| is_off_screen(it, viewport))),
        ("unlabelled", "Unlabelled", those(&|it| it.name.trim().is_empty())),
    ];
    let total: usize = kinds.iter().map(|(_, _, (count, _))| count).sum();
    let mut text = format!("Controls: {}. Findings: {total}.", controls.len());
    let mut counts = Object::new();
    for (key, title, (count, lines)) in kinds {
        counts.insert(key.to_owned(), count.into());
        if count > 0 {
            let _ = write!(text, "\n{title}: {count}\n- {}", lines.join("\n- "));
        }
        if count > lines.len() {
            let _ = write!(text, "\n- and {} more", count - lines.len());
        }
    }
    Output::text(text).with("findings", counts)
}

/// How many there are, and the first few in words.
fn tally<T>(mut found: impl Iterator<Item = T>, word: impl Fn(T) -> String) -> (usize, Vec<String>) {
    let lines: Vec<_> = found.by_ref().take(LISTED_PER_KIND).map(word).collect();
    (lines.len() + found.count(), lines)
}

/// `controls` are sorted by their top.
fn overlaps(controls: &[Control]) -> impl Iterator<Item = (&Control, &Control, f64)> {
    let pairs = controls.iter().enumerate().flat_map(move |(place, a)| {
        let level = controls[place + 1..].iter().take_while(move |b| b.area.top < a.area.bottom);
        level.map(move |b| (a, b, a.area.shared(b.area) / a.area.size().min(b.area.size())))
    });
    pairs.filter(|(_, _, share)| *share > MOST_OVERLAP)
}

/// It sticks out of the page's top or sides. Scrolling down to something is no fault.
fn is_off_screen(control: &Control, viewport: Viewport) -> bool {
    let area = control.area;
    area.top + viewport.y < -1.0 || area.left + viewport.x < -1.0 || area.right + viewport.x > viewport.width + 1.0
}
