//! Rectangles.

use std::fmt;

use crate::page::Rect;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Area {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Area {
    pub fn new(x: f64, y: f64, width: f64, height: f64) -> Self {
        Self { left: x, top: y, right: x + width, bottom: y + height }
    }

    pub fn width(self) -> f64 {
        self.right - self.left
    }

    pub fn height(self) -> f64 {
        self.bottom - self.top
    }

    pub fn size(self) -> f64 {
        self.width() * self.height()
    }

    pub fn centre(self) -> (f64, f64) {
        (self.left.midpoint(self.right), self.top.midpoint(self.bottom))
    }

    pub fn scaled(self, by: f64) -> Self {
        Self { left: self.left * by, top: self.top * by, right: self.right * by, bottom: self.bottom * by }
    }

    pub fn within(self, other: Self) -> Option<Self> {
        let (left, top) = (self.left.max(other.left), self.top.max(other.top));
        let (right, bottom) = (self.right.min(other.right), self.bottom.min(other.bottom));
        (left < right && top < bottom).then_some(Self { left, top, right, bottom })
    }

    /// The size of what both cover.
    pub fn shared(self, other: Self) -> f64 {
        self.within(other).map_or(0.0, Self::size)
    }

    /// Its pixels in a picture of this size.
    pub fn pixels(self, (width, height): (u32, u32)) -> impl Iterator<Item = (u32, u32)> {
        let span = |from: f64, to: f64, end: u32| from.round() as u32..(to.round() as u32).min(end);
        span(self.top, self.bottom, height).flat_map(move |y| span(self.left, self.right, width).map(move |x| (x, y)))
    }

    /// x, y, width and height.
    pub fn rounded(self) -> [i64; 4] {
        [self.left, self.top, self.width(), self.height()].map(|value| value.round() as i64)
    }
}

impl From<Rect> for Area {
    fn from(rect: Rect) -> Self {
        Self::new(rect.x, rect.y, rect.width, rect.height)
    }
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, width, height] = self.rounded();
        write!(f, "at {x},{y} {width}x{height}")
    }
}
