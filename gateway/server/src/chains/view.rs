//! Showing chains, and `list_workspace_chains`.

use std::fmt::{Display, Write};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Call, Code, Effect, Output, Project, Result, Spec, Standing, Tool, limits, text};
use superagent_host::ssh::Link;
use superagent_store::{Chain, ChainNode};

use super::{Bound, Known, given, graph, ids};
use crate::Gateway;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ListChains {
    /// Only the chains that have this project.
    project_id: Option<String>,
    /// How many chains to skip.
    #[serde(default)]
    offset: usize,
    // The predecessor kept chains for each workspace. Accepted, and not advertised.
    #[serde(rename = "workspace")]
    #[schemars(skip)]
    _workspace: Option<String>,
}

impl Tool for ListChains {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_list_workspace_chains",
        "List the workspace chains that you can use, with their nodes.",
    )
    .keywords("groups fleets");

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        Ok(list(&Known::read(gateway, call.standing()).await?, given(self.project_id.as_deref()), self.offset))
    }
}

pub(super) fn list(known: &Known, project: Option<&str>, offset: usize) -> Output {
    let is_wanted = |chain: &&Chain| {
        let mut names = chain.nodes.iter().map(|node| &node.project).chain([&chain.id]);
        project.is_none_or(|wanted| names.any(|name| name.eq_ignore_ascii_case(wanted.trim())))
    };
    let wanted: Vec<_> = known.visible().filter(is_wanted).collect();
    let (mut chains, mut bytes) = (Vec::new(), 0);
    for chain in wanted.iter().skip(offset).map(|chain| record(known, chain)) {
        bytes += chain.to_string().len();
        if bytes > limits::CONTENT_BYTES && !chains.is_empty() {
            break;
        }
        chains.push(chain);
    }
    let next = offset.saturating_add(chains.len());
    let listed = Output::from(json!({ "count": wanted.len(), "chains": chains }));
    if next < wanted.len() { listed.with("nextOffset", next) } else { listed }
}

fn record(known: &Known, chain: &Chain) -> Value {
    let node = |node: &ChainNode| {
        let project = seen(known.standing, node);
        json!({
            "id": node.id,
            "label": node.label,
            "projectId": node.project,
            "type": project.map(|project| project.kind),
            "role": node.role,
            "path": project.map(|project| path(project, node).to_string_lossy().into_owned()),
            "sshTarget": project.and_then(Project::ssh).map(|target| target.machine()),
            "dependsOn": node.depends_on,
            "nodeDescription": node.description,
        })
    };
    json!({
        "id": chain.id,
        "name": chain.name,
        "description": chain.description,
        "primaryNodeId": chain.primary_node,
        "active": known.active_in(chain).is_some(),
        "editable": known.may_change(chain),
        "nodes": chain.nodes.iter().map(node).collect::<Vec<_>>(),
    })
}

fn seen<'s>(standing: &'s Standing, node: &ChainNode) -> Option<&'s Project> {
    standing.project(&node.project).ok().map(|project| &**project).filter(|project| standing.sees(project))
}

fn path(project: &Project, node: &ChainNode) -> PathBuf {
    project.folder().unwrap_or_default().join(&node.folder).components().collect()
}

fn place(project: &Project, node: &ChainNode) -> String {
    let machine = project.ssh().map(|target| format!(" on {}", target.machine())).unwrap_or_default();
    text::one_line(&format!("{}{machine}", path(project, node).display()))
}

pub(super) fn check_registered(standing: &Standing, nodes: &[ChainNode]) -> Result<()> {
    match nodes.iter().find(|node| standing.project(&node.project).is_err()) {
        None => Ok(()),
        Some(ChainNode { id, project, .. }) => Err(Code::UnknownProject.because(format!(
            "The project {project} of the node {id} is no longer registered, so nothing was done. \
             Take the node out with the action remove-node, or have the project registered again."
        ))),
    }
}

/// What is known without reaching any node.
pub(super) fn status(known: &Known, chain: &Chain) -> Output {
    let standing = known.standing;
    let active = if known.active_in(chain).is_some() { "active" } else { "not active" };
    let mut reply = format!("Chain {} ({}), {active}\n", chain.id, text::one_line(&chain.name));
    if let Some(description) = &chain.description {
        let _ = writeln!(reply, "Description: {}", text::one_line(description));
    }
    let _ = writeln!(reply, "Primary node: {}\nCurrent node: {}", chain.primary_node, known.current_node(chain));
    for node in &chain.nodes {
        let _ = write!(reply, "- {} ({}): project {}", node.id, node.role, node.project);
        match seen(standing, node) {
            None if standing.project(&node.project).is_err() => reply += ", no longer registered",
            None => reply += ", not granted",
            Some(project) => {
                let _ = write!(reply, ", {}", place(project, node));
                if !project.enabled {
                    reply += ", disabled";
                } else if let Some(target) = project.ssh() {
                    reply += if Link::to(&target).is_connected() { ", connected" } else { ", not connected" };
                }
            }
        }
        let _ = writeln!(reply, "{}", after(node));
    }
    Output::text(reply).with("chainId", chain.id.as_str())
}

fn after(node: &ChainNode) -> String {
    if node.depends_on.is_empty() { String::new() } else { format!(", after {}", node.depends_on.join(", ")) }
}

pub(super) fn topology(chain: &Chain) -> Result<Output> {
    let order = graph::in_order(&chain.nodes, &chain.nodes)?;
    let mut reply = format!("Chain {}, with dependencies first:\n", chain.id);
    for node in &order {
        let _ = writeln!(reply, "- {} ({}){}", node.id, node.role, after(node));
    }
    Ok(Output::text(reply).with("order", order.into_iter().map(|node| node.id).collect::<Vec<_>>()))
}

pub(super) fn subject(verb: impl Display, Bound { chain, nodes, .. }: &Bound) -> String {
    let nodes = if nodes.is_empty() { String::new() } else { format!(": {}", ids(nodes)) };
    format!("{verb} {}{nodes}", chain.id).trim_end().to_owned()
}

/// For the owner to approve: every node, and where it really is.
pub(super) fn preview(verb: impl Display, bound: &Bound, call: &Call) -> String {
    let mut shown = format!("{verb} in the chain {}, on:\n", bound.chain.id);
    for (node, permit) in bound.nodes.iter().zip(call.permits()) {
        let project = permit.project();
        let sandbox = if project.allowances.no_sandbox { ", no sandbox" } else { "" };
        let (place, rights) = (place(project, node), permit.capabilities());
        let _ =
            writeln!(shown, "- {}: project {}, {place}, with {rights}{sandbox}{}", node.id, project.id, after(node));
    }
    shown
}
