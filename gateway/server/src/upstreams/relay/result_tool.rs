//! The tool that takes up a relayed call where its reply left off.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Effect, Output, Result, Spec, Tool};

use super::kept::Handled;
use super::{Visit, attend, reply};
use crate::Gateway;
use crate::catalog::Entry;

pub(crate) fn tools() -> Vec<Entry> {
    vec![Entry::of::<UpstreamResult>()]
}

pub(crate) fn is_result_tool(name: &str) -> bool {
    name == UpstreamResult::SPEC.name
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UpstreamResult {
    /// From the earlier reply. Without it, your handles are listed.
    handle: Option<String>,
    /// The byte of the text to go on from.
    #[serde(default)]
    offset: usize,
    /// Stop the call, and drop the handle.
    #[serde(default)]
    cancel: bool,
}

impl Tool for UpstreamResult {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_upstream_result",
        "Wait for an upstream server's call that is still running, or get the rest of its cut reply.",
    )
    .read_only(false);

    async fn rehearse(&self, gateway: &Gateway, call: &Call) -> Result<Option<String>> {
        self.handle.as_ref().map(|handle| gateway.kept.find(call.standing(), handle)).transpose().map(|_| None)
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let visit = Visit::current();
        if visit.client.state.is_some() {
            return attend::resume(gateway, call, &visit, None).await.map(reply::as_tool_result);
        }
        let Some(handle) = self.handle else {
            let handles = gateway.kept.handles(call.standing()).into_iter();
            let handles = handles.map(
                |(handle, upstream, running)| json!({ "handle": handle, "upstream": upstream, "running": running }),
            );
            return Ok(json!({ "handles": handles.collect::<Vec<_>>() }).into());
        };
        match gateway.kept.find(call.standing(), &handle)? {
            found if self.cancel => {
                if let Handled::Running(job) = found {
                    job.cancel();
                }
                gateway.kept.remove(&handle);
                Ok(Output::text("Cancelled. What the call did so far is not undone."))
            }
            Handled::Text(text) => reply::page(&text, self.offset, &handle),
            Handled::Running(job) => {
                let output = attend::attend(gateway, call, &visit, job, Some(handle)).await?;
                Ok(reply::as_tool_result(output))
            }
        }
    }
}
