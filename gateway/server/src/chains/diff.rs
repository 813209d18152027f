//! Comparing a file or a folder on two nodes.

use std::path::Path;
use std::time::Duration;

use similar::TextDiff;
use superagent_core::boundary::Access;
use superagent_core::{Call, Output, Permit, Result, ToolError, limits, text};
use superagent_host::{Body, Kind};
use superagent_store::ChainNode;
use superagent_workspace::transfer::{self, Options};

use crate::Gateway;

enum Side {
    Text(Vec<u8>),
    Missing,
    /// A folder, or a file that is large or binary.
    Other,
}

/// The paths start from their projects' roots.
pub(super) async fn between(gateway: &Gateway, call: &Call, ends: [(&ChainNode, String); 2]) -> Result<Output> {
    let [from, to] = call.permits() else { return Err(ToolError::internal("a diff has two nodes")) };
    let [from_name, to_name] = ends.each_ref().map(|(node, path)| text::one_line(&format!("{}:{path}", node.id)));
    let [from_path, to_path] = ends.map(|(_, path)| path);
    let (old, new) = match futures::try_join!(side(call, from, &from_path), side(call, to, &to_path))? {
        (Side::Text(old), Side::Text(new)) if old == new => {
            return Ok(Output::text(format!("{from_name} and {to_name} are the same.")));
        }
        (Side::Text(old), Side::Text(new)) => (old, new),
        (Side::Text(_) | Side::Other, Side::Missing) => return Ok(only_one(&from_name, &to_name)),
        (Side::Missing, Side::Text(_) | Side::Other) => return Ok(only_one(&to_name, &from_name)),
        _ => {
            let options = Options { dry_run: true, delete: true, ..Options::default() };
            return transfer::copy(&gateway.workspaces, call, (from, &from_path), (to, &to_path), options).await;
        }
    };
    let diff = superagent_host::blocking(move || {
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
        Ok(diff.unified_diff().header(&from_name, &to_name).to_string())
    });
    let diff = diff.await?;
    let cut =
        if diff.len() > limits::CONTENT_BYTES { "\n[The diff is cut. Read the two files for the rest.]" } else { "" };
    Ok(Output::text([text::clip(&diff, limits::CONTENT_BYTES), cut].concat()))
}

fn only_one(present: &str, absent: &str) -> Output {
    Output::text(format!("{present} exists, and {absent} does not."))
}

async fn side(call: &Call, permit: &Permit, path: &str) -> Result<Side> {
    let (host, path) = (superagent_host::open_with(call, permit)?, Path::new(path));
    Ok(match host.locate(path, Access::Read).await?.kind {
        None => Side::Missing,
        Some(Kind::File) => match host.open(path, Access::Read).await?.body {
            Body::Whole(bytes) if !bytes.contains(&0) => Side::Text(bytes),
            _ => Side::Other,
        },
        Some(_) => Side::Other,
    })
}
