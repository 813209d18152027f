//! A repository's hooks, each run as an ordinary sandboxed command. Git itself never runs one.

use std::path::PathBuf;

use superagent_core::{Capability, Result, text};
use superagent_host::{Kind, Launch};

use super::repository::{Repository, failure, strings};

const PLAIN: &str = r#"cd "$0" && "$@" >&2"#;

/// The message goes in and out through pipes, so the gateway opens no file that a hook has had.
const ON_MESSAGE: &str = r#"cd "$0" && file=$(mktemp) && cat >"$file" || exit
hook=$1; shift; "$hook" "$file" "$@" >&2 </dev/null && cat "$file"; code=$?; rm -f "$file"; exit $code"#;

pub(super) struct Hooks<'r> {
    repository: &'r Repository<'r>,
    /// What ran, with its output, and what was skipped.
    pub report: String,
}

impl<'r> Hooks<'r> {
    pub fn of(repository: &'r Repository<'r>) -> Self {
        Self { repository, report: String::new() }
    }

    /// Those of `names` that the repository has, each with its path.
    async fn find<'n>(&self, names: &[&'n str]) -> Result<Vec<(&'n str, PathBuf)>> {
        let Repository { layout, settings, account, disk, .. } = self.repository;
        let folder = account.path(settings, "core.hookspath");
        let folder = folder.map_or(layout.common.join("hooks"), |it| layout.root.join(it));
        let paths: Vec<_> = names.iter().map(|name| folder.join(name)).collect();
        let found = disk.follow(&paths, 0).await?;
        let hooks = names.iter().copied().zip(paths).zip(found);
        let runnable =
            hooks.filter(|(_, found)| found.as_ref().is_some_and(|it| it.kind == Kind::File && it.is_executable));
        Ok(runnable.map(|(hook, _)| hook).collect())
    }

    fn may_run(&self) -> bool {
        self.repository.call.permit().is_ok_and(|permit| permit.capabilities().contains(Capability::Execute))
    }

    pub async fn preview(&self, names: &[&str]) -> Result<String> {
        let fate = if self.may_run() { "runs in the sandbox" } else { "is skipped" };
        Ok(self.find(names).await?.iter().map(|(name, _)| format!("The {name} hook {fate}.\n")).collect())
    }

    pub async fn run(&mut self, name: &str, arguments: &[&str], input: &str) -> Result<()> {
        self.run_in(PLAIN, name, arguments, input).await.map(drop)
    }

    /// Returns the message as the hook left it.
    pub async fn run_on_message(&mut self, name: &str, arguments: &[&str], message: String) -> Result<String> {
        Ok(self.run_in(ON_MESSAGE, name, arguments, &message).await?.unwrap_or(message))
    }

    async fn run_in(&mut self, script: &str, name: &str, arguments: &[&str], input: &str) -> Result<Option<String>> {
        let Some((_, hook)) = self.find(&[name]).await?.pop() else { return Ok(None) };
        if !self.may_run() {
            self.report += &format!("The {name} hook was skipped: hooks run only with `execute`.\n");
            return Ok(None);
        }
        let Repository { workspaces, call, layout, .. } = self.repository;
        let (root, hook) = (layout.root.to_string_lossy(), hook.to_string_lossy());
        let writes = call.permit()?.capabilities().contains(Capability::Write);
        let argv = strings(&[&["sh", "-c", script, &root, &hook], arguments].concat());
        let snapshot = if writes { workspaces.history.snapshot(call, &format!("{name} hook")).await? } else { None };
        let finished = self.repository.launch(Launch { argv, writes, ..Launch::default() }, input.into()).await;
        if let Some(snapshot) = snapshot {
            snapshot.finish().await;
        }
        let finished = finished?;
        if finished.code != 0 || finished.cut {
            return Err(failure(&format!("The {name} hook"), &finished));
        }
        let said = text::abridge(&String::from_utf8_lossy(&finished.stderr), 4000);
        self.report += &format!("The {name} hook passed.\n{said}");
        Ok(Some(String::from_utf8_lossy(&finished.stdout).into_owned()))
    }
}
