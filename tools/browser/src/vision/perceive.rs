//! `perceive_page`.

use std::fmt::Write;

use superagent_core::gate::Patience;
use superagent_core::{Code, Output, Result};
use superagent_onnx::Detection;

use super::area::Area;
use super::marks::{Mark, Sighting};
use super::screen::{Control, Shot, Viewport, encode};
use super::{Eyes, aside, draw};
use crate::tab::Tab;

const MOST_CONTROLS: usize = 200;
const MOST_DETECTED: usize = 100;
/// Enough for a smooth scroll to end.
const ATTEMPTS: usize = 5;
/// What a detector finds inside a control no taller than this is its text or icon.
const PLAIN_CONTROL_HEIGHT: f64 = 64.0;

pub async fn perceive(eyes: &Eyes, tab: &Tab, patience: &Patience) -> Result<Output> {
    let (shot, mut controls) = at_rest(tab).await?;
    let (viewport, total) = (shot.viewport, controls.len());
    controls.retain(|control| control.area.within(viewport.area()).is_some());
    let mut notes = Vec::new();
    if total > controls.len() {
        notes.push(format!("Out of view: {}. Scroll to see more.", total - controls.len()));
    }
    let detections = eyes.detect(shot.picture.clone(), patience).await.unwrap_or_else(|problem| {
        notes.push(format!("The detector's boxes are missing. {problem}"));
        Vec::new()
    });
    let detected = not_yet_known(&detections, &shot, &controls);
    if controls.len() > MOST_CONTROLS {
        notes.push(format!("{} more in view have no box. Use click_label for them.", controls.len() - MOST_CONTROLS));
    }
    let detected = tab.marks.lock().renew(&shot, detected);
    let marks: Vec<_> = controls.into_iter().take(MOST_CONTROLS).map(Mark::Control).chain(detected).collect();

    let Viewport { x, y, width, height, .. } = viewport;
    let mut text = format!("Viewport {width:.0}x{height:.0}, scrolled to {x:.0},{y:.0}. Boxes: {}.", marks.len());
    if (shot.scale - 1.0).abs() > 0.005 {
        let _ = write!(text, " Positions are CSS pixels; the picture is {:.2} times that size.", shot.scale);
    }
    for line in marks.iter().map(Mark::to_string).chain(notes) {
        let _ = write!(text, "\n{line}");
    }
    let records: Vec<_> = marks.iter().map(Mark::record).collect();
    let output = Output::text(text).with("marks", records).with("scale", shot.scale);
    Ok(output.with_images(vec![aside(move || encode(&draw::marked(&shot, &marks))).await?]))
}

/// Pixels and geometry are read one after the other, so they agree only if the viewport stays put meanwhile.
async fn at_rest(tab: &Tab) -> Result<(Shot, Vec<Control>)> {
    for _ in 0..ATTEMPTS {
        let shot = Shot::of(tab).await?;
        let controls = Control::all(tab).await?;
        if Viewport::of(tab).await? == shot.viewport {
            return Ok((shot, controls));
        }
    }
    Err(Code::Timeout.because("The page keeps scrolling or loading. Try again once it is at rest."))
}

/// `detections` come best first, so of two for one thing the better stays.
fn not_yet_known(detections: &[Detection], shot: &Shot, controls: &[Control]) -> Vec<Sighting> {
    let mut found: Vec<Sighting> = Vec::new();
    for &Detection { corners, class, score } in detections {
        let [left, top, right, bottom] = corners.map(f64::from);
        let area = Area { left, top, right, bottom }.scaled(shot.scale.recip());
        let Some(area) = area.within(shot.viewport.area()).filter(|area| area.width().min(area.height()) >= 2.0) else {
            continue;
        };
        let is_twin = |other: Area| 2.0 * area.shared(other) > area.size() + other.size() - area.shared(other);
        let is_part = |other: Area| other.height() <= PLAIN_CONTROL_HEIGHT && area.shared(other) > 0.8 * area.size();
        let is_known = controls.iter().any(|control| is_twin(control.area) || is_part(control.area))
            || found.iter().any(|other| is_twin(other.area));
        if !is_known && found.len() < MOST_DETECTED {
            found.push(Sighting { area, class, score });
        }
    }
    found
}
