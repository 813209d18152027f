//! What a tab shows: its viewport, its pixels and its controls. Lengths are CSS pixels from the viewport's corner.

use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use image::imageops::FilterType;
use image::{ImageFormat, RgbImage};
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Code, Image, Result, ToolError, text};

use super::area::Area;
use super::aside;
use crate::page;
use crate::tab::Tab;

/// Clients shrink a larger picture, and its numbers with it.
const LONGEST_SIDE: f64 = 1568.0;
const LONGEST_NAME: usize = 80;
const MEASURE: &str = "(v => ({ x: v.pageLeft, y: v.pageTop, width: v.width, height: v.height, zoom: v.scale, \
                       density: devicePixelRatio }))(visualViewport)";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Viewport {
    /// How far the page is scrolled.
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
    /// Below 1 where a phone shrinks a wide page to fit.
    pub zoom: f64,
    density: f64,
    #[serde(skip)]
    pub document: u64,
}

impl Viewport {
    /// Measured in a world of its own, because pages do assign to `devicePixelRatio`.
    pub async fn of(tab: &Tab) -> Result<Self> {
        let document = tab.document();
        let world = json!({ "frameId": tab.id(), "worldName": "superagent-vision" });
        let world = tab.send("Page.createIsolatedWorld", world).await?;
        let measure = json!({ "expression": MEASURE, "contextId": world["executionContextId"], "returnByValue": true });
        let measured = tab.send("Runtime.evaluate", measure).await?;
        let viewport = Self::deserialize(&measured["result"]["value"]).ok();
        let viewport = viewport.filter(|it| it.width > 0.0 && it.height > 0.0 && it.zoom * it.density > 0.0);
        viewport.map(|it| Self { document, ..it }).ok_or_else(|| {
            Code::CommandFailed.because("The tab shows nothing yet. Wait for the page to load, then try again.")
        })
    }

    pub fn area(self) -> Area {
        Area::new(0.0, 0.0, self.width, self.height)
    }
}

#[derive(Clone)]
pub struct Shot {
    pub picture: Arc<RgbImage>,
    /// The picture's pixels to a CSS pixel.
    pub scale: f64,
    pub viewport: Viewport,
}

impl Shot {
    pub async fn of(tab: &Tab) -> Result<Self> {
        let viewport = Viewport::of(tab).await?;
        let taken = tab.capture(json!({ "format": "png", "optimizeForSpeed": true })).await?;
        // The page may have gone elsewhere since the call was let in.
        tab.check_url().await?;
        aside(move || {
            let encoded = taken["data"].as_str().unwrap_or_default();
            let png = data_encoding::BASE64.decode(encoded.as_bytes()).map_err(ToolError::internal)?;
            let whole = image::load_from_memory_with_format(&png, ImageFormat::Png).map_err(|error| {
                Code::TooLarge.because(format!("The screenshot could not be read ({error}). Use a smaller viewport."))
            })?;
            let (width, height) = (f64::from(whole.width()), f64::from(whole.height()));
            let shrink = viewport.density.recip().min(LONGEST_SIDE / width.max(height)).min(1.0);
            let side = |length: f64| (length * shrink).round().max(1.0) as u32;
            let fitted =
                if shrink < 1.0 { whole.resize_exact(side(width), side(height), FilterType::Triangle) } else { whole };
            let scale = viewport.density * viewport.zoom * shrink;
            Ok(Self { picture: Arc::new(fitted.into_rgb8()), scale, viewport })
        })
        .await
    }
}

pub fn encode(picture: &RgbImage) -> Result<Image> {
    let mut png = Cursor::new(Vec::new());
    picture.write_to(&mut png, ImageFormat::Png).map_err(ToolError::internal)?;
    Ok(Image { media_type: "image/png", bytes: png.into_inner() })
}

/// An interactive element that takes up room.
#[derive(Clone, Debug, PartialEq)]
pub struct Control {
    pub index: u32,
    pub role: String,
    pub name: String,
    pub area: Area,
}

impl Control {
    pub async fn all(tab: &Tab) -> Result<Vec<Self>> {
        Self::those(tab, |_| true).await
    }

    pub async fn those(tab: &Tab, wanted: impl Fn(&page::Element) -> bool) -> Result<Vec<Self>> {
        let mut elements = page::elements(tab).await?;
        elements.retain(wanted);
        let indexes: Vec<_> = elements.iter().map(|element| element.index).collect();
        let boxes = page::boxes(tab, &indexes).await?;
        let placed = elements.into_iter().zip(boxes).filter_map(|(element, rect)| {
            let area = Some(Area::from(rect?)).filter(|area| area.size() > 0.0)?;
            Some(Self { index: element.index, role: element.role, name: element.name, area })
        });
        Ok(placed.collect())
    }

    pub fn short_name(&self) -> String {
        text::abridge(&self.name, LONGEST_NAME)
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {} {} {}", self.index, self.role, json!(self.short_name()), self.area)
    }
}
