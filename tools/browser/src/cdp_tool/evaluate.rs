//! A client's own script, within bounds on its time and on its result.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::gate::Patience;
use superagent_core::{Code, Output, Result, text};
use tokio::time::{sleep, timeout};

use super::paging::{self, Span};
use super::run::followed_by;
use super::world;
use crate::Tab;

const RESULT_CHARS: usize = 1_000_000;
const ERROR_BYTES: usize = 2000;
const STOP_TIME: Duration = Duration::from_secs(2);
const ADVICE: &str = " with no expression";

/// Tries the source as an expression, a script, then a function body. Only compiling decides which,
/// so it runs once. The result is cut in the page, so that a huge one never crosses the connection.
const RUN: &str = r#"async (source, limit) => {
  const AsyncFunction = (async () => {}).constructor;
  const compile = () => {
    try { return AsyncFunction(`return (${source.trimEnd().replace(/;$/, '')}\n)`); } catch {}
    try { (0, eval)(`throw 0;${source}`); } catch (thrown) { if (thrown === 0) return () => (0, eval)(source); }
    return AsyncFunction(source);
  };
  const plain = (_, value) =>
    typeof value === 'bigint' || value instanceof Error ? String(value)
    : value instanceof Node ? value.outerHTML ?? value.textContent
    : value instanceof Map || value instanceof Set || value instanceof NodeList || value instanceof HTMLCollection ? [...value]
    : value;
  const show = (result) => {
    const value = plain('', result);
    if (typeof value !== 'object') return String(value);
    try { return JSON.stringify(value, plain); } catch { return String(value); }
  };
  let text, threw = false;
  try { text = show(await compile()()); } catch (error) { threw = true; text = error instanceof Error ? String(error) : show(error); }
  return { threw, text: text.slice(0, limit).toWellFormed(), cut: text.length > limit };
}"#;

#[derive(Deserialize)]
struct Evaluated {
    threw: bool,
    text: String,
    cut: bool,
}

pub async fn run(tab: &Tab, source: &str, span: Span, time: Duration, patience: &Patience) -> Result<Output> {
    let time = time.min(patience.deadline.saturating_duration_since(Instant::now()).saturating_sub(STOP_TIME));
    let expression = format!("({RUN})({}, {RESULT_CHARS})", Value::from(source));
    let params = json!({ "expression": expression, "awaitPromise": true, "returnByValue": true, "userGesture": true });
    let watch = tab.watch();
    let reply = tokio::select! {
        reply = tab.send("Runtime.evaluate", params) => reply,
        () = sleep(time) => Err(Code::Timeout.because(format!(
            "The script did not finish in {} ms, and was stopped. Make it shorter, or raise `timeout_ms`.",
            time.as_millis()
        ))),
        () = patience.cancelled.cancelled() => Err(Code::Cancelled.because("The call was cancelled, and its script stopped.")),
    };
    if reply.as_ref().is_err_and(|error| matches!(error.code, Code::Timeout | Code::Cancelled)) {
        let _ = timeout(STOP_TIME, stop(tab)).await;
    }
    let Evaluated { threw, text, cut } = world::value(reply?)?;
    if threw {
        let thrown = text::one_line(&text::abridge(&text, ERROR_BYTES));
        return Err(Code::CommandFailed.because(format!("The script threw {thrown}. Correct it and try again.")));
    }
    let mut output = paging::characters(&text, span, ADVICE);
    if matches!(&output, Output::Content { meta, .. } if meta.contains_key("nextOffset")) {
        // Kept, so that reading on does not repeat what the script did. If the page is gone, `read_on` says so.
        let _ = world::call::<()>(tab, "(text) => { globalThis.kept = { text }; }", &text.into()).await;
    }
    if cut {
        output = followed_by(output, &format!("[Only the first {RESULT_CHARS} characters are kept.]"));
    }
    Ok(followed_by(output, &watch.settle(patience).await))
}

async fn stop(tab: &Tab) {
    // With no script running, it is the next one that is ended. That must not be the page's own.
    let _ = tokio::join!(
        tab.send("Runtime.terminateExecution", json!({})),
        tab.send("Runtime.evaluate", json!({ "expression": "0" })),
    );
}

pub async fn read_on(tab: &Tab, span: Span) -> Result<Output> {
    let kept: Option<String> = world::call(tab, "() => globalThis.kept?.text", &Value::Null).await?;
    let kept = kept.ok_or_else(|| Code::NotFound.because("This page holds no long result. Pass `expression`."))?;
    Ok(paging::characters(&kept, span, ADVICE))
}
