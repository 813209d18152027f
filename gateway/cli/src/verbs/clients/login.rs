//! `mcp login` and `mcp logout`.

mod callback;
mod oauth;

use std::io::Write;
use std::process::Stdio;

use serde_json::json;
use superagent_server::logins::LoginFile;
use superagent_server::{Code, Scope, StateDir};
use url::Url;

use self::callback::Callback;
use self::oauth::Authorization;
use crate::args::Login;
use crate::discovery::{self, SignIn};
use crate::failure::{Failure, Result};
use crate::report::Report;

const SCOPES: [&str; 3] = ["mcp:tools", "mcp:tools:write", "mcp:tools:admin"];

pub async fn sign_in(options: &Login) -> Result<Report> {
    let url = &options.url;
    let file = LoginFile::of(&StateDir::from_environment()?, url)?;
    let found = discovery::discover(url).await.map_err(|why| Failure::new("discovery_failed", why))?;
    let SignIn::OAuth(server) = found else {
        let advice = "Set SUPERAGENT_MCP_TOKEN; its owner makes one with `superagent mcp token create`.";
        return Err(Failure::new("no_oauth", format!("{url} has no sign-in: it takes bearer tokens only. {advice}")));
    };
    let scope = scope(&options.scope).or_else(|| server.scope.clone());
    let callback = Callback::bind().await?;
    let authorization = Authorization::start(*server, callback.url()?, scope).await?;

    let _ = writeln!(
        std::io::stderr(),
        "Sign in on this page. It asks for an approval code, which `superagent mcp code` prints on the gateway's machine.\n\n{}\n",
        authorization.page
    );
    if !options.no_browser {
        open_browser(&authorization.page);
    }
    let answer = callback.wait(authorization.state(), options.timeout).await?;
    let session = authorization.finish(&answer).await?;

    let earlier = {
        let _lock = file.lock().await?;
        let earlier = file.load().ok().flatten();
        file.save(&session)?;
        earlier
    };
    if let Some(earlier) = earlier
        && let Err(why) = earlier.revoke().await
    {
        tracing::warn!("the login that this one replaces is not revoked: {why}");
    }
    let text = format!(
        "Signed in to {url}.\nAn IDE can now run `superagent mcp bridge {url}`, and `superagent mcp tools --url {url}` lists the tools."
    );
    Ok(Report::new(json!({ "url": url, "scope": session.scope }), text))
}

/// Forgets the login even if the gateway is gone, as a quick tunnel's is for good.
pub async fn sign_out(url: &Url) -> Result<Report> {
    let file = LoginFile::of(&StateDir::from_environment()?, url)?;
    let missing =
        || Failure::new(Code::NotFound, format!("No login is saved for {url}. Use the URL you signed in to."));
    let _lock = file.lock().await?;
    let revoked = match file.load() {
        Ok(session) => session.ok_or_else(missing)?.revoke().await,
        Err(_) => Err("It could not be decrypted.".to_owned()),
    };
    file.forget()?;
    let text = match &revoked {
        Ok(()) => format!("Signed out of {url}."),
        Err(why) => format!(
            "The login is forgotten here, but not revoked. {why}\nThe gateway's owner can end it with `superagent mcp connections revoke`."
        ),
    };
    Ok(Report::new(json!({ "url": url, "revoked": revoked.is_ok(), "reason": revoked.err() }), text))
}

fn scope(typed: &[String]) -> Option<String> {
    let mut names = Vec::new();
    for word in typed.iter().flat_map(|words| words.split_whitespace()) {
        let meant = match word.to_ascii_lowercase().parse() {
            Ok(Scope::Read) => &SCOPES[..1],
            Ok(Scope::Write) => &SCOPES[..2],
            Ok(Scope::Admin) => &SCOPES[..],
            Err(_) => std::slice::from_ref(&word),
        };
        names.extend_from_slice(meant);
    }
    names.sort_unstable();
    names.dedup();
    (!names.is_empty()).then(|| names.join(" "))
}

/// The URL is printed already, so a browser that won't start is no failure.
fn open_browser(page: &Url) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let program = std::env::var_os("BROWSER").filter(|program| !program.is_empty()).unwrap_or_else(|| usual.into());
    let mut command = tokio::process::Command::new(program);
    command.arg(page.as_str()).env_remove("SUPERAGENT_MCP_TOKEN");
    let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
