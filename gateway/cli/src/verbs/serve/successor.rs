//! Both ends of a restart: starting the next binary with this server's arguments, and being it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use superagent_server::{ConsolePort, ConsoleServer, Handover, HttpServer, Restartable, StateDir, VERSION, Vault};

use super::{Setup, open, until_stopped};
use crate::args::{Command, Detached, Successor, TunnelRole};
use crate::failure::{Failure, Result};
use crate::report::Report;

const FLAG: &str = "--successor=";

/// This program's path. A link that it was started by is kept, since an upgrade may point that elsewhere.
pub fn own_path() -> Result<PathBuf> {
    let binary = std::env::current_exe()?;
    let typed = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let candidates = match typed.parent().is_some_and(|folder| folder != Path::new("")) {
        true => vec![std::path::absolute(&typed)?],
        false => {
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).map(|it| it.join(&typed)).collect()
        }
    };
    let real = binary.canonicalize().ok();
    Ok(candidates.into_iter().find(|it| it.is_absolute() && it.canonicalize().ok() == real).unwrap_or(binary))
}

fn arguments(role: &str) -> Vec<OsString> {
    [format!("{FLAG}{role}").into()].into_iter().chain(passed_on(std::env::args_os().skip(1))).collect()
}

/// Not the store, which may hold a password, and which the state folder remembers.
fn passed_on(own: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let mut is_store = false;
    own.filter(move |argument| {
        let word = argument.to_string_lossy();
        let is_its_value = std::mem::replace(&mut is_store, word == "--store");
        !(is_its_value || is_store || word.starts_with("--store=") || word.starts_with(FLAG))
    })
}

pub(super) fn restartable() -> Result<Restartable> {
    let mut trial_arguments = arguments("trial");
    trial_arguments.retain(|argument| argument != "--json");
    trial_arguments.insert(0, "--json".into());
    Ok(Restartable { binary: own_path()?, trial_arguments, started_at: superagent_server::now() })
}

/// Returns only if it fails.
pub(super) fn give_way(Handover { binary, console_port, parcel }: Handover) -> Failure {
    let exec = |program: &Path| match parcel.try_clone() {
        Ok(input) => {
            let mut command = std::process::Command::new(program);
            command.arg0(&binary).args(arguments(&console_port.to_string())).stdin(input).exec()
        }
        Err(error) => error,
    };
    let error = exec(&binary);
    tracing::error!("{} passed its trial and then could not be run: {error}", binary.display());
    // On Linux the running binary can still be started, whatever became of its file.
    if cfg!(target_os = "linux") { exec(Path::new("/proc/self/exe")) } else { error }.into()
}

pub async fn succeed(command: Command, role: Successor) -> Result<Report> {
    let setup = match command {
        Command::Serve(serve) => Setup::of(serve)?,
        Command::Detached(Detached::Tunnel(TunnelRole::Server { setup, .. })) => {
            serde_json::from_str(&setup).map_err(|error| Failure::usage(error.to_string()))?
        }
        _ => return Err(Failure::usage("Only a server has a successor. Run `superagent core restart`.")),
    };
    let gateway = open(setup.options).await?;
    gateway.launch(setup.workspace.as_deref()).await?;
    let Successor::Takeover { console_port } = role else {
        gateway.close().await;
        // A server reads the key, which opening the gateway need not.
        Vault::of(&StateDir::from_environment()?)?;
        return Ok(Report::new(json!({ "version": VERSION }), VERSION));
    };
    let server = HttpServer::inherit(Arc::clone(&gateway), setup.http, std::io::stdin())?;
    let console = ConsoleServer::bind(Arc::clone(&gateway), ConsolePort::IfFree(console_port)).await?;
    until_stopped(&gateway, server, console).await
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_store_is_passed_on() {
        let own = ["--store", "postgres://a:b@c/d", "serve", "--store=postgres://a:b@c/d", "-p", "1"];
        assert_eq!(super::passed_on(own.map(Into::into).into_iter()).collect::<Vec<_>>(), ["serve", "-p", "1"]);
    }
}
