//! A whole call: the command, where it runs, and for whom.

use std::fmt::Write;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::IntoEnumIterator;
use superagent_core::{Call, Code, Need, Object, Output, Result, Service, text};

use super::command::{Action, Command};
use super::names::{COMMON_KEYS, Name, check_keys};
use super::payload::{Payload, typed};
use super::{files, run_on, tabs};
use crate::Browsers;
use crate::approach::Approach;
use crate::leases::{self, Bearer, Use};

const PREVIEW_VALUE_BYTES: usize = 4000;
const RECOVERY_KEYS: [&str; 3] = ["previousTargetId", "expectedUrl", "recoverByUrl"];

/// How the other browser tools spell two of the common keys.
const SPELLINGS: [(&str, &str); 2] = [("debugPort", "debug_port"), ("queueWaitMs", "queue_wait_ms")];

pub struct Request {
    place: Place,
    work: Work,
}

enum Work {
    Page(Box<Command>, Bearer),
    Lease(&'static str, Object),
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// A tab's id, from list_targets. Default: the current tab.
    #[serde(rename = "targetId")]
    target_id: Option<String>,
    /// The port of the owner's Chrome, if granted. Default: the gateway's own Chrome.
    debug_port: Option<u16>,
}

impl Request {
    pub fn parse(arguments: Object, only_observes: bool) -> Result<Self> {
        let (name, mut fields) = flatten(arguments)?;
        // Models send "" for what they mean to leave out.
        fields.retain(|key, value| !(COMMON_KEYS.contains(&key.as_str()) && value == ""));
        let common: Object =
            COMMON_KEYS.iter().filter_map(|key| Some(((*key).to_owned(), fields.get(*key)?.clone()))).collect();
        let place = typed(common.clone())?;
        let work = if let Some(name) = leases::COMMANDS.iter().find(|lease| lease.eq_ignore_ascii_case(&name)) {
            let own = fields.keys().filter(|key| !common.contains_key(*key));
            check_keys(name, own, if name.starts_with("recover") { &RECOVERY_KEYS } else { &[] })?;
            fields.shift_remove("debug_port");
            Work::Lease(name, fields)
        } else {
            fields.retain(|key, _| !common.contains_key(key));
            Work::Page(Box::new(Command::parse(&name, fields)?), bearer(common)?)
        };
        if only_observes && !matches!(&work, Work::Page(command, _) if command.is_observation()) {
            return Err(Code::InvalidArguments
                .because(format!("This use of {name} does more than look at a page. Call superagent_chrome_cdp.")));
        }
        Ok(Self { place, work })
    }

    pub fn needs(&self) -> Vec<Need> {
        match &self.work {
            Work::Page(command, _) => command.needs(),
            Work::Lease(..) => vec![Need::Service(Service::Browser)],
        }
    }

    pub fn subject(&self) -> String {
        match &self.work {
            Work::Page(command, _) => command.subject(),
            Work::Lease(name, _) => (*name).to_owned(),
        }
    }

    pub async fn rehearse(&self, call: &Call) -> Result<String> {
        let Place { target_id, debug_port } = &self.place;
        let browser = debug_port
            .map_or_else(|| "the gateway's own Chrome".to_owned(), |port| format!("your Chrome on port {port}"));
        let tab = target_id.as_deref().map(|id| format!(", tab {}", text::quote(id))).unwrap_or_default();
        let command = match &self.work {
            Work::Page(command, _) => command,
            Work::Lease(name, _) => return Ok(format!("{name} in {browser}{tab}")),
        };
        files::check(call, command).await?;
        let mut preview = format!("{} in {browser}{tab}", command.name.as_str());
        for (key, value) in &command.arguments {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let _ = write!(preview, "\n  {key}: {}", text::one_line(&text::abridge(&value, PREVIEW_VALUE_BYTES)));
            if value.len() > PREVIEW_VALUE_BYTES {
                let _ = write!(preview, " ({} bytes in all)", value.len());
            }
        }
        Ok(preview)
    }

