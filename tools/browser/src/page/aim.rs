//! From a target to an element that is ready, and a point at which input reaches it.

use std::time::Duration;

use serde::Deserialize;
use superagent_core::gate::Patience;
use superagent_core::text::quote;
use superagent_core::{Code, Result, ToolError};

use super::frames::{Frames, Node, NodeId};
use super::geometry::Rect;
use super::pointer::{self, Point};
use super::tree::CLICKABLE;
use super::waiting::Attempts;
use super::{Target, quoted, reading, tidy};
use crate::tab::Tab;

const READY_TIME: Duration = Duration::from_secs(5);
/// Where to scroll an element on successive attempts. One of them clears a sticky header or footer.
const ALIGNMENTS: [&str; 6] = ["center", "center", "center", "center", "end", "start"];

/// How ready an element must be. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Ready {
    Present,
    /// In view and not covered.
    Reachable,
    /// The pointer is moved there, and the element itself confirms it.
    Hovered,
    Enabled,
}

pub struct Aimed {
    /// None for a bare point.
    pub node: Option<Node>,
    /// Meaningless for [`Ready::Present`].
    pub point: Point,
    /// How a reply names it.
    pub label: String,
}

impl Aimed {
    pub fn element(&self) -> Result<&Node> {
        let message = "This command needs an element, not a point. Give an index or a selector.";
        self.node.as_ref().ok_or_else(|| Code::InvalidArguments.because(message))
    }
}

#[derive(Deserialize)]
struct Description {
    tag: String,
    text: String,
}

