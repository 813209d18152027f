//! `agents_providers` and `agents_spawn`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Call, Capabilities, Capability, Effect, Need, Output, Result, Service, Spec, Tool};

use super::{named, reply};
use crate::order::{Order, Safety};
use crate::runs::{Run, merged};
use crate::terminal::{SessionRequest, name_taken};
use crate::{Delegates, invalid};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Providers {}

impl Tool for Providers {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_agents_providers",
        "List the coding CLIs that a job or session can run, and whether each is installed and granted.",
    )
    .read_only(true)
    .keywords("profiles codex claude gemini opencode");

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        Ok(json!({ "providers": delegates.describe_profiles(call)? }).into())
    }
}

impl Delegates {
    pub(crate) fn describe_profiles(&self, call: &Call) -> Result<Vec<Value>> {
        let granted = |name: &str| json!({ "granted": call.standing().may_use(&Service::Delegate(name.to_owned())) });
        Ok(self.profiles()?.iter().map(|profile| merged([profile.describe(), granted(&profile.name)])).collect())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Auto,
    Headless,
    Interactive,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spawn {
    /// Unique among your sessions.
    name: String,
    /// A profile, such as codex or claude.
    provider: Option<String>,
    /// In place of `provider`: a program and its arguments.
    #[serde(default)]
    command: Vec<String>,
    /// The first message.
    #[serde(default)]
    prompt: String,
    /// Default: read_only.
    safety: Option<Safety>,
    /// `headless` runs the prompt and exits. `auto` is interactive where the program can be.
    #[serde(default)]
    mode: Mode,
    /// Pass the CLI's flag that turns its own permission checks off. The sandbox still holds.
    #[serde(default, alias = "skipPermissions")]
    skip_permissions: bool,
    /// Let a command reach the internet.
    #[serde(default)]
    network: bool,
    /// Stop it after this long without output or input. Default: 30 minutes; 0 for never.
    #[serde(alias = "idleTimeoutMs")]
    idle_timeout_ms: Option<u64>,
    /// Go on with the ended or orphaned session of this name, as it was set up but for `prompt` and `safety`.
    #[serde(default)]
    resume: bool,
}

impl Spawn {
    fn order(&self) -> Order {
        Order {
            profile: self.provider.clone().filter(|name| !name.is_empty()),
            command: self.command.clone(),
            prompt: self.prompt.clone(),
            safety: self.safety.unwrap_or_default(),
            skips_permissions: self.skip_permissions,
            network: self.network,
            interactive: self.mode != Mode::Headless,
            timeout_ms: None,
        }
    }

    async fn draft(&self, delegates: &Delegates, call: &Call) -> Result<(Run, Call)> {
        let earlier = named(delegates, call, &self.name).await;
        let draft = if self.resume {
            let earlier = earlier?;
            if earlier.status.is_live() {
                return Err(invalid("That session is running. superagent_agents_send gives it a message."));
            }
            earlier.resumed(self.prompt.clone(), self.safety, call)?
        } else {
            if let Some(own) = earlier.ok().filter(|run| run.connection == call.standing().connection) {
                return Err(name_taken(&own));
            }
            let mut order = self.order();
            if let Some(name) = order.profile.as_ref().filter(|_| self.mode == Mode::Auto) {
                order.interactive = delegates.profile(name)?.describe()["interactive"] == true;
            }
            SessionRequest { name: Some(self.name.clone()), order, idle_timeout_ms: self.idle_timeout_ms }
                .draft(call)?
        };
        draft.clear_to_steer(call).map(|call| (draft, call))
    }
}

impl Tool for Spawn {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_agents_spawn",
        "Start a coding CLI or an interactive program in a sandboxed terminal session that you can steer.\n\
         It outlives the gateway. Read it with superagent_agents_output, and type with superagent_agents_send.",
    )
    .needs(Capability::Execute)
    .keywords("codex claude subagent repl tmux")
    .example(r#"{"name":"lister","command":["ls"]}"#);

    fn capabilities(&self) -> Capabilities {
        if self.resume { Capabilities::NONE } else { self.order().capabilities() }
    }

    fn needs(&self) -> Vec<Need> {
        if self.resume { Vec::new() } else { self.order().needs() }
    }

    fn subject(&self) -> String {
        format!("{} {}", self.name, if self.resume { "resume".to_owned() } else { self.order().label() })
    }

    async fn rehearse(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
        let (draft, call) = self.draft(delegates, call).await?;
        delegates.preview(&draft, &call).await.map(Some)
    }

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        let (draft, call) = self.draft(delegates, call).await?;
        Ok(reply([delegates.open_session(draft, &call).await?.describe()]))
    }
}
