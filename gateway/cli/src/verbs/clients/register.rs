//! `mcp register`: our entry in each IDE's settings.

mod entry;
mod file;
mod ides;
mod json;
mod toml;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;
use superagent_server::Code;

use self::entry::Launcher;
pub use self::entry::Syntax;
pub use self::file::SettingsFile;
use self::ides::{IDES, Places, Profile};
pub use self::json::Json;
pub use self::toml::Toml;
use crate::args::{Ide, Register};
use crate::failure::{Failure, Result};
use crate::report::Report;
use crate::verbs::absolute;

/// Where the predecessor always registered.
const FALLBACK: Ide = Ide::Antigravity;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Added,
    Updated,
    Unchanged,
    Removed,
    Absent,
}

#[derive(Serialize)]
struct Outcome {
    id: &'static str,
    #[serde(skip)]
    ide: &'static Profile,
    path: String,
    change: Change,
    backup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

pub fn run(options: &Register) -> Result<Report> {
    let places = Places::from_environment()?;
    let folder = (options.project || !options.remove).then(|| workspace(options, &places)).transpose()?;
    let launcher = folder.as_deref().filter(|_| !options.remove);
    let launcher = launcher.map(|folder| Launcher::new(folder, options.launch.allow_dangerous)).transpose()?;
    let (ides, choice) = choose(options, &places);

    // One IDE's broken file is no reason to leave the others out.
    let (mut outcomes, mut failures) = (Vec::new(), Vec::new());
    for ide in ides {
        let path = ide.file(&places, folder.as_deref().filter(|_| options.project));
        match path.and_then(|path| apply(ide, &path, launcher.as_ref(), options)) {
            Ok(outcome) => outcomes.push(outcome),
            Err(failure) => failures.push(failure),
        }
    }
    let mut lines: Vec<_> = choice.into_iter().chain(outcomes.iter().map(Outcome::describe)).collect();
    if let Some(first) = failures.first() {
        let all = failures.iter().map(|failure| failure.message.clone()).chain(lines).collect::<Vec<_>>();
        return Err(Failure::new(&first.code, all.join("\n")).with("clients", json!(outcomes)));
    }
    lines.extend(launcher.as_ref().map(Launcher::describe));
    lines.extend(options.dry_run.then(|| "This was a dry run: nothing was written.".to_owned()));
    let workspace = folder.as_deref().map(Path::to_string_lossy);
    Ok(Report::new(json!({ "clients": outcomes, "workspace": workspace, "dryRun": options.dry_run }), lines.join("\n")))
}

/// The IDEs to change, and why those, if the owner named none.
fn choose(options: &Register, places: &Places) -> (Vec<&'static Profile>, Option<String>) {
    let only = |wanted| IDES.iter().filter(|profile| profile.ide == wanted).collect();
    if let Some(ide) = options.client {
        return (only(ide), None);
    }
    let possible = IDES.iter().filter(|ide| !options.project || ide.project_file.is_some());
    let found: Vec<_> = possible.filter(|ide| options.remove || ide.is_installed(places)).collect();
    if options.remove {
        (found, None)
    } else if found.is_empty() {
        let why =
            "No IDE was found, so this is for Antigravity. For another, name it: `superagent mcp register cursor`.";
        (only(FALLBACK), Some(why.to_owned()))
    } else {
        let titles: Vec<_> = found.iter().map(|ide| ide.title).collect();
        (found, Some(format!("Found {}.", titles.join(", "))))
    }
}

fn workspace(options: &Register, places: &Places) -> Result<PathBuf> {
    let named = options.launch.workspace.as_deref();
    let typed = absolute(named.unwrap_or(Path::new(".")))?;
    let folder = Path::new(&typed).canonicalize().map_err(|error| {
        Failure::new(Code::NotFound, format!("The folder {typed} can't be found: {error}. Name another with -w."))
    })?;
    let is_too_wide = folder.parent().is_none() || places.home.canonicalize().is_ok_and(|it| it.starts_with(&folder));
    if !folder.is_dir() {
        Err(Failure::usage(format!("{typed} is not a folder. Name the project's folder with -w.")))
    } else if is_too_wide && named.is_none() {
        Err(Failure::usage(format!("{} holds more than a project. Name one with -w.", folder.display())))
    } else {
        Ok(folder)
    }
}

/// With no `launcher`, takes the entry out.
fn apply(ide: &'static Profile, path: &Path, launcher: Option<&Launcher>, options: &Register) -> Result<Outcome> {
    let file = SettingsFile::read(path)?;
    let (text, change) = entry::edit(file.text(), ide, launcher).map_err(|flaw| flaw.in_file(path))?;
    let mut outcome = Outcome { id: ide.name, ide, path: path.display().to_string(), change, backup: None, diff: None };
    match change {
        Change::Unchanged | Change::Absent => {}
        _ if options.dry_run => outcome.diff = Some(file.diff(&text)),
        _ => {
            let mode_if_new = if options.project { 0o644 } else { 0o600 };
            outcome.backup = file.replace(&text, ide.name, mode_if_new)?.map(|backup| backup.display().to_string());
        }
    }
    Ok(outcome)
}

impl Outcome {
    fn describe(&self) -> String {
        let Self { ide: Profile { title, next_step, .. }, path, .. } = self;
        if let Some(diff) = &self.diff {
            return format!("{title}: {path} would change.\n{}", diff.replace("\r\n", "\n"));
        }
        let backup = self.backup.as_ref().map(|backup| format!("\n  The file as it was: {backup}")).unwrap_or_default();
        match self.change {
            Change::Added => format!("{title}: added to {path}.{backup}\n  {next_step}"),
            Change::Updated => format!("{title}: the earlier entry in {path} is replaced.{backup}\n  {next_step}"),
            Change::Unchanged => format!("{title}: already in {path}."),
            Change::Removed => format!("{title}: removed from {path}.{backup}"),
            Change::Absent => format!("{title}: no entry in {path}."),
        }
    }
}
