//! How a server is reached, spelled out so that it means the same to whichever gateway starts it later.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reqwest::header::{HeaderName, HeaderValue};
use serde::Serialize;
use superagent_server::{Code, expand_home};
use url::Url;

use crate::discovery::is_secure;
use crate::failure::{Failure, Result};

pub type Pairs = BTreeMap<String, String>;

/// No `Debug`: it holds secrets.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: Pairs, cwd: String },
    Http { url: Url, headers: Pairs, oauth: bool },
}

impl Transport {
    /// A relative `command` starts from `base`, which is absolute, and so does `cwd`.
    pub fn program(command: &str, args: Vec<String>, mut env: Pairs, base: &Path, cwd: Option<&Path>) -> Result<Self> {
        if env.keys().any(|key| key.is_empty() || key.contains(['=', '\0'])) {
            return Err(Failure::usage("A variable's name is empty or holds `=`. Write it as KEY=VALUE."));
        }
        let cwd = cwd.map_or_else(|| base.to_owned(), |cwd| base.join(expand_home(cwd)));
        let cwd = cwd.canonicalize().ok().filter(|cwd| cwd.is_dir()).ok_or_else(|| {
            Failure::new(Code::NotFound, format!("{} is no folder. Name one for the server to run in.", cwd.display()))
        })?;
        // Its own children need the same PATH: `npx` is a script that looks for `node`.
        let path = env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let folders: Vec<_> = std::env::split_paths(&path).map(|folder| tidy(&base.join(folder))).collect();
        if !path.is_empty() {
            let joined = std::env::join_paths(&folders).unwrap_or(path);
            env.insert("PATH".to_owned(), text(joined.into())?);
        }
        let (places, searched) = match command.contains('/') {
            true => (vec![base.to_owned(), cwd.clone()], format!("from {}", base.display())),
            false => (folders, "on PATH".to_owned()),
        };
        // Links stay: a virtual environment's `python` is one, and goes by where it lies.
        let program = places.iter().map(|place| tidy(&place.join(expand_home(command.as_ref())))).find(|it| runs(it));
        let program = program.ok_or_else(|| match command.split_once(' ') {
            Some((first, _)) => {
                let why = format!("`{first} …` is no program. Give the program and each argument separately.");
                Failure::new(Code::NotFound, why)
            }
            None => {
                let why = format!("There is no executable `{command}` {searched}. Install it, or give its full path.");
                Failure::new(Code::NotFound, why)
            }
        })?;
        Ok(Self::Stdio { command: text(program)?, args, env, cwd: text(cwd)? })
    }

    pub fn http(typed: &str, headers: Pairs, oauth: bool) -> Result<Self> {
        let url = endpoint(typed)?;
        if (oauth || !headers.is_empty()) && !is_secure(&url) {
            return Err(Failure::usage("Headers and tokens go over plain http:// only to loopback. Use https://."));
        }
        for (name, value) in &headers {
            // A mistyped name may be the secret itself.
            let name = HeaderName::try_from(name)
                .map_err(|_| Failure::usage("A header's name is not valid. Write it as 'KEY: VALUE'."))?;
            if HeaderValue::try_from(value).is_err() {
                return Err(Failure::usage(format!("The header {name} holds a control character. Take it out.")));
            }
            if oauth && name == reqwest::header::AUTHORIZATION {
                return Err(Failure::usage("--oauth sets the Authorization header itself. Leave one of them out."));
            }
        }
        Ok(Self::Http { url, headers, oauth })
    }
}

/// A bare host is reached over HTTPS.
fn endpoint(typed: &str) -> Result<Url> {
    let typed = typed.trim();
    let spelled = if typed.contains("://") { typed.to_owned() } else { format!("https://{typed}") };
    let mut url = Url::parse(&spelled)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| Failure::usage("The URL is not valid. Use one such as https://mcp.example.com/mcp."))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Failure::usage("The URL holds a user name or password. Put them in an Authorization header."));
    }
    url.set_fragment(None);
    Ok(url)
}

fn runs(file: &Path) -> bool {
    file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// Without `.` steps.
fn tidy(path: &Path) -> PathBuf {
    path.components().collect()
}

fn text(path: PathBuf) -> Result<String> {
    path.into_os_string().into_string().map_err(|_| Failure::usage("A path is not UTF-8. Rename it."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_travel_in_the_clear_only_to_loopback() {
        let key = || Pairs::from([("X-Key".to_owned(), "k".to_owned())]);
        for (url, allowed) in [
            ("https://mcp.example.com", true),
            ("mcp.example.com/mcp", true),
            ("http://127.0.0.1:9/mcp", true),
            ("http://[::1]:9/mcp", true),
            ("http://mcp.example.com/mcp", false),
            ("http://localhost.example.com/mcp", false),
            ("https://me:pw@mcp.example.com", false),
            ("ftp://mcp.example.com", false),
        ] {
            assert_eq!(Transport::http(url, key(), false).is_ok(), allowed, "{url}");
            assert_eq!(Transport::http(url, Pairs::new(), true).is_ok(), allowed, "{url}");
        }
        assert!(Transport::http("http://mcp.example.com/mcp", Pairs::new(), false).is_ok());
    }
}
