//! Reading a page and acting on its elements.

mod actions;
mod aim;
mod forms;
mod frames;
mod geometry;
mod indexes;
mod keys;
mod outline;
mod pointer;
mod reading;
mod snapshot;
mod tree;
mod waiting;

pub use actions::{centre, click, drag, hover, scroll};
pub use forms::{press, select, type_text, upload};
pub use geometry::{Rect, boxes};
pub use snapshot::{SnapshotOptions, elements, snapshot};
pub use waiting::{Wanted, wait_for};

/// What an action is aimed at.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Index(u32),
    /// CSS, tried in every frame and open shadow root. The first visible match wins.
    Selector(String),
    /// CSS pixels in the top viewport.
    Point(f64, f64),
}

/// An interactive element, numbered as in the snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Element {
    pub index: u32,
    pub role: String,
    pub name: String,
}

/// What a tab remembers between calls.
#[derive(Default)]
pub struct State {
    indexes: indexes::Indexes,
    last: Option<snapshot::Last>,
}

/// A page's text in quotes and on one line, so that it can't pose as a row or a state.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// `text` with each run of spaces, line breaks and control characters as one space.
fn tidy(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
