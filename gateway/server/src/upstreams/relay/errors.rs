//! Why a relayed call failed, and the JSON-RPC error that says so where one must.

use serde_json::{Value, json};
use superagent_core::{Code, ToolError, text};
use superagent_upstream::RpcError;

use super::Reach;

const RPC_ERROR: &str = "rpcError";
const MESSAGE_BYTES: usize = 4 << 10;
const DATA_BYTES: usize = 32 << 10;

const INVALID_PARAMS: i64 = -32602;
const INTERNAL_ERROR: i64 = -32603;
const RESOURCE_NOT_FOUND: i64 = -32002;
const HEADER_MISMATCH: i64 = -32020;
const UNDECLARED_CAPABILITY: i64 = -32021;
const UNSUPPORTED_VERSION: i64 = -32022;
const URL_ELICITATION_REQUIRED: i64 = -32042;

/// The JSON-RPC error to send in place of a result.
pub(crate) fn rpc_error_in(error: &ToolError) -> Option<&Value> {
    error.meta.get(RPC_ERROR)
}

fn as_rpc_error(error: ToolError, code: i64, data: Value) -> ToolError {
    let rpc_error = json!({ "code": code, "message": error.message, "data": data });
    error.with(RPC_ERROR, rpc_error)
}

pub(super) fn from_upstream(upstream: &str, error: RpcError, interactive: bool) -> ToolError {
    let (mut data, message) = (error.data.unwrap_or_default(), text::abridge(&error.message, MESSAGE_BYTES));
    if let Some(fields) = data.as_object_mut() {
        fields.shift_remove("superagent");
    }
    let data = if data.to_string().len() > DATA_BYTES { Value::Null } else { data };
    match error.code {
        UNDECLARED_CAPABILITY | URL_ELICITATION_REQUIRED if !interactive => not_interactive(upstream),
        // These are about our request to the upstream. The client would try to mend its own.
        HEADER_MISMATCH | UNSUPPORTED_VERSION => {
            as_rpc_error(Code::ProviderUnavailable.because(message), INTERNAL_ERROR, Value::Null)
        }
        INVALID_PARAMS => as_rpc_error(Code::InvalidArguments.because(message), INVALID_PARAMS, data),
        RESOURCE_NOT_FOUND => as_rpc_error(Code::NotFound.because(message), RESOURCE_NOT_FOUND, data),
        code => as_rpc_error(Code::CommandFailed.because(message), code, data),
    }
}

pub(super) fn not_interactive(upstream: &str) -> ToolError {
    Code::UnsupportedOperation.because(format!(
        "The upstream {upstream} has a question for the client, and is not allowed to ask. The owner can make it interactive."
    ))
}

pub(super) fn unknown_question() -> ToolError {
    Code::UnsupportedOperation
        .because("The upstream asked for something other than elicitation, sampling or roots. Only those are relayed.")
}

pub(super) fn out_of_reach() -> ToolError {
    Code::UnsupportedOperation.because(
        "The upstream has a question, and this client can't be asked one. Use a 2026-07-28 client or stdio, or have the owner serve with --sessions.",
    )
}

pub(super) fn undeclared(capability: &str, required: Value, reach: Reach) -> ToolError {
    let error = Code::UnsupportedOperation
        .because(format!("The upstream needs {capability}, which this client did not declare. Use one that has it."));
    match reach {
        Reach::Result => as_rpc_error(error, UNDECLARED_CAPABILITY, json!({ "requiredCapabilities": required })),
        _ => error,
    }
}

pub(super) fn unanswered(why: &str) -> ToolError {
    let why = text::abridge(why, 300);
    Code::Cancelled
        .because(format!("The client did not answer the upstream's question ({why}). Call again to be asked anew."))
}

pub(super) fn bad_state() -> ToolError {
    let message = "The requestState is not this call's, or is used up or expired. Call again without it.";
    as_rpc_error(Code::InvalidArguments.because(message), INVALID_PARAMS, Value::Null)
}
