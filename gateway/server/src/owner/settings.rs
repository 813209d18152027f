//! The rules that hold for every client.

use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Code, Effect, Mode, Need, Output, Project, Result, Spec, Tool, text};

use crate::policy::{EXPOSURE_SETTING, MODE_SETTING};
use crate::{Exposure, Gateway};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SetMode {
    mode: Mode,
}

impl Tool for SetMode {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_set_mode",
        "Set which kinds of tools clients may call: safe, also dangerous, or also admin.",
    )
    .example(r#"{"mode":"scoped"}"#);

    fn subject(&self) -> String {
        self.mode.to_string()
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        gateway.store.set_setting(MODE_SETTING, &self.mode.to_string()).await?;
        Ok(json!({ "mode": self.mode, "effectiveMode": gateway.policy().await?.mode }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SetExposure {
    exposure: Exposure,
}

impl Tool for SetExposure {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_set_exposure",
        "Set whether clients are listed the everyday tools or all that they may call.",
    )
    .example(r#"{"exposure":"gateway"}"#);

    fn subject(&self) -> String {
        self.exposure.to_string()
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        gateway.store.set_setting(EXPOSURE_SETTING, &self.exposure.to_string()).await?;
        Ok(json!({ "mode": self.exposure, "effectiveMode": gateway.policy().await?.exposure }).into())
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum BlockAction {
    List,
    Check,
    Add,
    Remove,
    Clear,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Block {
    action: BlockAction,
    /// Absolute. It need not exist.
    path: Option<PathBuf>,
}

impl Tool for Block {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_block",
        "Keep the list of files and folders that no call may touch.",
    )
    .example(r#"{"action":"list"}"#);

    fn subject(&self) -> String {
        format!("{} {}", self.action, self.path.clone().unwrap_or_default().display())
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let policy = gateway.policy().await?;
        let given = || {
            self.path
                .as_deref()
                .filter(|path| path.is_absolute())
                .ok_or_else(|| Code::InvalidArguments.because("`path` must be an absolute path."))
        };
        match self.action {
            BlockAction::List => {}
            BlockAction::Check => {
                let path = resolve(given()?);
                return Ok(json!({ "blocked": policy.blocklist.covers(&path), "path": path.to_string_lossy() }).into());
            }
            BlockAction::Add => gateway.store.block(&resolve(given()?).to_string_lossy()).await?,
            BlockAction::Remove => {
                let spellings =
                    [given()?.to_owned(), resolve(given()?)].map(|path| path.to_string_lossy().to_lowercase());
                let entries: Vec<_> =
                    policy.blocked.iter().filter(|entry| spellings.contains(&entry.to_lowercase())).cloned().collect();
                if entries.is_empty() {
                    return Err(Code::NotFound
                        .because(format!("{} is not on the blocklist.", text::quote(&given()?.to_string_lossy()))));
                }
                gateway.store.unblock(&entries).await?;
            }
            BlockAction::Clear => gateway.store.unblock(&policy.blocked).await?,
        }
        Ok(json!({ "blocklist": gateway.policy().await?.blocked }).into())
    }
}

/// Resolves the links in as much of `path` as exists, since rules judge resolved paths.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut resolved, name| {
        match name {
            Component::ParentDir => drop(resolved.pop()),
            name => resolved.push(name),
        }
        resolved.canonicalize().unwrap_or(resolved)
    })
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Exception {
    Secret,
    Read,
    Port,
    NoSandbox,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct AllowInProject {
    project_id: String,
    what: Exception,
    /// A secret's path, absolute or from the project's root; an absolute path to read; or a port.
    #[serde(default)]
    value: String,
    allowed: bool,
}

impl Tool for AllowInProject {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_allow",
        "Make an exception to a project's boundary or sandbox, or take one back.",
    )
    .example(r#"{"projectId":"demo","what":"secret","value":"tests/fixture.pem","allowed":true}"#);

    fn needs(&self) -> Vec<Need> {
        vec![Need::Sight { project_id: self.project_id.clone() }]
    }

    fn subject(&self) -> String {
        format!("{} {}", self.value, self.allowed)
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let mut project = Project {
            updated_at: call.standing().now,
            ..Project::clone(call.standing().main_project(&self.project_id)?)
        };
        let remote = project.ssh();
        // This machine's links say nothing about another host's paths.
        let resolve = |path: &Path| if remote.is_some() { path.components().collect() } else { resolve(path) };
        match self.what {
            Exception::Secret => {
                let root = project.folder().unwrap_or_default();
                let path = resolve(&root.join(&self.value));
                let path = path
                    .strip_prefix(&root)
                    .ok()
                    .filter(|inside| inside.components().all(|part| part != Component::ParentDir))
                    .ok_or_else(|| superagent_core::boundary::outside(&path))?
                    .to_string_lossy()
                    .into_owned();
                set(&mut project.allowances.allowed_secrets, path, self.allowed);
            }
            Exception::Read => {
                let (given, reads) = (Path::new(&self.value), &mut project.allowances.allowed_reads);
                let path = match &remote {
                    Some(target) if self.allowed || !reads.contains(&resolve(given)) => {
                        crate::registry::readable_on(target, given, call.standing()).await?
                    }
                    None if self.allowed => readable(given, call)?,
                    _ => resolve(given),
                };
                set(reads, path, self.allowed);
            }
            Exception::Port if remote.is_some() && self.allowed => {
                return Err(Code::UnsupportedOperation.because(
                    "The sandbox on an SSH host can't open single ports, since the gateway runs no relay there. Grant `network`, or allow `no-sandbox`.",
                ));
            }
            Exception::Port => {
                let port = self.value.trim().parse().ok().filter(|port| *port > 0);
                let port = port.ok_or_else(|| Code::InvalidArguments.because("A port is a number from 1 to 65535."))?;
                set(&mut project.allowances.allowed_ports, port, self.allowed);
            }
            Exception::NoSandbox => project.allowances.no_sandbox = self.allowed,
        }
        gateway.store.update_project(&project, false).await?;
        Ok(json!({ "project": project }).into())
    }
}

fn set<T: PartialEq>(list: &mut Vec<T>, item: T, present: bool) {
    list.retain(|listed| *listed != item);
    list.extend(present.then_some(item));
}

fn readable(given: &Path, call: &Call) -> Result<PathBuf> {
    let shown = text::quote(&given.to_string_lossy());
    let path = given
        .canonicalize()
        .ok()
        .filter(|_| given.is_absolute())
        .ok_or_else(|| Code::NotFound.because(format!("{shown} does not exist.")))?;
    if call.standing().blocklist.covers(&path) {
        return Err(Code::BlockedPath.because(format!("{shown} is in the state folder or on the blocklist.")));
    }
    if crate::registry::is_too_wide(&path) || crate::registry::holds_sockets(&path) {
        return Err(Code::InvalidArguments
            .because(format!("{shown} would undo the sandbox. Name the folder in it that is needed.")));
    }
    Ok(path)
}
