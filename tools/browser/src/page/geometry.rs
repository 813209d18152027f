//! Where elements are in the top viewport.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use superagent_core::Result;

use super::frames::{Frame, Frames, NodeId};
use crate::tab::Tab;

/// In CSS pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// Where a frame's content lies in the frame around it.
#[derive(Deserialize)]
struct Inset {
    area: Rect,
    scale: (f64, f64),
}

impl Inset {
    /// Nothing, if the rectangle is scrolled out of the frame.
    fn place(&self, inner: Rect) -> Option<Rect> {
        let Self { area, scale: (across, down) } = self;
        let (x, y, width, height) = (inner.x * across, inner.y * down, inner.width * across, inner.height * down);
        let shows = x < area.width && y < area.height && x + width > 0.0 && y + height > 0.0;
        shows.then_some(Rect { x: area.x + x, y: area.y + y, width, height })
    }
}

/// Nothing for an element that is gone, hidden, or scrolled out of its frame or box.
pub async fn boxes(tab: &Tab, indexes: &[u32]) -> Result<Vec<Option<Rect>>> {
    let frames = Frames::of(tab).await?;
    let view: Rect = frames.top.call("viewport", &[]).await?;
    let identities: Vec<_> = indexes.iter().map(|&index| tab.page.lock().indexes.get(index)).collect();
    let mut boxes = vec![None; indexes.len()];
    for frame in &frames.all {
        let known = identities.iter().enumerate().filter_map(|(place, identity)| Some((place, identity.as_ref()?)));
        let (places, nodes): (Vec<_>, Vec<_>) =
            known.filter(|(_, it)| it.document == frame.document).map(|(place, it)| (place, it.node)).unzip();
        if nodes.is_empty() {
            continue;
        }
        let rects = match in_frame(frame.clone(), &nodes).await {
            Err(_) if frame.parent.is_some() => continue,
            rects => rects?,
        };
        for (place, rect) in places.into_iter().zip(rects) {
            boxes[place] = rect.map(|rect| Rect { x: rect.x - view.x, y: rect.y - view.y, ..rect });
        }
    }
    Ok(boxes)
}

async fn in_frame(mut frame: Arc<Frame>, nodes: &[NodeId]) -> Result<Vec<Option<Rect>>> {
    let mut rects: Vec<Option<Rect>> = frame.call_with_nodes("boxes", nodes).await?;
    while let Some(owner) = frame.owner().await? {
        let inset: Inset = owner.call("inset", &[]).await?;
        rects.iter_mut().for_each(|rect| *rect = rect.and_then(|rect| inset.place(rect)));
        frame = owner.frame;
    }
    Ok(rects)
}
