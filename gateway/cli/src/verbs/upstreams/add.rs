//! `mcp add` and `mcp add-http`.

use std::path::Path;

use serde_json::{Value, json};
use superagent_server::{Code, Service};

use super::transport::{Pairs, Transport};
use super::{names, offers, remarks, variables};
use crate::args::{AddHttp, AddProgram, Login, Treatment};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Report, items, plain};
use crate::verbs::as_owner;
use crate::verbs::clients::sign_in;

pub async fn program(options: AddProgram) -> Result<Report> {
    let AddProgram { name, env, cwd, treatment, command } = options;
    let env = env.iter().map(|typed| match typed.split_once('=') {
        Some((key, value)) => Ok((key.to_owned(), value.to_owned())),
        None => Ok((typed.clone(), variables::from_environment(typed)?)),
    });
    let (program, args) = command.split_first().ok_or_else(|| Failure::usage("Name the program to run."))?;
    if program.starts_with("https://") || program.starts_with("http://") {
        return Err(Failure::usage(format!("That is a URL. Use: superagent mcp add-http {name} URL")));
    }
    let (env, here) = (env.collect::<Result<_>>()?, std::env::current_dir()?);
    add_one(&name, &Transport::program(program, args.to_vec(), env, &here, cwd.as_deref())?, &treatment).await
}

pub async fn http(options: AddHttp) -> Result<Report> {
    let AddHttp { name, url, header, oauth, scope, no_browser, timeout, treatment } = options;
    let (mut headers, here) = (Pairs::new(), std::env::current_dir()?);
    for typed in &header {
        let (key, value) =
            typed.split_once(':').ok_or_else(|| Failure::usage("A header has no colon. Write it as 'KEY: VALUE'."))?;
        headers.insert(key.trim().to_owned(), variables::expand(value, &here)?.trim().to_owned());
    }
    let transport = Transport::http(&url, headers, oauth)?;
    if let Transport::Http { url, oauth: true, .. } = &transport {
        // A sign-in spends an approval code, and ends the login that it replaces.
        as_owner(async |client| check_free(client, &name).await.map(|()| Report::default())).await?;
        sign_in(&Login { url: url.clone(), scope, no_browser, timeout }).await?;
    }
    add_one(&name, &transport, &treatment).await
}

async fn check_free(client: &Client, name: &str) -> Result<()> {
    Service::upstream(name).map_err(|error| Failure::new(error.code, error.message))?;
    if names(client).await?.iter().any(|taken| taken == name) {
        let why = format!("There is an upstream `{name}` already. Remove it, or choose another name.");
        return Err(Failure::new(Code::AlreadyExists, why));
    }
    Ok(())
}

async fn add_one(name: &str, transport: &Transport, treatment: &Treatment) -> Result<Report> {
    as_owner(async |client| {
        let mut added = add(client, name, transport, treatment).await?;
        added["note"] = json!(writable_by_clients(client, transport).await);
        Ok(Report::of(added, |added| {
            let upstream = &added["upstream"];
            format!(
                "Added {name}: {}.\n{}No client sees it until you run: superagent mcp grant CONNECTION upstream:{name}\n{}",
                offers(upstream),
                remarks(upstream),
                plain(&added["note"])
            )
        }))
    })
    .await
}

pub async fn add(client: &Client, name: &str, transport: &Transport, treatment: &Treatment) -> Result<Value> {
    let arguments = json!({
        "name": name,
        "transport": transport,
        "prefix": !treatment.no_prefix,
        "trustAnnotations": treatment.trust_annotations,
        "interactive": treatment.interactive,
    });
    client.record("owner_add_upstream", arguments).await
}

/// A warning if the program takes its code from a project, as `npx` does from the folder that it runs in.
pub async fn writable_by_clients(client: &Client, transport: &Transport) -> Option<String> {
    let Transport::Stdio { command, args, cwd, .. } = transport else { return None };
    let listed = client.record("list_projects", json!({})).await.ok()?;
    let holds = |root: &str| [cwd, command].into_iter().chain(args.first()).any(|it| Path::new(it).starts_with(root));
    let project = items(&listed["projects"]).iter().find(|project| project["root"].as_str().is_some_and(holds))?;
    Some(format!(
        "It runs from the project {} with your rights, so a client that can write there may change what it runs. `mcp add --cwd` picks another folder.",
        plain(&project["id"])
    ))
}
