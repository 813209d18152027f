//! A tool call's outcome as its response.

use rmcp::model::{CallToolResponse, CallToolResult};
use superagent_core::{OWNER, Output, Result, ToolError};

use super::{Context, Handler, Reply, relayed, sign, visitor, wire};
use crate::catalog::Kind;
use crate::transport::Visitor;
use crate::upstreams::relay::rpc_error_in;

pub(super) fn failure(error: ToolError, visitor: Option<&Visitor>) -> CallToolResult {
    let challenge = visitor.and_then(|visitor| visitor.step_up(error.code));
    let mut result = wire::result(Err(error), false);
    if let Some(challenge) = challenge {
        result.meta.get_or_insert_default().insert("mcp/www_authenticate".to_owned(), [challenge].into());
    }
    result
}

impl Handler {
    pub(super) async fn tool_reply(
        &self,
        name: &str,
        outcome: Result<Output>,
        context: &Context,
    ) -> Reply<CallToolResponse> {
        let is_owner = self.peer.as_ref().is_some_and(|peer| peer.connection == OWNER);
        let mut result = match outcome {
            Ok(Output::Relayed(result)) if relayed::is_question(&result) => {
                return relayed::question(result, context).map(Into::into);
            }
            Ok(Output::Relayed(mut result)) => {
                // A client that knows of an output schema rejects a result without its structured content.
                if relayed::is_structure_too_long(&result)
                    && !is_owner
                    && !self.has_output_schema(name, context).await?
                    && let Some(result) = result.as_object_mut()
                {
                    result.shift_remove("structuredContent");
                }
                wire::result(Ok(Output::Relayed(result)), is_owner)
            }
            Err(error) if rpc_error_in(&error).is_some() => return Err(wire::protocol_error(error)),
            Err(error) => failure(error, visitor(&context.extensions).map(AsRef::as_ref)),
            Ok(output) => {
                // Such a client would drop a handle too, unless it comes as an error.
                let is_error = relayed::is_handle(&output) && self.has_output_schema(name, context).await?;
                let mut result = wire::result(Ok(output), is_owner);
                result.is_error = Some(is_error);
                result
            }
        };
        sign(&mut result.meta, context);
        Ok(result.into())
    }

    async fn has_output_schema(&self, tool: &str, context: &Context) -> Reply<bool> {
        let entry = self.gateway.find(Kind::Tool, tool, &*self.standing(context).await?).await;
        Ok(entry.is_ok_and(|entry| entry.origin.as_ref().is_some_and(|it| it.definition["outputSchema"].is_object())))
    }
}
