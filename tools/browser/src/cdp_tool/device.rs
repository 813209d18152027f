//! Making a tab look like another screen.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Code, Result};

use super::payload::Payload;
use crate::Tab;

const MAX_SIDE: u32 = 4096;
const MAX_SCALE: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Preset {
    Mobile,
    Tablet,
    Desktop,
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Orientation {
    Portrait,
    Landscape,
}

pub struct Device {
    width: u32,
    height: u32,
    scale: f64,
    touch: bool,
    mobile: bool,
}

impl Device {
    /// `None` is the browser's own screen.
    pub fn of(given: &Payload) -> Result<Option<Self>> {
        let (width, height, scale, mobile) = match given.preset {
            Some(Preset::Reset) => return Ok(None),
            Some(Preset::Mobile) => (390, 844, 3.0, true),
            Some(Preset::Tablet) => (820, 1180, 2.0, true),
            None if given.width.is_none() || given.height.is_none() => {
                return Err(
                    Code::InvalidArguments.because("No device is named. Pass `preset`, or `width` and `height`.")
                );
            }
            Some(Preset::Desktop) | None => (1440, 900, 1.0, false),
        };
        let (width, height) = (given.width.unwrap_or(width), given.height.unwrap_or(height));
        let scale = given.scale.unwrap_or(scale);
        if ![width, height].iter().all(|side| (1..=MAX_SIDE).contains(side)) || !(0.25..=MAX_SCALE).contains(&scale) {
            return Err(Code::InvalidArguments.because(format!(
                "That screen is out of range. Pass sides of 1 to {MAX_SIDE} and a `scale` of 0.25 to {MAX_SCALE}."
            )));
        }
        let (width, height) = match given.orientation {
            Some(Orientation::Portrait) => (width.min(height), width.max(height)),
            Some(Orientation::Landscape) => (width.max(height), width.min(height)),
            None => (width, height),
        };
        Ok(Some(Self { width, height, scale, touch: given.touch.unwrap_or(mobile), mobile }))
    }
}

pub async fn emulate(tab: &Tab, device: Option<Device>) -> Result<String> {
    let touch = device.as_ref().is_some_and(|device| device.touch);
    tab.send("Emulation.setTouchEmulationEnabled", json!({ "enabled": touch, "maxTouchPoints": 5 })).await?;
    let Some(Device { width, height, scale, mobile, .. }) = device else {
        tab.send("Emulation.clearDeviceMetricsOverride", json!({})).await?;
        return Ok("The tab has the browser's own screen again.".to_owned());
    };
    let (kind, angle) = if width > height { ("landscapePrimary", 90) } else { ("portraitPrimary", 0) };
    let metrics = json!({
        "width": width,
        "height": height,
        "deviceScaleFactor": scale,
        "mobile": mobile,
        "screenOrientation": { "type": kind, "angle": if mobile { angle } else { 0 } },
    });
    tab.send("Emulation.setDeviceMetricsOverride", metrics).await?;
    Ok(format!("The screen is {width}×{height} at scale {scale}, {} touch.", if touch { "with" } else { "without" }))
}
