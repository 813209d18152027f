//! Giving a file bytes that no encoding has touched.

use std::sync::Arc;

use superagent_core::{Call, Output, Result};

use super::{Draft, Edit};
use crate::Workspaces;

struct Exact<'a> {
    path: &'a str,
    content: Arc<[u8]>,
}

impl Edit for Exact<'_> {
    async fn draft(&self, draft: &mut Draft) -> Result<String> {
        draft.may_show = false;
        draft.file(self.path).await?.after = Some(Arc::clone(&self.content));
        Ok(format!("Wrote {} bytes.", self.content.len()))
    }
}

/// An edit like any other: journaled, and undoable.
pub async fn write_exactly(workspaces: &Workspaces, call: &Call, path: &str, content: Vec<u8>) -> Result<Output> {
    super::run(&Exact { path, content: content.into() }, workspaces, call).await
}
