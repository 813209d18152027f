//! The format of `profiles.toml`, which the built-in profiles are written in too.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;
use superagent_core::{Code, Result, Service, ToolError, text};

use super::files::{self, File, Inside};
use crate::outcome::Format;

const BUILT_IN: &str = include_str!("built-in.toml");
const OWNERS_FILE: &str = "profiles.toml";

/// All is optional, so that the owner can replace one key of a built-in profile.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub program: Option<String>,
    pub format: Option<Format>,
    pub headless: Option<Mode>,
    pub interactive: Option<Mode>,
    pub read_only: Option<Vec<String>>,
    pub workspace_write: Option<Vec<String>>,
    /// In place of both, for a CLI whose own sandbox can't start inside ours.
    pub sandboxed: Option<Vec<String>>,
    pub skip_permissions: Option<Vec<String>>,
    pub environment: Option<BTreeMap<String, String>>,
    pub pass: Option<Vec<String>>,
    pub readable: Option<Vec<String>>,
    pub files: Option<Vec<File>>,
    /// Where the CLI makes copies of its own of the login.
    pub remove: Option<Vec<Inside>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mode {
    #[serde(default)]
    pub start: Vec<String>,
    pub resume: Option<Vec<String>>,
    /// Without it the prompt is standard input, or is typed.
    #[serde(default)]
    prompt: Vec<String>,
    /// In place of `prompt`, on resuming.
    resume_prompt: Option<Vec<String>>,
    /// When the CLI would lose a prompt, so that it is better refused.
    #[serde(default)]
    no_prompt_on: Vec<Step>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Start,
    Resume,
}

impl Mode {
    pub fn takes_prompt(&self, resumes: bool) -> bool {
        !self.no_prompt_on.contains(if resumes { &Step::Resume } else { &Step::Start })
    }

    pub fn prompt(&self, resumes: bool) -> &[String] {
        self.resume_prompt.as_deref().filter(|_| resumes).unwrap_or(&self.prompt)
    }
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match Service::delegate(&name).map_err(|error| error.message)?.name() {
            "custom" => Err("`custom` stands for an explicit command, and can't be a profile's name".to_owned()),
            name => Ok(Self(name.to_owned())),
        }
    }
}

impl Definition {
    fn over(self, base: Self) -> Self {
        Self {
            program: self.program.or(base.program),
            format: self.format.or(base.format),
            headless: self.headless.or(base.headless),
            interactive: self.interactive.or(base.interactive),
            read_only: self.read_only.or(base.read_only),
            workspace_write: self.workspace_write.or(base.workspace_write),
            sandboxed: self.sandboxed.or(base.sandboxed),
            skip_permissions: self.skip_permissions.or(base.skip_permissions),
            environment: self.environment.or(base.environment),
            pass: self.pass.or(base.pass),
            readable: self.readable.or(base.readable),
            files: self.files.or(base.files),
            remove: self.remove.or(base.remove),
        }
    }
}

pub fn load(folder: &Path) -> Result<BTreeMap<String, Definition>> {
    let owners = match files::read(&folder.join(OWNERS_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| faulty(&format!("can't be read: {error}")))?,
    };
    let mut all = BTreeMap::new();
    for (Name(name), definition) in parse(BUILT_IN)?.into_iter().chain(parse(&String::from_utf8_lossy(&owners))?) {
        let base = all.remove(&name).unwrap_or_default();
        all.insert(name, definition.over(base));
    }
    Ok(all)
}

fn parse(source: &str) -> Result<BTreeMap<Name, Definition>> {
    let source = source.trim_start_matches('\u{feff}');
    toml_edit::de::from_str(source).map_err(|error| {
        let line = text::clip(source, error.span().map_or(0, |span| span.start)).matches('\n').count() + 1;
        // A client reads this, and a value in the wrong place may be a key.
        let fault = match error.message().split_once(", expected ") {
            Some((found, expected)) if found.contains('"') => format!("expected {expected}"),
            _ => error.message().trim_end_matches('.').to_owned(),
        };
        faulty(&format!("has a fault in line {line}: {}", text::one_line(&text::abridge(&fault, 400))))
    })
}

fn faulty(what: &str) -> ToolError {
    Code::ProviderUnavailable.because(format!("The owner's {OWNERS_FILE} {what}. The owner can correct it."))
}
