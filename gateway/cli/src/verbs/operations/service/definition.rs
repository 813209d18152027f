//! What a service runs, whichever manager runs it.

use std::path::Path;

use serde_json::json;
use superagent_server::{StateDir, expand_home};

use crate::args::Serve;
use crate::failure::{Failure, Result};
use crate::report::Report;
use crate::verbs::serve::{Setup, own_path};
use crate::verbs::{absolute, as_owner};

/// Settings that hold no secret, and so may stand in the file.
const CARRIED: [&str; 6] = [
    "PATH",
    "SUPERAGENT_APPROVAL_WAIT",
    "SUPERAGENT_LOG",
    "SUPERAGENT_LOG_FORMAT",
    "SUPERAGENT_MCP_TOOL_EXPOSURE",
    "SUPERAGENT_SANDBOX",
];

/// No text in it has a control character.
pub(super) struct Definition {
    pub binary: String,
    pub arguments: Vec<String>,
    pub port: u16,
    pub folder: String,
    pub state: String,
    pub environment: Vec<(&'static str, String)>,
}

impl Definition {
    pub async fn of(serve: &Serve, state: &StateDir) -> Result<Self> {
        if serve.port == 0 {
            return Err(Failure::usage("A service needs the same port at each start. Pass another --port than 0."));
        }
        // A variable that `serve` would refuse is refused now.
        Setup::of(Serve::defaults()?)?;
        let mut arguments = arguments(serve);
        let folder = match &serve.launch.workspace {
            None => absolute(&std::env::current_dir()?)?,
            Some(workspace) => {
                arguments.push(format!("--workspace={}", folder_or_project(workspace).await?));
                "/".to_owned()
            }
        };
        let (binary, state) = (absolute(&own_path()?)?, absolute(state.path())?);
        let carried = CARRIED.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
        let environment: Vec<_> = carried.chain([("SUPERAGENT_CONFIG_DIR", state.clone())]).collect();
        let texts = [&binary, &folder].into_iter().chain(&arguments).chain(environment.iter().map(|(_, value)| value));
        if let Some(text) = texts.into_iter().find(|text| text.contains(char::is_control)) {
            return Err(Failure::usage(format!("{text:?} has a control character, which a service can't. Rename it.")));
        }
        Ok(Self { binary, arguments, port: serve.port, folder, state, environment })
    }
}

fn arguments(serve: &Serve) -> Vec<String> {
    let mut arguments = vec![
        "serve".to_owned(),
        "--no-credentials".to_owned(),
        format!("--port={}", serve.port),
        format!("--mcp-auth={}", serve.mcp_auth),
        format!("--rate-limit={}", serve.rate_limit),
        format!("--refresh-grace={}ms", serve.refresh_grace.as_millis()),
    ];
    arguments.extend(serve.launch.allow_dangerous.then(|| "--allow-dangerous".to_owned()));
    arguments.extend(serve.sessions.then(|| "--sessions".to_owned()));
    arguments.extend(serve.console_port.map(|port| format!("--console-port={port}")));
    arguments.extend(serve.public_url.iter().map(|url| format!("--public-url={url}")));
    arguments.extend(serve.audience_alias.iter().map(|url| format!("--audience-alias={url}")));
    arguments.extend(serve.allow_origin.iter().map(|origin| format!("--allow-origin={origin}")));
    arguments
}

async fn folder_or_project(workspace: &Path) -> Result<String> {
    if expand_home(workspace).is_dir() {
        return absolute(workspace);
    }
    let id = workspace.to_string_lossy().into_owned();
    let found = as_owner(async |client| {
        client.record("get_project", json!({ "projectId": id })).await.map(|_| Report::default())
    });
    let neither = format!("{id} is neither a folder nor a project. `superagent mcp project list` shows those.");
    found.await.map_err(|_| Failure::new(superagent_server::Code::NotFound, neither))?;
    Ok(id)
}
