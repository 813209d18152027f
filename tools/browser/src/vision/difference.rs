//! `verify_visual_state`, and whether a part of the screen still looks as it did.

use image::{Rgb, RgbImage};
use superagent_core::{Output, Result};

use super::area::Area;
use super::screen::{Shot, encode};
use super::{aside, draw};
use crate::tab::Tab;

/// Of a colour channel. Less is antialiasing.
const NOISE: u8 = 12;
/// The share of a box that may change, as it does when a caret blinks.
const TOLERATED: f64 = 0.01;
const CHANGED: Rgb<u8> = Rgb([230, 0, 40]);
const FRAME: Rgb<u8> = Rgb([0, 80, 200]);
const FRAME_MARGIN: f64 = 4.0;

pub async fn verify(tab: &Tab) -> Result<Output> {
    let now = Shot::of(tab).await?;
    let Some(before) = tab.marks.lock().baseline.replace(now.clone()) else {
        return Ok(Output::text("There is no earlier picture of this tab. The next call compares with this one."));
    };
    aside(move || compare(&before, &now)).await
}

fn compare(before: &Shot, now: &Shot) -> Result<Output> {
    let mut picture = RgbImage::clone(&now.picture);
    let (mut count, mut bounds) = (0_u32, None::<Area>);
    for (x, y, pixel) in picture.enumerate_pixels_mut() {
        if !differs(before, now, (x, y)) {
            pixel.0 = pixel.0.map(|channel| 170 + channel / 3);
            continue;
        }
        *pixel = CHANGED;
        count += 1;
        let dot = Area::new(x.into(), y.into(), 1.0, 1.0);
        let so_far = bounds.unwrap_or(dot);
        let (left, right) = (so_far.left.min(dot.left), so_far.right.max(dot.right));
        bounds = Some(Area { left, right, top: so_far.top, bottom: dot.bottom });
    }
    let percent = 100.0 * f64::from(count) / f64::from(picture.width() * picture.height());
    let (then, viewport) = (before.viewport, now.viewport);
    let events = [
        (then.document != viewport.document, " Another document was loaded."),
        ((then.x, then.y) != (viewport.x, viewport.y), " The page scrolled."),
        (before.picture.dimensions() != picture.dimensions(), " The viewport has another size."),
    ];
    let events: String = events.into_iter().filter_map(|(happened, event)| happened.then_some(event)).collect();
    let report = |text: String| Output::text(text).with("changedPixels", count).with("changedPercent", percent);
    let Some(bounds) = bounds else { return Ok(report(format!("No pixel changed.{events}"))) };

    let (x, y, margins) = (bounds.left - FRAME_MARGIN, bounds.top - FRAME_MARGIN, 2.0 * FRAME_MARGIN);
    draw::outline(&mut picture, Area::new(x, y, bounds.width() + margins, bounds.height() + margins), FRAME);
    let region = bounds.scaled(now.scale.recip());
    let text = format!("{count} pixels changed ({percent:.2}%), {region}. They are red in the picture.{events}");
    Ok(report(text).with("region", region.rounded().to_vec()).with_images(vec![encode(&picture)?]))
}

pub fn looks_the_same(before: &Shot, now: &Shot, area: Area) -> bool {
    let area = area.scaled(now.scale);
    let changed = area.pixels(now.picture.dimensions()).filter(|&place| differs(before, now, place)).count();
    changed as f64 <= TOLERATED * area.size()
}

fn differs(before: &Shot, now: &Shot, (x, y): (u32, u32)) -> bool {
    match (before.picture.get_pixel_checked(x, y), now.picture.get_pixel_checked(x, y)) {
        (Some(Rgb(a)), Some(Rgb(b))) => a != b && a.iter().zip(b).any(|(a, b)| a.abs_diff(*b) > NOISE),
        _ => true,
    }
}
