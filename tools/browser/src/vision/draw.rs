//! Boxes and their numbers, drawn on a copy of the screenshot so that the page is not touched.

use image::{Rgb, RgbImage};

use super::area::Area;
use super::marks::{Id, Mark};
use super::screen::Shot;

/// All dark enough for white digits.
const COLOURS: [[u8; 3]; 6] = [[200, 0, 40], [0, 80, 200], [0, 115, 50], [135, 30, 180], [170, 75, 0], [0, 105, 120]];
const WHITE: Rgb<u8> = Rgb([255; 3]);
/// Seven rows of five dots.
const DIGITS: [[u8; 7]; 10] = [
    [0x0e, 0x11, 0x11, 0x11, 0x11, 0x11, 0x0e],
    [0x04, 0x0c, 0x04, 0x04, 0x04, 0x04, 0x0e],
    [0x0e, 0x11, 0x01, 0x02, 0x04, 0x08, 0x1f],
    [0x1e, 0x01, 0x01, 0x0e, 0x01, 0x01, 0x1e],
    [0x02, 0x06, 0x0a, 0x12, 0x1f, 0x02, 0x02],
    [0x1f, 0x10, 0x1e, 0x01, 0x01, 0x11, 0x0e],
    [0x06, 0x08, 0x10, 0x1e, 0x11, 0x11, 0x0e],
    [0x1f, 0x01, 0x02, 0x04, 0x08, 0x08, 0x08],
    [0x0e, 0x11, 0x11, 0x0e, 0x11, 0x11, 0x0e],
    [0x0e, 0x11, 0x11, 0x0f, 0x01, 0x02, 0x0c],
];
const LETTER_V: [u8; 7] = [0x11, 0x11, 0x11, 0x11, 0x0a, 0x0a, 0x04];
const DOT: f64 = 2.0;
const LINE: f64 = 2.0;
const TAG_HEIGHT: f64 = 9.0 * DOT;
const DIGIT_WIDTH: f64 = 6.0 * DOT;

pub fn marked(shot: &Shot, marks: &[Mark]) -> RgbImage {
    let mut picture = RgbImage::clone(&shot.picture);
    let whole = Area::new(0.0, 0.0, picture.width().into(), picture.height().into());
    let placed = |mark: &Mark| Some((mark.id(), mark.area().scaled(shot.scale).within(whole)?));
    let boxes: Vec<_> = marks.iter().filter_map(placed).collect();
    let colour = |(Id::Index(number) | Id::Visual(number))| Rgb(COLOURS[number as usize % COLOURS.len()]);
    for &(id, area) in &boxes {
        outline(&mut picture, area, colour(id));
    }
    let mut tags = Vec::new();
    for &(id, area) in &boxes {
        let number = id.to_string();
        let width = number.len() as f64 * DIGIT_WIDTH + DOT;
        let hidden = |tag: &Area| {
            let of_tags: f64 = tags.iter().map(|other| tag.shared(*other)).sum();
            let of_boxes: f64 = boxes.iter().map(|(_, other)| tag.shared(*other) / other.size()).sum();
            of_tags + of_boxes
        };
        let Some(tag) = places(area, width, whole).min_by(|a, b| hidden(a).total_cmp(&hidden(b))) else { continue };
        fill(&mut picture, tag, colour(id));
        write(&mut picture, &number, tag);
        tags.push(tag);
    }
    picture
}

/// Where a tag touches its box and is whole, the best first.
fn places(area: Area, width: f64, whole: Area) -> impl Iterator<Item = Area> {
    let Area { left, top, right, bottom } = area;
    let above = top - TAG_HEIGHT;
    let corners = [(left, above), (right, top), (left - width, top), (right - width, above), (left, bottom)];
    corners.into_iter().chain([(right - width, top), (left, top)]).map(move |(x, y)| {
        let (x, y) = (x.min(whole.right - width).max(0.0), y.min(whole.bottom - TAG_HEIGHT).max(0.0));
        Area::new(x.round(), y.round(), width, TAG_HEIGHT)
    })
}

fn write(picture: &mut RgbImage, number: &str, tag: Area) {
    for (place, digit) in number.chars().enumerate() {
        let left = tag.left + DOT + place as f64 * DIGIT_WIDTH;
        let rows = digit.to_digit(10).map_or(LETTER_V, |digit| DIGITS[digit as usize]);
        for (row, dots) in (1..).zip(rows) {
            for column in (0..5).filter(|column| dots & (0x10 >> column) != 0) {
                let dot = Area::new(left + f64::from(column) * DOT, tag.top + f64::from(row) * DOT, DOT, DOT);
                fill(picture, dot, WHITE);
            }
        }
    }
}

pub fn outline(picture: &mut RgbImage, area: Area, colour: Rgb<u8>) {
    fill(picture, Area { bottom: area.top + LINE, ..area }, colour);
    fill(picture, Area { top: area.bottom - LINE, ..area }, colour);
    fill(picture, Area { right: area.left + LINE, ..area }, colour);
    fill(picture, Area { left: area.right - LINE, ..area }, colour);
}

fn fill(picture: &mut RgbImage, area: Area, colour: Rgb<u8>) {
    for (x, y) in area.pixels(picture.dimensions()) {
        picture.put_pixel(x, y, colour);
    }
}
