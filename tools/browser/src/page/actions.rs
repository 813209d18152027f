//! Actions with the pointer, and the report that every action ends with.

use serde_json::json;
use superagent_core::Result;
use superagent_core::gate::Patience;

use super::Target;
use super::aim::{self, Ready};
use super::frames::Frames;
use super::geometry::Rect;
use super::pointer;
use crate::tab::Tab;

/// Past the distance at which Chrome and most libraries start a drag.
const DRAG_START: f64 = 12.0;

/// Sends `input`, which gives the report's first line, and adds what the page did about it.
///
/// A dialog that the input opens makes the rest of it fail. `interrupted` is the first line then.
pub(super) async fn perform(
    tab: &Tab,
    interrupted: &str,
    input: impl Future<Output = Result<String>>,
    patience: &Patience,
) -> Result<String> {
    if let Some(last) = &mut tab.page.lock().last {
        last.expire();
    }
    let watch = tab.watch();
    let done = match input.await {
        Err(_) if tab.dialog().is_some() => interrupted.to_owned(),
        done => done?,
    };
    Ok(format!("{done}\n{}", watch.settle(patience).await).trim_end().to_owned())
}

/// As [`perform`], for input whose first line is known beforehand.
pub(super) async fn report(
    tab: &Tab,
    done: String,
    input: impl Future<Output = Result<()>>,
    patience: &Patience,
) -> Result<String> {
    perform(tab, &done, async { input.await.map(|()| done.clone()) }, patience).await
}

/// Scrolls the target into view, and gives a point at which it isn't covered.
pub async fn centre(tab: &Tab, target: Target, patience: &Patience) -> Result<(f64, f64)> {
    Ok(aim::at(tab, &target, Ready::Reachable, patience).await?.point)
}

pub async fn click(tab: &Tab, target: Target, patience: &Patience) -> Result<String> {
    let aimed = aim::at(tab, &target, Ready::Enabled, patience).await?;
    report(tab, format!("Clicked {}.", aimed.label), pointer::click(tab, aimed.point), patience).await
}

pub async fn hover(tab: &Tab, target: Target, patience: &Patience) -> Result<String> {
    let aimed = aim::at(tab, &target, Ready::Reachable, patience).await?;
    let input = async { aim::at(tab, &target, Ready::Hovered, patience).await.map(drop) };
    report(tab, format!("The pointer is over {}.", aimed.label), input, patience).await
}

pub async fn drag(tab: &Tab, source: Target, destination: Target, patience: &Patience) -> Result<String> {
    let label = aim::at(tab, &destination, Ready::Present, patience).await?.label;
    let from = aim::at(tab, &source, Ready::Hovered, patience).await?;
    let input = async {
        pointer::press(tab, from.point).await?;
        let carry = async {
            // The drag has to begin before the destination is scrolled into view.
            let begun = (from.point.0 + DRAG_START, from.point.1);
            pointer::pull(tab, from.point, begun).await?;
            let to = aim::at(tab, &destination, Ready::Reachable, patience).await?.point;
            pointer::pull(tab, begun, to).await?;
            // A page accepts a drop only in answer to a move that is already over the destination.
            pointer::pull(tab, to, to).await.map(|()| to)
        };
        let carried = carry.await;
        pointer::release(tab, *carried.as_ref().unwrap_or(&from.point)).await?;
        carried.map(drop)
    };
    report(tab, format!("Dragged {} to {label}.", from.label), input, patience).await
}

/// Without a distance, it only brings the target into view.
pub async fn scroll(tab: &Tab, target: Option<Target>, dx: f64, dy: f64, patience: &Patience) -> Result<String> {
    let top = Frames::of(tab).await?.top;
    let moves = dx != 0.0 || dy != 0.0;
    let aimed = match &target {
        Some(target) => {
            Some(aim::at(tab, target, if moves { Ready::Hovered } else { Ready::Reachable }, patience).await?)
        }
        None => None,
    };
    let input = async {
        let wheel_at = match &aimed {
            Some(aimed) => Some(aimed.point),
            None if !moves || top.call("scrollPage", &[dx.into(), dy.into()]).await? => None,
            // An app often scrolls a panel and not its document.
            None => top.call("viewport", &[]).await.map(|view: Rect| Some((view.width / 2.0, view.height / 2.0)))?,
        };
        if let Some(point) = wheel_at.filter(|_| moves) {
            pointer::wheel(tab, point, dx, dy).await?;
        }
        let (x, y, end): (f64, f64, f64) = match aimed.as_ref().and_then(|aimed| aimed.node.as_ref()) {
            Some(node) => node.call("restingPlace", &[]).await?,
            None => top.call("restingPlaceAt", &[json!(wheel_at)]).await?,
        };
        Ok(format!("Scrolled to x {x}, y {y} of {end}."))
    };
    perform(tab, "Scrolled.", input, patience).await
}
