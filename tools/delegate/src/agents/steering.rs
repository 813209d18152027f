//! `agents_send`, `agents_key`, `agents_input` and `agents_interrupt`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Effect, Output, Result, Spec, Tool};

use super::{named, reply};
use crate::Delegates;
use crate::runs::log;
use crate::terminal::Input;

async fn deliver(delegates: &Delegates, call: &Call, name: &str, input: Input) -> Result<Output> {
    let run = named(delegates, call, name).await?;
    input.admit(&run, call)?;
    let cursor = log::length(&run.log());
    input.deliver(&run).await?;
    Ok(reply([json!({ "name": run.name, "delivered": true, "cursor": cursor })]))
}

/// They differ only in how their arguments become [`Input`].
macro_rules! steering_tool {
    ($tool:ty, $spec:expr, $input:expr) => {
        impl Tool for $tool {
            type Context = Delegates;

            const SPEC: Spec = $spec;

            fn subject(&self) -> String {
                self.name.clone()
            }

            async fn rehearse(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
                $input(self).admit(&named(delegates, call, &self.name).await?, call).map(Some)
            }

            async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
                deliver(delegates, call, &self.name, $input(&self)).await
            }
        }
    };
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendMessage {
    name: String,
    /// No control characters. Only a coding CLI takes several lines.
    message: String,
}

steering_tool!(
    SendMessage,
    Spec::new(
        Effect::Dangerous,
        "superagent_agents_send",
        "Submit one message to a terminal session.\nThe reply's `cursor` is where the answer starts.",
    )
    .example(r#"{"name":"repl","message":"1 + 1"}"#),
    |it: &SendMessage| Input::Message(it.message.clone())
);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Key {
    name: String,
    /// A character, or a name such as Enter, Escape, Tab, Up, F2 or Ctrl+D.
    key: Option<String>,
    /// Several, in order.
    #[serde(default)]
    keys: Vec<String>,
}

steering_tool!(
    Key,
    Spec::new(Effect::Dangerous, "superagent_agents_key", "Press keys in a terminal session.")
        .example(r#"{"name":"repl","keys":["Up","Enter"]}"#),
    |it: &Key| Input::Keys(it.key.iter().chain(&it.keys).cloned().collect())
);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawInput {
    name: String,
    #[serde(alias = "input", alias = "data")]
    text: String,
}

steering_tool!(
    RawInput,
    Spec::new(
        Effect::Dangerous,
        "superagent_agents_input",
        "Type text into a terminal session exactly, control characters too, without Enter.",
    )
    .example(r#"{"name":"repl","text":"print("}"#),
    |it: &RawInput| Input::Raw(it.text.clone())
);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Interrupt {
    name: String,
}

steering_tool!(
    Interrupt,
    Spec::new(
        Effect::Dangerous,
        "superagent_agents_interrupt",
        "Press Ctrl-C in a terminal session.\nThe reply says only that it was delivered: the program decides what it means.",
    )
    .example(r#"{"name":"repl"}"#),
    |_: &Interrupt| Input::interrupt()
);
