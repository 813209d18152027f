//! Starting a run's program with exactly what its call was cleared for.

use std::path::{Path, PathBuf};

use superagent_core::boundary::Access;
use superagent_core::{Call, Code, Result, text};
use superagent_host::sandbox::Backend;
use superagent_host::{Kind, Launch, Process, blocking};
use superagent_workspace::Lease;
use superagent_workspace::undo::Snapshot;

use super::Run;
use crate::order::Order;
use crate::outcome::Format;
use crate::profile::{Invocation, Profile, Task};
use crate::{Delegates, terminal};

pub struct Started {
    pub process: Process,
    pub lease: Lease,
    pub snapshot: Option<Snapshot>,
    pub format: Format,
    /// All of a headless program's standard input.
    pub input: Vec<u8>,
}

/// A run as it would be started.
pub struct Plan {
    pub invocation: Invocation,
    profile: Option<Profile>,
    folder: PathBuf,
    root: PathBuf,
}

fn task<'a>(run: &'a Run, folder: &'a Path, root: &'a Path, is_sandboxed: bool) -> Task<'a> {
    let Order { interactive, safety, skips_permissions, ref prompt, .. } = run.order;
    Task { interactive, resumes: run.resumes, safety, skips_permissions, is_sandboxed, prompt, folder, root }
}

impl Delegates {
    /// Checks all that can be checked, and changes nothing.
    pub(crate) async fn plan(&self, run: &Run, call: &Call) -> Result<Plan> {
        let (host, project, order) = (superagent_host::open(call)?, call.permit()?.project(), &run.order);
        let here = host.locate(Path::new(""), Access::See).await?;
        if here.kind != Some(Kind::Folder) {
            return Err(Code::NotFound.because(format!("`cwd` {} is not a folder.", text::quote(&run.cwd))));
        }
        let unsupported = |why: &str| Err(Code::UnsupportedOperation.because(why));
        match host.remote() {
            Some(_) if order.profile.is_some() => {
                return unsupported(
                    "A profile runs only in a local project, since its login stays on this machine. Give a command.",
                );
            }
            Some(remote) => remote.check_confinement().await?,
            None => {
                self.workspaces.sandbox.check(project).await?;
                let has_terminals =
                    project.allowances.no_sandbox || *self.workspaces.sandbox.backend().await == Backend::Namespaces;
                if order.interactive && !has_terminals {
                    return unsupported(
                        "This machine's sandbox has no terminals. Run it headless. `superagent doctor` says how to get them.",
                    );
                }
            }
        }
        let (root, folder) = (host.root().to_owned(), host.root().join(here.path).components().collect::<PathBuf>());
        let profile = order.profile.as_ref().map(|name| self.profile(name)).transpose()?;
        let invocation = match &profile {
            Some(profile) => {
                profile.invocation(&task(run, &folder, &root, !project.allowances.no_sandbox), &run.home())?
            }
            None => Invocation {
                argv: order.command.clone(),
                environment: Vec::new(),
                readable: Vec::new(),
                input: if order.interactive { Vec::new() } else { order.prompt.clone().into() },
                typed: Some(order.prompt.clone()).filter(|prompt| order.interactive && !prompt.is_empty()),
            },
        };
        Ok(Plan { invocation, profile, folder, root })
    }

    /// What the owner sees before approving it.
    pub(crate) async fn preview(&self, run: &Run, call: &Call) -> Result<String> {
        let (Plan { folder, .. }, project, order) = (self.plan(run, call).await?, call.permit()?.project(), &run.order);
        let machine = project.ssh().map(|target| format!(" on {}", target.machine())).unwrap_or_default();
        let place = text::one_line(&format!("{}{machine}", folder.to_string_lossy()));
        let rights =
            if project.allowances.no_sandbox { "no sandbox".to_owned() } else { order.capabilities().to_string() };
        let program = match &order.profile {
            Some(_) if order.skips_permissions => {
                format!("{}, with your login, the network and its own checks off", order.label())
            }
            Some(_) => format!("{}, with your login and the network", order.label()),
            None => terminal::quoted(&order.command)?,
        };
        Ok(format!("In {place}, with {rights}, as a {}:\n{program}\n\n{}", run.kind, order.prompt))
    }

    pub(crate) async fn launch(&self, run: &Run, call: &Call) -> Result<Started> {
        let (order, permit) = (&run.order, call.permit()?);
        let Plan { invocation, profile, folder, root } = self.plan(run, call).await?;
        let Invocation { mut argv, environment: own, readable, input, .. } = invocation;
        let format = profile.as_ref().filter(|_| !order.interactive).map(|profile| profile.format).unwrap_or_default();
        let (mut environment, mut shared) = (Vec::new(), Vec::new());
        if let Some(profile) = profile {
            let (run, home, is_sandboxed) = (run.clone(), run.home(), !permit.project().allowances.no_sandbox);
            environment.push(("HOME".to_owned(), home.to_string_lossy().into_owned()));
            shared.push(home.clone());
            blocking(move || {
                super::folder::make(&home)
                    .and_then(|()| profile.furnish(&task(&run, &folder, &root, is_sandboxed), &home))
            })
            .await?;
        }
        environment.extend(own);
        argv = if order.interactive { terminal::in_a_terminal(&argv)? } else { looked_up(argv) };

        let may_change_files = order.writes() || permit.project().allowances.no_sandbox;
        let snapshot =
            if may_change_files { self.workspaces.history.snapshot(call, &order.label()).await? } else { None };
        snapshot.iter().for_each(Snapshot::outlive_call);
        let launch = Launch {
            argv,
            environment,
            shared,
            readable,
            writes: order.writes(),
            network: order.network || order.profile.is_some(),
            merges_output: order.profile.is_none() || order.interactive,
            ..Launch::default()
        };
        let process = superagent_host::open(call)?.spawn(&self.workspaces.sandbox, launch).await?;
        let lease = Lease::new(call, permit, order.capabilities()).on_service(call, order.service());
        Ok(Started { process, lease, snapshot, format, input })
    }
}

/// A program that isn't there then fails as in a shell, in every kind of sandbox.
fn looked_up(argv: Vec<String>) -> Vec<String> {
    ["/bin/sh", "-c", r#"exec "$@""#, "sh"].map(String::from).into_iter().chain(argv).collect()
}
