//! Adding other MCP servers, and accepting what they change.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_auth::sha256;
use superagent_core::{Call, Code, Effect, OWNER, Object, Output, Result, Spec, Tool, ToolError};
use superagent_store::{Settings, Upstream};
use superagent_upstream::{Extent, Inventory, Pool, State, Transport};

use crate::catalog::{Entry, Kind};
use crate::upstreams::pins::{self, Item};
use crate::upstreams::{Server, check_name};
use crate::{Gateway, Vault};

const MAX_UPSTREAMS: usize = 200;

pub(super) fn tools() -> Vec<Entry> {
    vec![
        Entry::of::<Add>(),
        Entry::of::<List>(),
        Entry::of::<Remove>(),
        Entry::of::<Configure>(),
        Entry::of::<Refresh>(),
        Entry::of::<Accept>(),
        Entry::of::<Reconnect>(),
    ]
}

fn row(gateway: &Gateway, server: &Server) -> Value {
    let Upstream { name, settings, .. } = &server.record;
    let served = || server.items.iter().filter_map(|item| Some((item, &item.served()?.public)));
    let count = |kind| served().filter(|(item, _)| item.kind == kind).count();
    let is_as_asked = |item: &Item, public: &str| match item.kind {
        Kind::Tool | Kind::Prompt if settings.prefix => public == format!("{name}_{}", item.name),
        _ => public == item.name,
    };
    let renamed = served().filter(|(item, public)| !is_as_asked(item, public));
    let transport = server.reach().ok().map(|reach| &reach.transport);
    json!({
        "id": name,
        "type": transport.map(|it| if matches!(it, Transport::Stdio { .. }) { "stdio" } else { "http" }),
        "target": transport.map(Transport::summary),
        "prefix": settings.prefix,
        "trustAnnotations": settings.trust_annotations,
        "interactive": settings.interactive,
        "tools": count(Kind::Tool),
        "prompts": count(Kind::Prompt),
        "resources": count(Kind::Resource),
        "templates": count(Kind::Template),
        "held": server.items.iter().filter(|item| item.is_held()).count(),
        "renamed": renamed.map(|(item, public)| json!({ "name": item.name, "as": public })).collect::<Vec<_>>(),
        "stats": gateway.upstreams.pool.stats(name),
    })
}

/// The owner does not wait out a backoff.
async fn ask_afresh(pool: &Pool, reach: &superagent_upstream::Upstream) -> Result<Inventory> {
    if pool.stats(&reach.name).state == State::Backoff {
        pool.stop(&reach.name).await;
    }
    let asked = async { pool.peer(reach, OWNER).await?.inventory(Extent::All).await };
    asked.await.map_err(|error| with_last_words(error, pool, &reach.name))
}

fn with_last_words(error: ToolError, pool: &Pool, name: &str) -> ToolError {
    match (error.message.split_once(" The owner can see its last words"), pool.stats(name).last_words) {
        (Some((what, _)), Some(words)) => error.code.because(format!("{what} Its log ends: `{words}`.")),
        _ => error,
    }
}

async fn report(gateway: &Gateway, name: &str) -> Result<Output> {
    Ok(json!({ "upstream": row(gateway, &*gateway.upstream(name).await?) }).into())
}

