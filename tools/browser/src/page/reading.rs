//! Fetches the accessibility tree of every frame.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use superagent_core::{Result, ToolError};
use tokio::time::timeout;

use super::frames::{Frame, Frames, NodeId, parse};
use super::tree::AxNode;

const INNER_FRAME_TIME: Duration = Duration::from_secs(10);
/// Requests in flight at once.
pub const BATCH: usize = 50;

/// How much of a document to read.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The most DOM nodes, text included, for which the whole tree is fetched.
    pub nodes: usize,
    /// The most controls that are fetched one by one from a larger document.
    pub controls: usize,
}

impl Extent {
    /// Chrome sends a tree as one message, of about 700 bytes for each node.
    pub const FULL: Self = Self { nodes: 50_000, controls: 2_000 };
}

/// An element, its first text node and its caption.
pub type Clickable = (NodeId, Option<NodeId>, String);

#[derive(Default)]
pub struct Tree {
    pub document: Arc<str>,
    /// The root comes first.
    pub nodes: Vec<AxNode>,
    pub clickables: Vec<Clickable>,
    /// The size of a document that is too large, of which `nodes` has only some controls.
    pub oversize: Option<usize>,
}

pub struct Trees {
    pub top: Tree,
    /// By the document and the node of each one's `<iframe>`.
    pub inner: HashMap<(Arc<str>, NodeId), Tree>,
}

pub async fn read(frames: &Frames, extent: Extent) -> Result<Trees> {
    let inner = frames.all.iter().skip(1).map(|frame| async move {
        let share = Extent { nodes: extent.nodes / (frames.all.len() - 1).min(10), ..extent };
        let read = async { Some((frame.owner().await.ok()??, tree(frame, share).await.ok()?)) };
        let (owner, tree) = timeout(INNER_FRAME_TIME, read).await.ok()??;
        Some(((owner.frame.document.clone(), owner.id), tree))
    });
    let (top, inner) = tokio::join!(tree(&frames.top, extent), join_all(inner));
    Ok(Trees { top: top?, inner: inner.into_iter().flatten().collect() })
}

async fn tree(frame: &Frame, extent: Extent) -> Result<Tree> {
    let (size, clickables, controls): (usize, Vec<Clickable>, Option<Vec<NodeId>>) = frame
        .call_for_nodes("survey", &[extent.nodes.into(), extent.controls.into(), Extent::FULL.controls.into()])
        .await?;
    let nodes = match &controls {
        Some(controls) => flat_tree(frame, controls).await?,
        None => {
            let mut reply = frame.session.send("Accessibility.getFullAXTree", json!({ "frameId": frame.id })).await?;
            tokio::task::spawn_blocking(move || parse(reply["nodes"].take())).await.map_err(ToolError::internal)??
        }
    };
    Ok(Tree { document: frame.document.clone(), nodes, clickables, oversize: controls.map(|_| size) })
}

async fn flat_tree(frame: &Frame, controls: &[NodeId]) -> Result<Vec<AxNode>> {
    let document = frame.call_for_nodes("theDocument", &[]).await?;
    let mut nodes = vec![node(frame, document).await?];
    for batch in controls.chunks(BATCH) {
        let (found, failed): (Vec<_>, Vec<_>) =
            join_all(batch.iter().map(|&id| node(frame, id))).await.into_iter().partition(Result::is_ok);
        // One control may have gone meanwhile, but if all fail it is the page that doesn't answer.
        if let (true, Some(Err(error))) = (found.is_empty(), failed.into_iter().next()) {
            return Err(error);
        }
        nodes.extend(found.into_iter().flatten());
    }
    nodes.iter_mut().for_each(|node| node.child_ids.clear());
    nodes[0].child_ids = nodes.iter().skip(1).map(|node| node.node_id.clone()).collect();
    Ok(nodes)
}

pub async fn node(frame: &Frame, id: NodeId) -> Result<AxNode> {
    let params = json!({ "backendNodeId": id, "fetchRelatives": false });
    let mut reply = frame.session.send("Accessibility.getPartialAXTree", params).await?;
    Ok(parse::<Vec<AxNode>>(reply["nodes"].take())?.into_iter().next().unwrap_or_default())
}
