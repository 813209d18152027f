//! Profiles: how each coding CLI is started, and what of the owner's it is given.

mod definition;
mod files;
mod program;
mod settings;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use superagent_core::{Code, Result, text};

use self::definition::{Definition, Mode};
use self::program::Program;
use crate::order::Safety;
use crate::outcome::Format;
use crate::transcript;

const PROMPT: &str = "{prompt}";
const OPTIONS: &str = "{options}";

#[derive(Clone)]
pub struct Profile {
    pub name: String,
    pub format: Format,
    definition: Definition,
}

pub struct Task<'a> {
    pub interactive: bool,
    pub resumes: bool,
    pub safety: Safety,
    pub skips_permissions: bool,
    /// False in a project whose sandbox the owner turned off.
    pub is_sandboxed: bool,
    /// May be empty when interactive.
    pub prompt: &'a str,
    /// Where it starts.
    pub folder: &'a Path,
    /// The project's.
    pub root: &'a Path,
}

pub struct Invocation {
    pub argv: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub readable: Vec<PathBuf>,
    /// All of a headless program's standard input.
    pub input: Vec<u8>,
    /// The first message, for an interactive CLI that takes none as an argument.
    pub typed: Option<String>,
}

/// The built-in profiles, under those of the owner's `profiles.toml` in `folder`.
pub fn all(folder: &Path) -> Result<Vec<Profile>> {
    let profile = |(name, definition): (String, Definition)| {
        let format = definition.format.unwrap_or_default();
        Profile { name, format, definition }
    };
    Ok(definition::load(folder)?.into_iter().map(profile).collect())
}

pub fn named(folder: &Path, name: &str) -> Result<Profile> {
    let profiles = all(folder)?;
    profiles.iter().find(|profile| profile.name.eq_ignore_ascii_case(name.trim())).cloned().ok_or_else(|| {
        let names: Vec<_> = profiles.iter().map(|profile| profile.name.as_str()).collect();
        Code::NotFound.because(format!("There is no profile {}. Use one of {}.", text::quote(name), names.join(", ")))
    })
}

impl Profile {
    fn program(&self, root: Option<&Path>) -> Option<Program> {
        Program::find(self.definition.program.as_deref().unwrap_or(&self.name), &program::search_path(), root)
    }

    pub fn is_installed(&self) -> bool {
        self.program(None).is_some()
    }

    pub fn describe(&self) -> Value {
        let Definition { headless, interactive, skip_permissions, .. } = &self.definition;
        json!({
            "name": self.name,
            "installed": self.is_installed(),
            "headless": headless.is_some(),
            "interactive": interactive.is_some(),
            "resumable": headless.iter().chain(interactive).any(|mode| mode.resume.is_some()),
            "transcript": transcript::is_understood(self.format),
            "canSkipPermissions": skip_permissions.is_some(),
        })
    }

    /// Changes nothing.
    pub fn invocation(&self, task: &Task, home: &Path) -> Result<Invocation> {
        let (mode, arguments) = self.arguments(task)?;
        let Program { mut argv, mut readable } = self.program(Some(task.root)).ok_or_else(|| {
            Code::ProviderUnavailable.because(format!(
                "`{}` is not installed on the gateway's PATH, outside the project. The owner can install it.",
                self.name
            ))
        })?;
        argv.extend(arguments);
        readable.extend(self.definition.readable.iter().flatten().map(|path| files::in_owners_home(path)));
        let unsent =
            Some(task.prompt.to_owned()).filter(|prompt| mode.prompt(task.resumes).is_empty() && !prompt.is_empty());
        let (typed, input) = if task.interactive { (unsent, None) } else { (None, unsent) };
        let environment = self.environment(task, home)?;
        Ok(Invocation { argv, environment, readable, input: input.unwrap_or_default().into(), typed })
    }

    fn arguments(&self, task: &Task) -> Result<(&Mode, Vec<String>)> {
        let unsupported = |why: &str| Code::UnsupportedOperation.because(format!("The profile `{}` {why}", self.name));
        let own = &self.definition;
        let mode = match task.interactive {
            true => own.interactive.as_ref().ok_or_else(|| unsupported("has no interactive mode. Run it headless."))?,
            false => own.headless.as_ref().ok_or_else(|| unsupported("has no headless mode. Start a session."))?,
        };
        if !mode.takes_prompt(task.resumes) && !task.prompt.is_empty() {
            return Err(unsupported("would lose this prompt. Leave it out, and send it once the screen is ready."));
        }
        let words = match task.resumes {
            true => mode.resume.as_ref().ok_or_else(|| unsupported("can't resume a conversation. Start anew."))?,
            false => &mode.start,
        };
        let options = match (task.skips_permissions, task.safety) {
            (true, _) => (own.skip_permissions.as_deref())
                .ok_or_else(|| unsupported("has no flag that skips permissions. Don't ask for one."))?,
            _ if task.is_sandboxed && own.sandboxed.is_some() => own.sandboxed.as_deref().unwrap_or_default(),
            (false, Safety::ReadOnly) => own.read_only.as_deref().unwrap_or_default(),
            (false, Safety::WorkspaceWrite) => own.workspace_write.as_deref().unwrap_or_default(),
        };
        let at = words.iter().position(|word| word == OPTIONS).unwrap_or(words.len());
        let words = words[..at].iter().chain(options).chain(words.iter().skip(at + 1));
        let mut arguments: Vec<_> = words.map(|word| task.fill(word)).collect();
        for word in mode.prompt(task.resumes).iter().filter(|_| !task.prompt.is_empty()) {
            let could_be_a_flag =
                word.starts_with(PROMPT) && task.prompt.starts_with('-') && !arguments.iter().any(|it| it == "--");
            let shield = if could_be_a_flag { " " } else { "" };
            arguments.push(format!("{shield}{}", word.replace(PROMPT, task.prompt)));
        }
        Ok((mode, arguments))
    }

    fn environment(&self, task: &Task, home: &Path) -> Result<Vec<(String, String)>> {
        let mut passed = self.definition.pass.clone().unwrap_or_default();
        for file in self.definition.files.iter().flatten() {
            passed.extend(file.variables(task)?);
        }
        let passed = passed.into_iter().filter_map(|name| std::env::var(&name).ok().map(|value| (name, value)));
        let fixed = self.definition.environment.iter().flatten();
        let fill = |value: &str| task.fill(&value.replace("{home}", &home.to_string_lossy()));
        Ok(passed.chain(fixed.map(|(name, value)| (name.clone(), fill(value)))).collect())
    }

    /// Copies the login into `home`, with the settings that the CLI needs to start unprompted.
    pub fn furnish(&self, task: &Task, home: &Path) -> Result<()> {
        self.definition.files.iter().flatten().try_for_each(|file| file.copy(task, home))
    }

    /// Transcripts stay, to be resumed from.
    pub fn remove_login(&self, home: &Path) {
        let copies = self.definition.files.iter().flatten().map(|file| &file.path);
        files::remove(home, copies.chain(self.definition.remove.iter().flatten()));
    }
}

impl Task<'_> {
    fn fill(&self, template: &str) -> String {
        let parts = template.split("{root}").map(|part| part.replace("{folder}", &self.folder.to_string_lossy()));
        parts.collect::<Vec<_>>().join(&self.root.to_string_lossy())
    }
}
