//! One server's entry, in any IDE's spelling.

use std::path::Path;

use serde_json::Value;
use superagent_server::{Code, expand_home};

use super::settings::{Server, Settings};
use crate::failure::{Failure, Result};
use crate::report::{items, plain};
use crate::verbs::clients::register::SettingsFile;
use crate::verbs::upstreams::transport::{Pairs, Transport};
use crate::verbs::upstreams::variables::{expand, from_environment};

/// The code of a reason that is no failure.
pub const SKIPPED: &str = "skipped";

impl Server {
    pub fn transport(&self, settings: &Settings) -> Result<Transport> {
        let skip = |why| Err(Failure::new(SKIPPED, why));
        let kind = self.fields.get("type").or_else(|| self.fields.get("transport")).and_then(Value::as_str);
        let kind = kind.unwrap_or_default().to_ascii_lowercase();
        if self.fields["disabled"] == true || self.fields["enabled"] == false {
            return skip("It is disabled there.");
        }
        let ends_in_sse = self.address().is_some_and(|address| address.trim_end_matches('/').ends_with("/sse"));
        match (self.command(), self.url()) {
            _ if kind == "sse" || kind.is_empty() && ends_in_sse => skip(
                "It uses the legacy SSE transport. Add its Streamable HTTP endpoint with `superagent mcp add-http`.",
            ),
            (Some(command), _) if self.is_this_gateway(command) => skip("It is Superagent itself."),
            (Some(command), _) => self.program(command, settings),
            (None, Some(url)) => self.remote(url, settings),
            (None, None) => skip("It has no command or URL. An IDE extension's server can't be imported."),
        }
    }

    /// As it is written, so that no variable's value shows.
    pub fn target(&self) -> String {
        let Some(command) = self.command() else { return self.address().unwrap_or_default() };
        let words = items(&self.launch()["args"]).iter().map(plain);
        std::iter::once(command.to_owned()).chain(words).collect::<Vec<_>>().join(" ")
    }

    pub fn filters_tools(&self) -> bool {
        let lists = ["disabledTools", "disabled_tools", "enabled_tools", "includeTools", "excludeTools"];
        lists.iter().any(|key| !items(&self.fields[key]).is_empty())
    }

    /// Zed once nested the program, its arguments and its variables under `command`.
    fn launch(&self) -> &Value {
        self.fields.get("command").filter(|nested| nested.is_object()).unwrap_or(&self.fields)
    }

    fn command(&self) -> Option<&str> {
        ["command", "path"]
            .iter()
            .find_map(|key| self.launch()[key].as_str())
            .map(str::trim)
            .filter(|it| !it.is_empty())
    }

    fn url(&self) -> Option<&str> {
        ["url", "serverUrl", "httpUrl"].iter().find_map(|key| self.fields[key].as_str())
    }

    /// The URL without its query or password.
    fn address(&self) -> Option<String> {
        let address = self.url()?.split(['?', '#']).next()?;
        Some(address.rsplit_once('@').map_or(address, |(_, host)| host).to_owned())
    }

    /// `superagent mcp bridge URL` is another gateway, and a fair upstream.
    fn is_this_gateway(&self, command: &str) -> bool {
        let is_ours = Path::new(command).ends_with("superagent") || self.name.eq_ignore_ascii_case("superagent");
        let serves = |word: &Value| matches!(word.as_str(), Some("--mcp" | "--mcp-server" | "mcp-server"));
        is_ours && items(&self.launch()["args"]).iter().any(serves)
    }

    fn program(&self, command: &str, settings: &Settings) -> Result<Transport> {
        let args = match &self.launch()["args"] {
            Value::Null => Vec::new(),
            Value::Array(words) => words.iter().map(|word| settings.fill(&plain(word))).collect::<Result<_>>()?,
            _ => return Err(Failure::usage("Its `args` is not a list. Make it one.")),
        };
        let mut env = match self.fields["envFile"].as_str() {
            Some(file) => env_file(&settings.workspace.join(expand_home(settings.fill(file)?.as_ref())))?,
            None => Pairs::new(),
        };
        let passed_on = items(&self.fields["env_vars"]).iter().map(|it| plain(it.get("name").unwrap_or(it)));
        env.extend(passed_on.filter_map(|name| Some((name.clone(), from_environment(&name).ok()?))));
        env.extend(pairs(self.launch(), "env", |value| settings.fill(value))?);
        let cwd = self.fields["cwd"].as_str().map(|cwd| settings.fill(cwd)).transpose()?;
        let cwd = settings.folder.join(expand_home(cwd.unwrap_or_default().as_ref()));
        Transport::program(&settings.fill(command)?, args, env, &cwd, None)
    }

    fn remote(&self, url: &str, settings: &Settings) -> Result<Transport> {
        let mut headers = pairs(&self.fields, "headers", |value| settings.fill(value))?;
        headers.extend(pairs(&self.fields, "http_headers", |value| settings.fill(value))?);
        headers.extend(pairs(&self.fields, "env_http_headers", from_environment)?);
        if let Some(name) = self.fields["bearer_token_env_var"].as_str() {
            headers.insert("Authorization".to_owned(), format!("Bearer {}", from_environment(name)?));
        }
        Transport::http(&settings.fill(url)?, headers, false)
    }
}

impl Settings {
    fn fill(&self, text: &str) -> Result<String> {
        if self.has_variables { expand(text, &self.workspace) } else { Ok(text.to_owned()) }
    }
}

fn pairs(fields: &Value, key: &str, fill: impl Fn(&str) -> Result<String>) -> Result<Pairs> {
    match &fields[key] {
        Value::Null => Ok(Pairs::new()),
        Value::Object(all) => {
            all.iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| Ok((name.clone(), fill(&plain(it))?))).collect()
        }
        _ => Err(Failure::usage(format!("Its `{key}` does not map names to values. Make it do so."))),
    }
}

fn env_file(path: &Path) -> Result<Pairs> {
    if !path.exists() {
        return Err(Failure::new(Code::NotFound, format!("Its envFile {} is missing. Create it.", path.display())));
    }
    // The parser's own message repeats the line, secret and all.
    dotenvy::from_read_iter(SettingsFile::read(path)?.text().as_bytes()).collect::<Result<_, _>>().map_err(|_| {
        Failure::usage(format!("A line of {} is not KEY=VALUE. Put quotes around a value with spaces.", path.display()))
    })
}
