//! What a client asks to have run, and what that takes from the gate.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use superagent_core::{Capabilities, Capability, Code, Need, Result, Service, text};

use crate::invalid;

/// With a plan and a checklist added, it still fits in one argument of a program.
pub const PROMPT_BYTES: usize = 48 << 10;
const COMMAND_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
pub enum Safety {
    #[default]
    #[serde(alias = "read-only")]
    ReadOnly,
    #[serde(alias = "workspace-write")]
    WorkspaceWrite,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Order {
    /// Either this, or `command`.
    pub profile: Option<String>,
    pub command: Vec<String>,
    pub prompt: String,
    pub safety: Safety,
    /// The client asked for the CLI's own flag that turns its questions off.
    pub skips_permissions: bool,
    /// Asked for by a command. A profile always has it.
    pub network: bool,
    /// It gets a terminal, and takes input.
    pub interactive: bool,
    pub timeout_ms: Option<u64>,
}

impl Order {
    pub fn capabilities(&self) -> Capabilities {
        let network = (self.network && self.profile.is_none()).then_some(Capability::Network);
        [Capability::Execute].into_iter().chain(self.writes().then_some(Capability::Write)).chain(network).collect()
    }

    pub fn needs(&self) -> Vec<Need> {
        self.service().map(Need::Service).into_iter().collect()
    }

    /// A name that is no service's is no profile's either, so nothing runs without this grant.
    pub fn service(&self) -> Option<Service> {
        Service::delegate(self.profile.as_ref()?).ok()
    }

    pub fn writes(&self) -> bool {
        self.safety == Safety::WorkspaceWrite
    }

    /// The profile or the program alone: a prompt or an argument may hold a secret.
    pub fn label(&self) -> String {
        let name = self.service().map(|service| service.name().to_owned()).or_else(|| self.command.first().cloned());
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./+".contains(c);
        name.filter(|name| name.len() <= 200 && name.chars().all(is_plain)).unwrap_or_else(|| "custom".to_owned())
    }

    pub fn time_limit(&self, usual: Duration) -> Duration {
        self.timeout_ms.filter(|ms| *ms > 0).map_or(usual, Duration::from_millis)
    }

    pub fn check(&self, longest: Duration) -> Result<()> {
        let too_large = |what: &str, most: usize| {
            Code::TooLarge.because(format!("{what} is over {} KiB. Put it in a file, and name that.", most >> 10))
        };
        match (&self.profile, &self.command[..]) {
            (None, []) => Err(invalid("Name a profile, such as `codex`, or give a command.")),
            (Some(name), [_, ..]) => Err(invalid(format!(
                "The profile {} fixes its program, arguments and environment. Leave those out, or the profile.",
                text::quote(name)
            ))),
            (Some(name), []) if self.service().is_none() => Service::delegate(name).map(drop),
            (Some(_), []) if !self.interactive && self.prompt.trim().is_empty() => Err(invalid("`prompt` is missing.")),
            _ if self.prompt.len() > PROMPT_BYTES => Err(too_large("The prompt", PROMPT_BYTES)),
            (_, words) if words.iter().map(|word| word.len() + 1).sum::<usize>() > COMMAND_BYTES => {
                Err(too_large("The command", COMMAND_BYTES))
            }
            (_, words) if words.iter().chain([&self.prompt]).any(|text| text.contains('\0')) => {
                Err(invalid("The command or the prompt has a NUL character."))
            }
            _ if self.time_limit(longest) > longest => {
                Err(invalid(format!("The time limit is at most {} ms. Give a lower one.", longest.as_millis())))
            }
            _ => Ok(()),
        }
    }
}
