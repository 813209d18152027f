//! One node's share of a call, as a call to the tool that does such work in any project.

use std::path::Path;

use serde_json::Value;
use superagent_core::{Call, Output, Result, Tool};
use superagent_store::{ChainNode, Decision};

use super::{Bound, CrossExec};
use crate::Gateway;
use crate::audit::Record;
use crate::dispatch::Ask;

pub(super) struct Step {
    ask: Ask,
    /// For the audit log.
    origin: String,
}

impl Step {
    pub fn new(tool: &str, arguments: Value, bound: &Bound, node: &ChainNode) -> Self {
        let arguments = if let Value::Object(arguments) = arguments { arguments } else { Default::default() };
        Self { ask: Ask::tool(tool, arguments), origin: bound.origin(node) }
    }

    /// A step that is routed to the node's folder.
    pub fn on(tool: &str, mut arguments: Value, bound: &Bound, node: &ChainNode) -> Self {
        arguments["projectId"] = node.project.as_str().into();
        arguments["cwd"] = bound.path(node, "").into();
        Self::new(tool, arguments, bound, node)
    }

    pub async fn rehearse(self, gateway: &Gateway, call: &Call) -> Result<Option<String>> {
        gateway.rehearse_within(call, self.ask).await
    }

    pub async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        gateway.call_within(call, self.ask, &self.origin).await
    }
}

impl Bound {
    fn origin(&self, node: &ChainNode) -> String {
        format!("chain {}, node {}", self.chain.id, node.id)
    }

    /// A node's own entry in the audit log, for work that is no [`Step`].
    pub(super) async fn record<T>(
        &self,
        gateway: &Gateway,
        call: &Call,
        node: &ChainNode,
        what: &str,
        result: &Result<T>,
    ) {
        let mut record = Record::new(&call.standing().connection, CrossExec::SPEC.name);
        record.about(Some(node.project.clone()), &format!("{}: {what}", self.origin(node)));
        record.decided(Decision::Allowed);
        gateway.audit.finish(record, result.as_ref().map(drop).map_err(|error| error.code)).await;
    }

    /// `path` from the root of the node's project, by way of the node's folder and the call's `cwd`.
    pub(super) fn path(&self, node: &ChainNode, path: &str) -> String {
        let whole = Path::new(&node.folder).join(self.cwd.as_deref().unwrap_or_default()).join(path);
        whole.components().as_path().to_string_lossy().into_owned()
    }
}
