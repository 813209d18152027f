//! An upstream's item as an entry of the catalog.

use std::sync::Arc;

use serde_json::{Value, json};
use superagent_core::{Body, Call, Code, Effect, Object, Origin, Output, Result, Service, Spec, ToolError, text};
use superagent_store::Upstream;

use super::pins::Pin;
use super::relay;
use crate::catalog::{Entry, Kind};
use crate::{Gateway, controls};

/// A call on its way to an upstream.
pub(crate) struct Relayed {
    pub upstream: String,
    pub kind: Kind,
    /// The upstream's own name, or URI.
    pub name: String,
    pub arguments: Object,
    /// What the gate decided on.
    pinned: Arc<Pinned>,
}

struct Pinned {
    version: i64,
    definition: Value,
    schema: Arc<Object>,
}

pub(super) fn entry(upstream: &Upstream, kind: Kind, name: &str, Pin { public, definition }: &Pin) -> Arc<Entry> {
    let calls_itself_harmless = definition["annotations"]["readOnlyHint"] == true;
    let is_safe = kind != Kind::Tool || upstream.settings.trust_annotations && calls_itself_harmless;
    let description = ["description", "title"].iter().find_map(|key| definition[key].as_str()).unwrap_or_default();
    let spec = Spec::new(if is_safe { Effect::Safe } else { Effect::Dangerous }, "", "")
        .worded(public.clone().into(), description.trim().to_owned().into());
    let schema = definition["inputSchema"].as_object().cloned();
    let schema = Arc::new(schema.unwrap_or_else(|| Object::from_iter([("type".to_owned(), json!("object"))])));
    let mut listed = definition.clone();
    listed[kind.key()] = public.as_str().into();
    let origin =
        Origin { service: Service::Upstream(upstream.name.clone()), name: name.to_owned(), definition: listed };
    let pinned =
        Arc::new(Pinned { version: upstream.version, definition: definition.clone(), schema: Arc::clone(&schema) });
    let (upstream, name) = (upstream.name.clone(), name.to_owned());
    let body = move |arguments| -> Box<dyn Body<Gateway>> {
        Box::new(Relayed {
            upstream: upstream.clone(),
            kind,
            name: name.clone(),
            arguments,
            pinned: Arc::clone(&pinned),
        })
    };
    Arc::new(Entry::relayed(spec, schema, origin, body))
}

pub(super) fn held_back(kind: Kind, name: &str, upstream: &str) -> ToolError {
    Code::UnknownTool.because(format!(
        "The {kind} {} was changed or withdrawn by its server, and is held back. The owner can review that: superagent mcp refresh {upstream}",
        text::quote(name)
    ))
}

impl Relayed {
    fn check_arguments(&self) -> Result<()> {
        if self.kind == Kind::Tool { controls::check_arguments(&self.pinned.schema, &self.arguments) } else { Ok(()) }
    }

    async fn check_pin(&self, gateway: &Gateway) -> Result<()> {
        let server = gateway.upstream(&self.upstream).await?;
        let still_served = || {
            let item = server.items.iter().find(|item| item.kind == self.kind && item.name == self.name);
            item.and_then(|item| item.served()).is_some_and(|pin| pin.definition == self.pinned.definition)
        };
        if self.kind == Kind::Resource || server.record.version == self.pinned.version || still_served() {
            return Ok(());
        }
        Err(held_back(self.kind, &self.name, &self.upstream))
    }
}

#[async_trait::async_trait]
impl Body<Gateway> for Relayed {
    async fn rehearse(&self, _: &Gateway, _: &Call) -> Result<Option<String>> {
        self.check_arguments().map(|()| None)
    }

    async fn run(self: Box<Self>, gateway: &Gateway, call: &Call) -> Result<Output> {
        self.check_arguments()?;
        let starting = gateway.upstream_peer(&self.upstream, &call.standing().connection);
        let peer = tokio::time::timeout_at(call.patience().deadline.into(), starting).await.map_err(|_| {
            Code::ProviderUnavailable
                .because(format!("{} did not start in time. Nothing was sent. Try again.", self.upstream))
        })??;
        self.check_pin(gateway).await?;
        relay::run(gateway, call, &self, peer).await
    }
}
