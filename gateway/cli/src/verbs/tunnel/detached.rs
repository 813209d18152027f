//! The server and the supervisor as background processes: starting them, and being them.

use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_server::{Invitation, StateDir, Vault, presence};
use superagent_tunnels::{Folder, Plan, Presence, supervise};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use crate::args::TunnelRole;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Format, Report, plain};
use crate::verbs::serve::{self, Setup};

const SERVER_START_TIME: Duration = Duration::from_secs(30);

/// What `start` decided, kept encrypted for the supervisor and for `restart`.
#[derive(Serialize, Deserialize)]
pub struct Session {
    pub plan: Plan,
    pub server: Setup,
    /// The process id of the server that was started for it, which `stop` ends too. It is only compared, never signalled.
    pub own_server: Option<u64>,
    pub invitation: Invitation,
    pub ready_time: Duration,
}

impl Session {
    pub fn load(state: &StateDir, folder: &Folder) -> Result<Option<Self>> {
        Ok(Vault::of(state)?.load(&folder.file("session"))?)
    }

    pub fn save(&self, state: &StateDir, folder: &Folder) -> Result<()> {
        folder.create()?;
        Ok(Vault::of(state)?.save(&folder.file("session"), self)?)
    }

    pub fn forget(folder: &Folder) {
        let _ = std::fs::remove_file(folder.file("session"));
    }
}

/// This program again, without the variables that hold the tunnel's secrets.
fn detached(state: &StateDir, plan: &Plan) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    let secrets = plan.provider().secrets();
    for (name, value) in std::env::vars_os() {
        let value = value.to_string_lossy();
        if secrets.iter().any(|secret| !secret.is_empty() && value.trim().trim_matches(['"', '\'']) == *secret) {
            command.env_remove(name);
        }
    }
    command.env_remove("TUNNEL_TOKEN").env_remove("CONTROL_PLANE_API_KEY").env_remove("SUPERAGENT_STORE");
    command.args(["--json", "detached"]).env("SUPERAGENT_CONFIG_DIR", state.path());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

/// Returns its port once it is ready.
pub async fn start_server(state: &StateDir, session: &Session) -> Result<u16> {
    let mut command = detached(state, &session.plan)?;
    command.arg("server").arg(json!(session.server).to_string()).arg(state.folder("logs")?.join("server.log"));
    let mut server = command.stdout(Stdio::piped()).spawn()?;
    let first_line =
        async { serde_json::from_str(&BufReader::new(server.stdout.take()?).lines().next_line().await.ok()??).ok() };
    let said: Value = tokio::time::timeout(SERVER_START_TIME, first_line).await.ok().flatten().unwrap_or_default();
    if let Some(port) = said["port"].as_u64().and_then(|port| port.try_into().ok()) {
        return Ok(port);
    }
    let _ = server.kill().await;
    Err(match said["code"].as_str() {
        Some(code) => Failure::new(code, plain(&said["error"])),
        None => Failure::new("start_failed", "The server did not start. `superagent serve` will show why."),
    })
}

pub fn start_supervisor(state: &StateDir, session: &Session) -> Result<Child> {
    Ok(detached(state, &session.plan)?
        .arg("supervisor")
        .arg(session.server.http.port.to_string())
        .current_dir("/")
        .spawn()?)
}

pub async fn run(role: TunnelRole) -> Result<Report> {
    // Leaving the terminal's session is what lets it outlive the terminal.
    rustix::process::setsid().map_err(std::io::Error::from)?;
    match role {
        TunnelRole::Server { setup, .. } => {
            let setup = serde_json::from_str(&setup).map_err(|error| Failure::usage(error.to_string()))?;
            serve::http(setup, &Invitation::default(), Format::Json).await
        }
        TunnelRole::Supervisor { port } => {
            let state = StateDir::from_environment()?;
            let session =
                Session::load(&state, &state.tunnel(port))?.ok_or_else(|| Failure::usage("No tunnel was started."))?;
            supervise_here(&state, &session, &serve::interruption()?).await.map(|()| Report::default())
        }
    }
}

pub async fn supervise_here(state: &StateDir, session: &Session, stop: &CancellationToken) -> Result<()> {
    let port = session.server.http.port;
    Ok(supervise(session.plan.provider(), &state.tunnel(port), &Server { state, port }, stop).await?)
}

struct Server<'a> {
    state: &'a StateDir,
    port: u16,
}

#[async_trait]
impl superagent_tunnels::Gateway for Server<'_> {
    async fn presence(&self) -> Presence {
        presence(self.state, self.port).await
    }

    /// A server that is not there reads the status when it starts.
    async fn refresh(&self) {
        let _ = ask(self.port, "owner_refresh_tunnel", json!({})).await;
    }
}

/// One owner's call to the server on `port`. `None` if there is none.
pub async fn ask(port: u16, tool: &str, arguments: Value) -> Result<Option<Value>> {
    let Some((_, client)) = Client::servers().await?.into_iter().find(|(its, _)| *its == port) else { return Ok(None) };
    let record = client.record(tool, arguments).await;
    client.close().await;
    record.map(Some)
}

impl From<superagent_tunnels::Problem> for Failure {
    fn from(problem: superagent_tunnels::Problem) -> Self {
        Self::new(problem.code, problem.message)
    }
}