impl std::fmt::Display for Description {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", quote(&self.tag))?;
        if self.text.is_empty() { Ok(()) } else { write!(f, " {}", quoted(&tidy(&self.text))) }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Reach {
    At(Point),
    Covered(Description),
    Hidden,
    Disabled,
    Outside,
    Moving,
}

pub async fn at(tab: &Tab, target: &Target, ready: Ready, patience: &Patience) -> Result<Aimed> {
    let mut attempts = Attempts::within(READY_TIME, patience);
    let mut alignments = std::iter::once(None).chain(ALIGNMENTS.into_iter().map(Some).cycle());
    loop {
        let frames = attempts.frames(tab).await?;
        let found = match target {
            Target::Point(x, y) => return at_point(tab, &frames, (*x, *y), ready).await,
            Target::Index(index) => Some(recall(tab, &frames, *index).await?),
            Target::Selector(selector) => find(&frames, selector).await?.map(|(node, _)| (node, quote(selector), true)),
        };
        let obstacle = match found {
            Some((node, label, _)) if ready == Ready::Present => {
                return Ok(Aimed { node: Some(node), point: (0.0, 0.0), label });
            }
            Some((node, label, is_verified)) => {
                let state = match reach(tab, &frames, &node, ready, alignments.next().flatten()).await {
                    Ok(Reach::At(point)) if is_verified => return Ok(Aimed { node: Some(node), point, label }),
                    Ok(Reach::At(_) | Reach::Hidden) => "hidden".to_owned(),
                    Ok(Reach::Covered(cover)) => format!("covered by {cover}"),
                    Ok(Reach::Disabled) => "disabled".to_owned(),
                    Ok(Reach::Outside) => "out of view".to_owned(),
                    Ok(Reach::Moving) => "moving".to_owned(),
                    Err(error) => format!("being replaced ({})", error.message),
                };
                Code::Timeout.because(format!("{label} is still {state}. Take a snapshot to see what the page needs."))
            }
            None => Code::NoMatch.because("Nothing matches the selector. Take a snapshot and use an index."),
        };
        if !attempts.again().await? {
            return Err(obstacle);
        }
    }
}

async fn at_point(tab: &Tab, frames: &Frames, (x, y): Point, ready: Ready) -> Result<Aimed> {
    let Rect { width, height, .. } = frames.top.call("viewport", &[]).await?;
    // The viewport's size leaves out its scrollbars.
    const SCROLLBAR: f64 = 20.0;
    if !(0.0..width + SCROLLBAR).contains(&x) || !(0.0..height + SCROLLBAR).contains(&y) {
        let message = format!("({x:.0}, {y:.0}) is outside the {width:.0}×{height:.0} viewport. Scroll it into view.");
        return Err(Code::InvalidArguments.because(message));
    }
    if ready >= Ready::Hovered {
        pointer::move_to(tab, (x, y)).await?;
    }
    Ok(Aimed { node: None, point: (x, y), label: format!("({x:.0}, {y:.0})") })
}

/// The first visible match in any frame, or else the first match, and which of the two it is.
pub async fn find(frames: &Frames, selector: &str) -> Result<Option<(Node, bool)>> {
    let mut hidden = None;
    for frame in &frames.all {
        let Ok(found) = frame.call_for_nodes::<serde_json::Value>("find", &[selector.into()]).await else { continue };
        if found.is_null() {
            let message = format!("{} is not a CSS selector. Correct it, or use an index.", quote(selector));
            return Err(Code::InvalidArguments.because(message));
        }
        match serde_json::from_value::<(NodeId, bool)>(found) {
            Ok((id, true)) => return Ok(Some((Node { frame: frame.clone(), id }, true))),
            Ok((id, false)) => hidden = hidden.or(Some((Node { frame: frame.clone(), id }, false))),
            Err(_) => {}
        }
    }
    Ok(hidden)
}

/// The element of an index, its label, and whether its role and name could be checked: a hidden one has neither.
async fn recall(tab: &Tab, frames: &Frames, index: u32) -> Result<(Node, String, bool)> {
    let stale = |why: &str| -> ToolError {
        Code::NotFound.because(format!("Index {index} is stale: {why}. Take a new snapshot."))
    };
    let identity = {
        let indexes = &tab.page.lock().indexes;
        if !indexes.was_given(index) {
            return Err(Code::NotFound.because(format!("No snapshot of this tab has index {index}. Take a snapshot.")));
        }
        indexes.get(index).ok_or_else(|| stale("its element has gone"))?
    };
    let frame = frames.showing(&identity.document).ok_or_else(|| stale("another page has loaded"))?;
    let node = Node { frame: frame.clone(), id: identity.node };
    let (description, now) =
        tokio::join!(node.call::<Option<Description>>("identify", &[]), reading::node(frame, node.id));
    let (Ok(Some(description)), Ok(now)) = (description, now) else {
        // A crash or a dialog is the better explanation, if there is one.
        Frames::of(tab).await?;
        return Err(stale("its element has gone"));
    };
    let label = format!("[{index}] {} {}", identity.role, quoted(&identity.name));
    let (role, name) = match identity.role.as_str() {
        CLICKABLE => (CLICKABLE, tidy(&description.text)),
        _ if now.ignored => return Ok((node, label, false)),
        _ => (now.control().unwrap_or(now.role()), now.name()),
    };
    if role != identity.role || name != identity.name {
        return Err(stale(&format!(
            "it was {} {} and is now {role} {}",
            identity.role,
            quoted(&identity.name),
            quoted(&name)
        )));
    }
    Ok((node, label, true))
}

async fn reach(tab: &Tab, frames: &Frames, node: &Node, ready: Ready, alignment: Option<&str>) -> Result<Reach> {
    let mut reach = node.call("aim", &[alignment.into(), (ready == Ready::Enabled).into()]).await?;
    let mut frame = node.frame.clone();
    while let Reach::At((x, y)) = reach
        && let Some(owner) = frame.owner().await?
    {
        reach = owner.call("aimThrough", &[x.into(), y.into()]).await?;
        frame = owner.frame;
    }
    let Reach::At((x, y)) = reach else { return Ok(reach) };
    let view: Rect = frames.top.call("viewport", &[]).await?;
    let point = (x - view.x, y - view.y);
    if ready >= Ready::Hovered {
        // Chrome routes input by the last frame that it drew, which lags behind a scroll or an animation.
        pointer::move_to(tab, point).await?;
        if !node.call::<bool>("isHovered", &[]).await? {
            return Ok(Reach::Moving);
        }
    }
    Ok(Reach::At(point))
}
