//! The mouse pointer, and a drawn one for screenshots and for whoever watches.

use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::Result;
use superagent_core::gate::Patience;

use super::payload::at_most_one;
use super::run::lines;
use super::world;
use crate::Tab;
use crate::page::{self, Target};

const SMOOTH_STEPS: u8 = 12;

/// Applies a change to the cursor, draws it, and returns it. The dot takes no clicks and is in no snapshot.
const CURSOR: &str = r#"(change) => {
  globalThis.drawn ??= { cursor: { x: 0, y: 0, visible: false }, dot: document.createElement('div') };
  const { cursor, dot } = globalThis.drawn;
  if (!change) return cursor;
  Object.assign(cursor, change);
  dot.ariaHidden = 'true';
  dot.style.cssText = `all: initial; position: fixed; left: ${cursor.x - 8}px; top: ${cursor.y - 8}px; width: 12px;
    height: 12px; border: 2px solid white; border-radius: 50%; background: red; z-index: 2147483647; pointer-events: none`;
  if (cursor.visible) document.documentElement.append(dot); else dot.remove();
  return cursor;
}"#;

#[derive(Deserialize)]
struct Cursor {
    x: f64,
    y: f64,
    visible: bool,
}

impl std::fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { x, y, visible } = self;
        write!(formatter, "The cursor is at {x:.0},{y:.0} and {}.", if *visible { "shown" } else { "hidden" })
    }
}

pub enum Destination {
    To(Target),
    By(f64, f64),
}

impl Destination {
    pub fn of(target: Option<Target>, shift: Option<(f64, f64)>) -> Result<Option<Self>> {
        at_most_one([target.map(Self::To), shift.map(|(dx, dy)| Self::By(dx, dy))], "a place and a distance")
    }
}

pub async fn describe(tab: &Tab) -> Result<String> {
    Ok(world::call::<Cursor>(tab, CURSOR, &Value::Null).await?.to_string())
}

pub async fn show(tab: &Tab, visible: bool, at: Option<(f64, f64)>) -> Result<String> {
    let change =
        at.map_or_else(|| json!({ "visible": visible }), |(x, y)| json!({ "visible": visible, "x": x, "y": y }));
    Ok(world::call::<Cursor>(tab, CURSOR, &change).await?.to_string())
}

pub async fn move_to(tab: &Tab, to: Destination, smooth: bool, patience: &Patience) -> Result<String> {
    let from: Cursor = world::call(tab, CURSOR, &Value::Null).await?;
    let (x, y) = match to {
        Destination::To(target) => page::centre(tab, target, patience).await?,
        Destination::By(dx, dy) => (from.x + dx, from.y + dy),
    };
    let cursor: Cursor = world::call(tab, CURSOR, &json!({ "x": x, "y": y })).await?;
    for step in 1..if smooth { SMOOTH_STEPS } else { 0 } {
        let along = |from: f64, to: f64| from + (to - from) * f64::from(step) / f64::from(SMOOTH_STEPS);
        let event = json!({ "type": "mouseMoved", "x": along(from.x, x), "y": along(from.y, y) });
        tab.send("Input.dispatchMouseEvent", event).await?;
    }
    let hovered = page::hover(tab, Target::Point(x, y), patience).await?;
    Ok(lines([&*cursor.to_string(), &hovered]))
}

pub async fn drag(tab: &Tab, source: Target, to: Destination, patience: &Patience) -> Result<String> {
    match to {
        Destination::To(target) => page::drag(tab, source, target, patience).await,
        Destination::By(dx, dy) => {
            let (x, y) = page::centre(tab, source, patience).await?;
            page::drag(tab, Target::Point(x, y), Target::Point(x + dx, y + dy), patience).await
        }
    }
}
