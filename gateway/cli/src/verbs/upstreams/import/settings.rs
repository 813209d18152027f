//! Finding the servers in a settings file, whichever IDE's it is.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use superagent_server::Code;

use crate::failure::{Failure, Result};
use crate::report::items;
use crate::verbs::absolute;
use crate::verbs::clients::register::{Json, SettingsFile, Syntax, Toml};

const SERVER_LISTS: [&str; 8] = [
    "/mcpServers",
    "/servers",
    "/mcp/servers",
    "/mcp.servers",
    "/settings/mcp/servers",
    "/customizations/vscode/mcp/servers",
    "/context_servers",
    "/mcp_servers",
];
const PROJECT_FOLDERS: [&str; 6] = [".vscode", ".cursor", ".zed", ".codex", ".agents", ".devcontainer"];
const MAX_SERVERS: usize = 1000;

pub struct Server {
    pub name: String,
    pub fields: Value,
}

pub struct Settings {
    pub servers: Vec<Server>,
    /// The project that the file belongs to, or else the current folder.
    pub workspace: PathBuf,
    /// Where its servers run. A user-wide file's have nothing to do with the current folder.
    pub folder: PathBuf,
    /// Codex takes `${…}` as it stands.
    pub has_variables: bool,
}

impl Settings {
    pub fn read(named: &Path) -> Result<Self> {
        let path = PathBuf::from(absolute(named)?);
        if !path.exists() {
            return Err(Failure::new(Code::NotFound, format!("There is no file {}. Check the path.", path.display())));
        }
        let file = SettingsFile::read(&path)?;
        let named_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let is_toml = named_toml || Toml.read(file.text()).is_ok();
        let syntax: &dyn Syntax = if is_toml { &Toml } else { &Json };
        let root = syntax.read(file.text()).map_err(|flaw| flaw.in_file(&path))?;
        let workspace = project_of(&path).map_or_else(std::env::current_dir, Path::canonicalize)?;

        let is_local = project_of(&path).is_some() || path.starts_with(&workspace);
        let folder = std::env::home_dir().filter(|_| !is_local).unwrap_or_else(|| workspace.clone());

        // Claude Code keeps each folder's own servers in the user's file, and those come first.
        let local = &root["projects"][&*workspace.to_string_lossy()];
        let lists = local.get("mcpServers").into_iter().chain(SERVER_LISTS.iter().filter_map(|at| root.pointer(at)));
        let mut servers: Vec<Server> = Vec::new();
        for (name, fields) in lists.filter_map(Value::as_object).flatten() {
            if servers.len() == MAX_SERVERS {
                return Err(Failure::usage(format!("The file names over {MAX_SERVERS} servers. Split it.")));
            }
            if servers.iter().all(|earlier| earlier.name != *name) {
                let mut fields = if fields.is_object() { fields.clone() } else { json!({}) };
                if local["mcpServers"].get(name).is_some() && fields["cwd"].is_null() {
                    fields["cwd"] = json!(workspace);
                }
                if items(&local["disabledMcpServers"]).contains(&json!(name)) {
                    fields["disabled"] = json!(true);
                }
                servers.push(Server { name: name.clone(), fields });
            }
        }
        Ok(Self { servers, workspace, folder, has_variables: !is_toml })
    }
}

fn project_of(file: &Path) -> Option<&Path> {
    let folder = file.parent()?;
    if file.ends_with(".mcp.json") || file.extension().is_some_and(|extension| extension == "code-workspace") {
        return Some(folder);
    }
    let project = folder.parent().filter(|_| PROJECT_FOLDERS.iter().any(|name| folder.ends_with(name)))?;
    (std::env::home_dir().as_deref() != Some(project)).then_some(project)
}