/// What is held back, and a digest by which the owner accepts exactly that.
fn changes(items: &[Item]) -> (Value, String) {
    let changes: Value = items.iter().filter_map(Item::change).collect();
    let digest = sha256(&changes.to_string());
    (changes, digest)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Add {
    name: String,
    /// `type` stdio with `command`, `args`, `env` and `cwd`, or http with `url`, `headers` and `oauth`.
    #[schemars(with = "Object")]
    transport: Transport,
    /// False keeps its tools' names. Default: true.
    prefix: Option<bool>,
    #[serde(default)]
    trust_annotations: bool,
    #[serde(default)]
    interactive: bool,
}

impl Tool for Add {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_add_upstream",
        "Add an MCP server, and pin what it offers. That grants it to nobody.",
    )
    .example(r#"{"name":"docs","transport":{"type":"stdio","command":"docs-server","args":[],"env":{}}}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let (name, offered) = (check_name(&self.name)?, gateway.offered().await?);
        if offered.server(&name).is_ok() {
            return Err(Code::AlreadyExists
                .because(format!("The name {name} is taken. Remove that upstream, or choose another.")));
        }
        if offered.servers.len() >= MAX_UPSTREAMS {
            return Err(Code::TooLarge.because(format!("There are {MAX_UPSTREAMS} upstreams already. Remove one.")));
        }
        let Self { transport, prefix, trust_annotations, interactive, .. } = self;
        let settings = Settings { prefix: prefix.unwrap_or(true), trust_annotations, interactive };
        let sealed = Vault::of(&gateway.state)
            .map_err(ToolError::internal)?
            .seal_text(&transport)
            .map_err(ToolError::internal)?;
        let (pool, reach) =
            (&gateway.upstreams.pool, superagent_upstream::Upstream { name: name.clone(), transport, interactive });
        let inventory = ask_afresh(pool, &reach).await;
        pool.stop(&name).await;

        let (mut items, mut names) = (Vec::new(), gateway.offered().await?.names_for(&name, settings.prefix));
        pins::compare(&mut items, &inventory?, &mut names);
        pins::accept(&mut items, &mut names);
        gateway.store.add_upstream(&name, settings, &sealed, &json!(items).to_string()).await?;
        report(gateway, &name).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {}

impl Tool for List {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_list_upstreams",
        "List the upstreams, with this process's figures for each.",
    )
    .read_only(true);

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let rows: Vec<_> = gateway.offered().await?.servers.iter().map(|server| row(gateway, server)).collect();
        Ok(json!({ "upstreams": rows }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remove {
    name: String,
}

impl Tool for Remove {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_remove_upstream",
        "Stop and remove an upstream, and end its grants.",
    )
    .example(r#"{"name":"docs"}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let (name, known) = (check_name(&self.name)?, gateway.upstream(&self.name).await);
        if known.is_ok() {
            gateway.store.remove_upstream(&name).await?;
        }
        // Also one that another process has just removed.
        gateway.upstreams.pool.stop(&name).await;
        known?;
        Ok(json!({ "removed": name }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Configure {
    name: String,
    trust_annotations: Option<bool>,
    interactive: Option<bool>,
}

impl Tool for Configure {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_configure_upstream",
        "Set whether an upstream's annotations are trusted, and whether it may ask clients for input.",
    )
    .example(r#"{"name":"docs","trustAnnotations":true}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let server = gateway.upstream(&self.name).await?;
        let mut record = server.record.clone();
        let Settings { trust_annotations, interactive, .. } = &mut record.settings;
        *trust_annotations = self.trust_annotations.unwrap_or(*trust_annotations);
        *interactive = self.interactive.unwrap_or(*interactive);
        gateway.store.update_upstream(&record, &json!(server.items).to_string()).await?;
        report(gateway, &record.name).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Refresh {
    name: String,
}

impl Tool for Refresh {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_refresh_upstream",
        "Ask an upstream what it offers now, and show how that differs from what is pinned.",
    )
    .example(r#"{"name":"docs"}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let server = gateway.upstream(&self.name).await?;
        let name = &server.record.name;
        gateway.take_in(name, &ask_afresh(&gateway.upstreams.pool, server.reach()?).await?).await?;
        let server = gateway.upstream(name).await?;
        let (changes, digest) = changes(&server.items);
        Ok(json!({ "upstream": row(gateway, &server), "changes": changes, "digest": digest }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Accept {
    name: String,
    /// From the refresh that showed the changes.
    digest: String,
}

impl Tool for Accept {
    type Context = Gateway;

    const SPEC: Spec =
        Spec::new(Effect::Owner, "superagent_owner_accept_upstream", "Pin the changes that a refresh showed.")
            .example(r#"{"name":"docs","digest":"9f86d0"}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let name = gateway.upstream(&self.name).await?.record.name.clone();
        let accept = |items: &mut Vec<Item>, names: &mut _| {
            if changes(items).1 != self.digest {
                return Err(Code::FileChanged
                    .because(format!("{name} has changed again. Nothing was accepted. Refresh it once more.")));
            }
            pins::accept(items, names);
            Ok(())
        };
        gateway.revise_upstream(&name, accept).await?;
        report(gateway, &name).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reconnect {
    name: String,
}

impl Tool for Reconnect {
    type Context = Gateway;

    const SPEC: Spec =
        Spec::new(Effect::Owner, "superagent_owner_reconnect_upstream", "Stop an upstream and start it again at once.")
            .example(r#"{"name":"docs"}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let known = gateway.upstream(&self.name).await;
        // Also one that another process has just removed.
        gateway.upstreams.pool.stop(&check_name(&self.name)?).await;
        let name = &known?.record.name;
        gateway
            .upstream_peer(name, OWNER)
            .await
            .map_err(|error| with_last_words(error, &gateway.upstreams.pool, name))?;
        report(gateway, name).await
    }
}
