//! What our entry says, and which of its keys are ours to change.

use std::path::Path;

use serde_json::{Value, json};

use super::Change;
use super::ides::{Profile, on_path, variable};
use crate::failure::{Failure, Result};

const NAME: &str = "superagent";
const STATE_VARIABLE: &str = "SUPERAGENT_CONFIG_DIR";
/// The keys by which the IDEs name a remote server. None takes one beside a command.
const URL_KEYS: [&str; 2] = ["url", "serverUrl"];

/// Edits a settings file's text, and leaves the rest of it as it is.
pub trait Syntax {
    fn read(&self, text: &str) -> Result<Value, Flaw>;
    fn has(&self, text: &str, path: &[&str]) -> Result<bool, Flaw>;
    /// Makes any missing parents. If the value is there already, the text comes back unchanged.
    fn set(&self, text: &str, path: &[&str], value: &Value) -> Result<String, Flaw>;
    fn remove(&self, text: &str, path: &[&str]) -> Result<String, Flaw>;
}

/// Why a file is left alone.
#[derive(Debug)]
pub struct Flaw {
    line: Option<usize>,
    what: String,
}

impl Flaw {
    pub fn new(what: impl ToString) -> Self {
        Self { line: None, what: what.to_string() }
    }

    pub fn at(text: &[u8], offset: usize, what: impl ToString) -> Self {
        Self { line: Some(1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()), ..Self::new(what) }
    }

    pub fn in_file(self, path: &Path) -> Failure {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        let what = self.what.trim_end().trim_end_matches('.');
        let message = format!("{}{line}: {what}. The file is untouched. Mend it, and run this again.", path.display());
        Failure::new("invalid_config", message).with("line", json!(self.line))
    }
}

/// How an IDE starts us. It does so from any folder and with few variables, so all is spelled out.
pub struct Launcher {
    program: String,
    workspace: String,
    allow_dangerous: bool,
    state: Option<String>,
}

impl Launcher {
    pub fn new(workspace: &Path, allow_dangerous: bool) -> Result<Self> {
        let binary = std::env::current_exe()?.canonicalize()?;
        // A package manager's link outlives an upgrade, where the file behind it doesn't.
        let link = on_path(NAME).into_iter().find(|link| link.canonicalize().is_ok_and(|target| target == binary));
        Ok(Self {
            program: literal(&link.unwrap_or(binary))?,
            workspace: literal(workspace)?,
            allow_dangerous,
            state: variable(STATE_VARIABLE).as_deref().map(literal).transpose()?,
        })
    }

    pub fn describe(&self) -> String {
        if self.allow_dangerous {
            format!("The entry lets the IDE read, edit and run commands in {}.", self.workspace)
        } else {
            format!("The entry shares {}. For edits and commands, add --allow-dangerous.", self.workspace)
        }
    }

    fn fields(&self, ide: &Profile) -> Vec<(&'static str, Value)> {
        let mut arguments = vec!["--client", ide.name, "-w", &self.workspace];
        arguments.extend(self.allow_dangerous.then_some("--allow-dangerous"));
        arguments.push("--mcp");
        let kind = ide.is_typed.then(|| ("type", json!("stdio")));
        kind.into_iter().chain([("command", json!(self.program)), ("args", json!(arguments))]).collect()
    }
}

fn literal(path: &Path) -> Result<String> {
    path.to_str().filter(|text| !text.contains("${")).map(str::to_owned).ok_or_else(|| {
        Failure::usage(format!(
            "An IDE would misread {}: it is not UTF-8, or holds `${{`, which starts a variable. Rename it.",
            path.display()
        ))
    })
}

/// `text` with the entry as `launcher` has it, or with no entry.
pub fn edit(text: &str, ide: &Profile, launcher: Option<&Launcher>) -> Result<(String, Change), Flaw> {
    let entry = [ide.key, NAME];
    Ok(match (launcher, ide.syntax.has(text, &entry)?) {
        (None, false) => (text.to_owned(), Change::Absent),
        (None, true) => (ide.syntax.remove(text, &entry)?, Change::Removed),
        (Some(launcher), false) => {
            let env = launcher.state.as_ref().map(|state| ("env", json!({ STATE_VARIABLE: state })));
            (ide.syntax.set(text, &entry, &launcher.fields(ide).into_iter().chain(env).collect())?, Change::Added)
        }
        (Some(launcher), true) => {
            let updated = update(text, ide, launcher)?;
            let change = if updated == text { Change::Unchanged } else { Change::Updated };
            (updated, change)
        }
    })
}

fn update(text: &str, ide: &Profile, launcher: &Launcher) -> Result<String, Flaw> {
    let Profile { syntax, key, .. } = *ide;
    for url in URL_KEYS {
        if syntax.has(text, &[key, NAME, url])? {
            return Err(Flaw::new(format!("`{NAME}` is a remote server there: rename it, or drop it with --remove")));
        }
    }
    let mut text = text.to_owned();
    for (field, value) in launcher.fields(ide) {
        text = syntax.set(&text, &[key, NAME, field], &value)?;
    }
    // Left behind, it would have the IDE use another state folder than the owner's commands do.
    let state = [key, NAME, "env", STATE_VARIABLE];
    match &launcher.state {
        Some(folder) => syntax.set(&text, &state, &json!(folder)),
        None => syntax.remove(&text, &state),
    }
}
