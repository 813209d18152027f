//! The numbered boxes of a picture. A number is never given to another thing, so an old one hits nothing else.

use std::fmt;

use serde_json::{Value, json};
use superagent_core::{Code, Result, ToolError};

use super::area::Area;
use super::screen::{Control, Shot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Id {
    /// A control's, the same as in a snapshot.
    Index(u32),
    /// Of what only the detector saw, written `V1`.
    Visual(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub area: Area,
    pub class: usize,
    pub score: f32,
}

#[derive(Debug)]
pub enum Mark {
    Control(Control),
    Detected(u32, Sighting),
}

#[derive(Default)]
pub struct Marks {
    detected: Vec<(u32, Sighting)>,
    perceived: Option<Shot>,
    latest: u32,
    /// What the next comparison starts from.
    pub(super) baseline: Option<Shot>,
}

impl Marks {
    pub(super) fn renew(&mut self, shot: &Shot, sightings: Vec<Sighting>) -> Vec<Mark> {
        self.detected = (self.latest + 1..).zip(sightings).collect();
        self.latest += self.detected.len() as u32;
        (self.perceived, self.baseline) = (Some(shot.clone()), Some(shot.clone()));
        self.detected.iter().map(|&(number, sighting)| Mark::Detected(number, sighting)).collect()
    }

    /// With the picture that it was seen on.
    pub(super) fn find(&self, number: u32) -> Result<(Area, Shot)> {
        let area = self.detected.iter().find(|(given, _)| *given == number).map(|(_, sighting)| sighting.area);
        area.zip(self.perceived.clone()).ok_or_else(|| stale(number, "is not on the latest picture of this tab"))
    }
}

pub fn stale(number: u32, why: &str) -> ToolError {
    let id = Id::Visual(number);
    Code::NotFound.because(format!("Box {id} {why}, so nothing was done. Call perceive_page and use its numbers."))
}

impl Id {
    /// Models also send `"3"` and `"[3]"`.
    pub fn parse(id: &Value) -> Option<Self> {
        let Some(id) = id.as_str() else { return id.as_u64()?.try_into().ok().map(Self::Index) };
        let id = id.trim_matches([' ', '#', '[', ']']);
        match id.strip_prefix(['V', 'v']) {
            Some(number) => number.parse().ok().map(Self::Visual),
            None => id.parse().ok().map(Self::Index),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => write!(f, "{index}"),
            Self::Visual(number) => write!(f, "V{number}"),
        }
    }
}

impl Mark {
    pub fn id(&self) -> Id {
        match self {
            Self::Control(control) => Id::Index(control.index),
            Self::Detected(number, _) => Id::Visual(*number),
        }
    }

    pub fn area(&self) -> Area {
        match self {
            Self::Control(Control { area, .. }) | Self::Detected(_, Sighting { area, .. }) => *area,
        }
    }

    pub fn record(&self) -> Value {
        let (id, area) = (self.id().to_string(), self.area().rounded());
        match self {
            Self::Control(it) => json!({ "id": id, "box": area, "role": it.role, "name": it.short_name() }),
            Self::Detected(_, it) => json!({ "id": id, "box": area, "class": it.class, "score": it.score }),
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Control(control) => control.fmt(f),
            Self::Detected(_, it) => write!(f, "[{}] detected ({:.2}) {}", self.id(), it.score, it.area),
        }
    }
}
