//! The tools that find, explain and run other tools.

mod arguments;
mod preflight;
mod signature;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use superagent_core::{Arguments, Call, Code, Effect, Object, Output, Result, Spec, Tool, ToolError, gate, text};

pub(crate) use self::arguments::check_arguments;
use self::preflight::Preflight;
use self::signature::signature;
use crate::catalog::{Entry, Kind};
use crate::dispatch::Ask;
use crate::{Gateway, search};

const MAX_NAMED: usize = 500;
const CONTROLS: [Spec; 5] = [Search::SPEC, Describe::SPEC, Execute::SPEC, Status::SPEC, Preflight::SPEC];

pub(crate) fn tools() -> Vec<Entry> {
    vec![
        Entry::of::<Search>(),
        Entry::of::<Describe>(),
        Entry::of::<Execute>(),
        Entry::of::<Status>(),
        Entry::of::<Preflight>(),
    ]
}

pub(crate) fn is_control(name: &str) -> bool {
    CONTROLS.iter().any(|control| control.name == name)
}

pub(crate) fn is_execute(name: &str) -> bool {
    name == Execute::SPEC.name
}

/// The call that the arguments of `tool_execute` stand for.
pub(crate) fn unwrap_execute(given: Object) -> Result<Ask> {
    let Execute { name, arguments } = Arguments::new(&Execute::SPEC, given)?.parse()?;
    Ok(Ask::tool(name, arguments))
}

pub(crate) fn not_a_target() -> ToolError {
    Code::InvalidArguments
        .because("A superagent_tool_* control is no target for superagent_tool_execute. Call it directly.")
}

/// All that is declared of a tool.
pub(crate) fn description(entry: &Entry) -> Value {
    let Spec { name, description, effect, capability, example, .. } = &entry.spec;
    let example: Object = serde_json::from_str(example).unwrap_or_default();
    let request = Arguments::new(&entry.spec, example.clone()).and_then(|arguments| entry.request(&arguments));
    json!({
        "name": name,
        "description": description,
        "effect": effect,
        "capability": capability,
        "service": request.ok().and_then(|request| request.service().cloned()),
        "inputSchema": entry.schema(),
        "example": example,
    })
}

/// Models often send an object whose shape is left open as a string of JSON.
fn object_or_json<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Object, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(json) => serde_json::from_str(&json),
        object => serde_json::from_value(object),
    }
    .map_err(serde::de::Error::custom)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// What you want to do, in plain words.
    intent: Option<String>,
    /// Keywords, if there is no intent.
    query: Option<String>,
    /// Default 8, at most 20.
    limit: Option<usize>,
}

impl Tool for Search {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_tool_search",
        "Find tools by what they do. Not all tools are listed: search, then run one with superagent_tool_execute.",
    )
    .listed()
    .example(r#"{"intent":"run the tests"}"#);

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let query = self.intent.filter(|intent| !intent.trim().is_empty()).or(self.query).unwrap_or_default();
        let hits =
            gateway.search(call.standing(), text::clip(&query, 400), self.limit.unwrap_or(8).clamp(1, 20)).await?;
        let hits = hits.iter().map(|tool| {
            let name = &tool.spec.name;
            json!({ "name": name, "description": search::summary(tool), "signature": signature(name, tool.schema()) })
        });
        Ok(json!({ "tools": hits.collect::<Vec<_>>() }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Describe {
    name: String,
}

impl Tool for Describe {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_tool_describe",
        "Get a tool's full description, input schema and an example.",
    )
    .listed()
    .example(r#"{"name":"superagent_read_files"}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let entry = gateway.find(Kind::Tool, &self.name, call.standing()).await?;
        gate::show(call.standing(), &entry)?;
        Ok(description(&entry).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Execute {
    name: String,
    #[serde(default, deserialize_with = "object_or_json")]
    #[schemars(with = "Option<Object>")]
    arguments: Object,
}

impl Tool for Execute {
    type Context = Gateway;

    const SPEC: Spec =
        Spec::new(Effect::Safe, "superagent_tool_execute", "Run any permitted tool by name, listed or not.")
            .read_only(false)
            .listed()
            .example(r#"{"name":"superagent_list_projects","arguments":{}}"#);

    /// Dispatch runs the target in this tool's place. All that could be left is this tool as its own target.
    async fn run(self, _: &Gateway, _: &Call) -> Result<Output> {
        Err(not_a_target())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {}

impl Tool for Status {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_tool_status",
        "Show this connection's scope and mode, and which tools are hidden and why.",
    )
    .listed();

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let (standing, catalog) = (call.standing(), gateway.whole_catalog().await?);
        let exposure = gateway.policy().await?.exposure;
        let search = gateway.search_status(standing).await?;
        let listed: Vec<_> =
            catalog.listed(standing, exposure).map(|entry| &*entry.spec.name).take(MAX_NAMED).collect();
        let eager =
            catalog.admitted(Kind::Tool, standing).filter(|entry| entry.spec.listed).map(|entry| &*entry.spec.name);
        let (controls, eager): (Vec<_>, Vec<_>) = eager.partition(|name| is_control(name));
        let hidden =
            gateway.catalog.all(Kind::Tool).iter().filter(|entry| entry.spec.effect != Effect::Owner).filter_map(
                |entry| {
                    let refusal = gate::show(standing, entry).err()?;
                    Some(json!({ "name": entry.spec.name, "code": refusal.code, "reason": refusal.message }))
                },
            );
        Ok(json!({
            "mode": exposure,
            "yolo": standing.mode,
            "connection": standing.connection,
            "scope": standing.scope,
            "defaultProjectId": standing.default_project().map(|project| &project.id),
            "visibleToolCount": catalog.admitted(Kind::Tool, standing).count(),
            "gatewayTools": controls,
            "eagerProjectWorkspaceTools": eager,
            "initiallyAdvertisedTools": listed,
            "hiddenTools": hidden.collect::<Vec<_>>(),
            "search": search,
        })
        .into())
    }
}
