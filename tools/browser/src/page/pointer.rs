//! Mouse events, which Chrome routes to whichever frame is under them.

use serde_json::json;
use superagent_core::Result;

use crate::tab::Tab;

/// CSS pixels in the top viewport.
pub type Point = (f64, f64);

/// Pages tell a drag from a click by the moves on the way.
const DRAG_STEPS: u8 = 4;

pub async fn move_to(tab: &Tab, point: Point) -> Result<()> {
    send(tab, "mouseMoved", point, "none", 0).await
}

pub async fn press(tab: &Tab, point: Point) -> Result<()> {
    send(tab, "mousePressed", point, "left", 1).await
}

pub async fn release(tab: &Tab, point: Point) -> Result<()> {
    send(tab, "mouseReleased", point, "left", 0).await
}

pub async fn click(tab: &Tab, point: Point) -> Result<()> {
    press(tab, point).await?;
    release(tab, point).await
}

/// Moves with the button held.
pub async fn pull(tab: &Tab, from: Point, to: Point) -> Result<()> {
    for step in 1..=DRAG_STEPS {
        let part = f64::from(step) / f64::from(DRAG_STEPS);
        send(tab, "mouseMoved", (from.0 + (to.0 - from.0) * part, from.1 + (to.1 - from.1) * part), "left", 1).await?;
    }
    Ok(())
}

pub async fn wheel(tab: &Tab, (x, y): Point, dx: f64, dy: f64) -> Result<()> {
    let event = json!({ "type": "mouseWheel", "x": x, "y": y, "deltaX": dx, "deltaY": dy });
    tab.send("Input.dispatchMouseEvent", event).await.map(drop)
}

async fn send(tab: &Tab, kind: &str, (x, y): Point, button: &str, buttons: u8) -> Result<()> {
    let clicks = u8::from(kind != "mouseMoved");
    let event = json!({ "type": kind, "x": x, "y": y, "button": button, "buttons": buttons, "clickCount": clicks });
    tab.send("Input.dispatchMouseEvent", event).await.map(drop)
}
