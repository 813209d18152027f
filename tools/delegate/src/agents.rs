//! The `agents_*` tools: terminal sessions by name.

mod ending;
mod reading;
mod spawn;
mod steering;

use heck::ToSnakeCase;
use serde_json::Value;
use superagent_core::{Call, Entry, Output, Result};

use crate::Delegates;
use crate::runs::{Kind, Run, fitted, merged};

pub fn tools<S: AsRef<Delegates> + Sync>() -> Vec<Entry<S>> {
    vec![
        Entry::of::<spawn::Providers>(),
        Entry::of::<spawn::Spawn>(),
        Entry::of::<reading::List>(),
        Entry::of::<reading::ReadOutput>(),
        Entry::of::<reading::Wait>(),
        Entry::of::<steering::SendMessage>(),
        Entry::of::<steering::Key>(),
        Entry::of::<steering::RawInput>(),
        Entry::of::<steering::Interrupt>(),
        Entry::of::<ending::Stop>(),
        Entry::of::<ending::Delete>(),
        Entry::of::<ending::Prune>(),
    ]
}

async fn named(delegates: &Delegates, call: &Call, name: &str) -> Result<Run> {
    delegates.find(call, Kind::Session, name).await
}

/// These tools' fields are in snake case.
fn snake(record: Value) -> Value {
    let Value::Object(fields) = record else { return record };
    let key = |key: String| if key == "cliAlias" { "provider".to_owned() } else { key.to_snake_case() };
    fields.into_iter().map(|(name, value)| (key(name), value)).collect()
}

fn reply(parts: impl IntoIterator<Item = Value>) -> Output {
    snake(fitted(merged(parts))).into()
}
