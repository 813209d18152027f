//! A page as a picture or a PDF.

use std::path::Path;

use data_encoding::BASE64;
use serde_json::{Value, json};
use superagent_core::{Code, Image, Result, ToolError};

use super::files::MAX_FILE_BYTES;
use super::world;
use crate::Tab;

const REPLY_IMAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Reply,
    PngFile,
    JpegFile,
}

impl Purpose {
    pub fn file(path: &str) -> Self {
        let extension = Path::new(path).extension().unwrap_or_default().to_ascii_lowercase();
        if extension == "jpg" || extension == "jpeg" { Self::JpegFile } else { Self::PngFile }
    }

    /// The widest and tallest picture, in pixels. Models scale a larger one down, or refuse it.
    fn bounds(self, full_page: bool) -> (f64, f64) {
        match (self, full_page) {
            (Self::Reply, false) => (1568.0, 1568.0),
            (Self::Reply, true) => (1568.0, 7800.0),
            _ => (4096.0, 16_384.0),
        }
    }

    /// What to try in turn until the picture is small enough. A quality means JPEG.
    fn qualities(self) -> &'static [Option<u8>] {
        match self {
            Self::Reply => &[None, Some(70), Some(30), Some(5)],
            Self::PngFile => &[None],
            Self::JpegFile => &[Some(90)],
        }
    }
}

pub struct Shot {
    pub image: Image,
    pub caption: String,
}

pub async fn screenshot(tab: &Tab, full_page: bool, purpose: Purpose) -> Result<Shot> {
    let density: f64 = world::call(tab, "() => devicePixelRatio", &Value::Null).await?;
    let metrics = tab.send("Page.getLayoutMetrics", json!({})).await?;
    let (area, keys) = if full_page {
        (&metrics["cssContentSize"], ["x", "y", "width", "height"])
    } else {
        (&metrics["cssVisualViewport"], ["pageX", "pageY", "clientWidth", "clientHeight"])
    };
    let [x, y, width, whole_height] = keys.map(|key| area[key].as_f64().unwrap_or_default());
    let (max_width, max_height) = purpose.bounds(full_page);
    // A reply is in CSS pixels where it fits, so that a point in the picture can be clicked.
    let zoom = if purpose == Purpose::Reply { 1.0 } else { density }.min(max_width / width);
    // A long page is cut short: shrunk to fit, it could not be read.
    let zoom = if full_page { zoom } else { zoom.min(max_height / whole_height) };
    let height = whole_height.min(max_height / zoom);
    let clip = json!({ "x": x, "y": y, "width": width, "height": height, "scale": zoom / density });

    let mut caption = format!("A screenshot of {width:.0}×{height:.0} CSS pixels, at scale {zoom:.2}.");
    if whole_height - height >= 1.0 {
        caption += &format!(" The page is {whole_height:.0} high: scroll to see the rest.");
    }
    let limit = if purpose == Purpose::Reply { REPLY_IMAGE_BYTES } else { MAX_FILE_BYTES };
    for quality in purpose.qualities() {
        let mut params = json!({ "clip": clip, "captureBeyondViewport": full_page });
        if let Some(quality) = quality {
            (params["format"], params["quality"]) = ("jpeg".into(), (*quality).into());
        }
        let bytes = decode(&tab.capture(params).await?)?;
        if bytes.len() <= limit {
            let media_type = if quality.is_some() { "image/jpeg" } else { "image/png" };
            return Ok(Shot { image: Image { media_type, bytes }, caption });
        }
    }
    Err(Code::TooLarge.because(format!("The picture is over {} MiB. Take it without `fullPage`.", limit >> 20)))
}

pub async fn pdf(tab: &Tab, landscape: bool) -> Result<Vec<u8>> {
    let params = json!({ "landscape": landscape, "printBackground": true, "transferMode": "ReturnAsStream" });
    let printed = tab.send("Page.printToPDF", params).await?;
    let bytes = drain(tab, &printed["stream"]).await;
    let _ = tab.send("IO.close", json!({ "handle": printed["stream"] })).await;
    bytes
}

async fn drain(tab: &Tab, handle: &Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_FILE_BYTES {
        let part = tab.send("IO.read", json!({ "handle": handle, "size": 1 << 20 })).await?;
        let data = part["data"].as_str().unwrap_or_default();
        bytes.extend(if part["base64Encoded"] == true { decode(&part)? } else { data.into() });
        if part["eof"] == true || data.is_empty() {
            return Ok(bytes);
        }
    }
    Err(Code::TooLarge.because(format!("The PDF is over {} MiB. Print a shorter page.", MAX_FILE_BYTES >> 20)))
}

fn decode(reply: &Value) -> Result<Vec<u8>> {
    BASE64.decode(reply["data"].as_str().unwrap_or_default().as_bytes()).map_err(ToolError::internal)
}