    pub async fn run(self, browsers: &Browsers, call: &Call, only_observes: bool) -> Result<Output> {
        let Place { target_id, debug_port } = self.place;
        let (command, bearer) = match self.work {
            Work::Page(command, bearer) => (*command, bearer),
            Work::Lease(name, payload) => {
                let window = browsers.window(call, debug_port).await?;
                return leases::run(browsers, call, &window, name, payload).await;
            }
        };
        files::check(call, &command).await?;
        match command.action {
            Action::ListTargets => {
                let window = match debug_port {
                    Some(_) => Some(browsers.window(call, debug_port).await?),
                    None => browsers.open_window(&call.standing().connection).await,
                };
                let Some(window) = window else { return Ok(tabs::listing(&[])) };
                Ok(tabs::listing(&window.targets().await?))
            }
            // Nobody can have claimed a tab that this call makes.
            Action::NewTab { .. } => {
                let window = browsers.window(call, debug_port).await?;
                run_on(browsers, call, &window, &window.new_tab().await?, command).await
            }
            _ => {
                let purpose = if command.is_observation() { Use::Observe } else { Use::Act };
                let may_open = !only_observes && !matches!(command.action, Action::CloseTab);
                let approach = Approach { debug_port, target_id: target_id.as_deref(), bearer, purpose, may_open };
                let (window, tab, _turn) = approach.take_turn(browsers, call).await?;
                run_on(browsers, call, &window, &tab, command).await
            }
        }
    }
}

fn bearer(mut common: Object) -> Result<Bearer> {
    common.retain(|key, _| key != "targetId" && key != "debug_port");
    typed(common)
}

/// The command's name, and the keys of `payload` together with those beside it.
fn flatten(mut arguments: Object) -> Result<(String, Object)> {
    let invalid = |message: String| Code::InvalidArguments.because(message);
    let Some(Value::String(name)) = arguments.shift_remove("command") else {
        return Err(invalid("`command` is missing or is not a string. Pass one, such as `navigate`.".to_owned()));
    };
    let payload = match arguments.shift_remove("payload") {
        Some(Value::String(json)) if json.trim().is_empty() => Value::Null,
        Some(Value::String(json)) => serde_json::from_str(&json).map_err(|error| {
            invalid(format!("`payload` is not JSON ({error}). Pass an object, or one as a string."))
        })?,
        other => other.unwrap_or_default(),
    };
    let payload = match payload {
        Value::Object(payload) => payload,
        Value::Null => Object::new(),
        _ => return Err(invalid("`payload` is not an object. Pass one such as {\"url\": \"…\"}.".to_owned())),
    };
    let mut fields = Object::new();
    for (key, value) in arguments.into_iter().chain(payload).filter(|(_, value)| !value.is_null()) {
        let key = respelled(key);
        if fields.get(&key).is_some_and(|earlier| *earlier != value) {
            return Err(invalid(format!("{} is given two different values. Pass it once.", text::quote(&key))));
        }
        fields.insert(key, value);
    }
    Ok((name.trim().to_owned(), fields))
}

fn respelled(key: String) -> String {
    SPELLINGS.iter().find(|(other, _)| *other == key).map_or(key, |(_, ours)| (*ours).to_owned())
}

pub fn schema(generator: &mut SchemaGenerator, only_observes: bool) -> Schema {
    let names: Vec<_> = Name::iter().filter(|name| name.observes() || !only_observes).collect();
    let mut properties = Object::new();
    // No `enum`: a client that enforces one would refuse the aliases.
    properties.insert("command".into(), json!({ "type": "string", "description": "One of the commands above." }));
    let payload = "The command's arguments, as an object or as JSON in a string. They also work at top level.";
    properties.insert("payload".into(), json!({ "type": "object", "description": payload }));
    let mut fields = |of: fn(&mut SchemaGenerator) -> Schema| match of(generator).remove("properties") {
        Some(Value::Object(fields)) => fields,
        _ => Object::new(),
    };
    properties.extend(fields(Place::json_schema));
    properties.extend(fields(Payload::json_schema).into_iter().filter(|(key, _)| {
        let is_for_files = key == "outputPath" || key == "projectId";
        names.iter().any(|name| name.keys().contains(&key.as_str())) && !(only_observes && is_for_files)
    }));
    properties.extend(fields(Bearer::json_schema).into_iter().map(|(key, schema)| (respelled(key), schema)));
    if !only_observes {
        for (key, kind) in RECOVERY_KEYS.into_iter().zip(["string", "string", "boolean"]) {
            properties.insert(key.into(), json!({ "type": kind, "description": "For recovering a lease." }));
        }
    }
    json_schema!({ "type": "object", "properties": properties, "required": ["command"] })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn outcome(arguments: Value) -> Result<String> {
        Request::parse(arguments.as_object().unwrap().clone(), false).map(|request| request.subject())
    }

    #[test]
    fn every_key_of_a_command_is_in_the_schema() {
        let schema = schema(&mut SchemaGenerator::default(), false).to_value();
        for key in Name::iter().flat_map(Name::keys).chain(&COMMON_KEYS) {
            assert!(schema["properties"][key].is_object(), "{key}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_three_forms_agree_and_no_text_reaches_the_subject(
            name in select(Name::iter().collect::<Vec<_>>()),
            values in prop::collection::vec(select(vec![json!(null), json!(3), json!(-1.5), json!(true), json!("secret")]), 10),
        ) {
            let keys = name.keys().iter().filter(|key| !key.ends_with("Path"));
            let payload: Object = keys.map(|key| (*key).to_owned()).zip(values).collect();
            let mut flat = json!(payload);
            flat["command"] = name.as_str().into();
            let expected = outcome(flat);
            prop_assert_eq!(&outcome(json!({ "command": name.as_str(), "payload": payload })), &expected);
            prop_assert_eq!(&outcome(json!({ "command": name.as_str(), "payload": json!(payload).to_string() })), &expected);
            prop_assert!(!expected.is_ok_and(|subject| subject.contains("secret")));
        }
    }
}
