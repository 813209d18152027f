//! Workspace chains: named sets of registered projects, worked on together.
//!
//! What a call needs depends on a chain's nodes, which are in the store. So dispatch has [`bind`]
//! read them once and write them into the call's arguments. From there on it is a call like any
//! other: the gate decides on all its nodes before any runs, and an approval is for those very
//! nodes, whatever happens to the chain meanwhile.

mod change;
mod cross;
mod diff;
mod fan_out;
mod graph;
mod manage;
mod node;
mod report;
mod step;
mod view;

use serde::{Deserialize, Serialize};
use serde_json::json;
use superagent_core::{
    Arguments, Capabilities, Capability, Code, Need, ProjectKind, Result, Route, Spec, Standing, Tool, ToolError, text,
};
use superagent_store::{ActiveChain, Chain, ChainNode};

use self::cross::CrossExec;
use self::manage::Manage;
use crate::Gateway;
use crate::catalog::Entry;

/// The argument that [`bind`] adds.
const BOUND: &str = "bound";

pub(crate) fn tools() -> Vec<Entry> {
    vec![Entry::of::<view::ListChains>(), Entry::of::<Manage>(), Entry::of::<CrossExec>()]
}

/// What a call is about, as the store had it when the call came in.
#[derive(Default, Serialize, Deserialize)]
struct Bound {
    /// For a change, the chain as it is to be.
    chain: Chain,
    /// The nodes that need a grant.
    nodes: Vec<ChainNode>,
    cwd: Option<String>,
}

impl Bound {
    fn needs(&self, more: &[Capability]) -> Vec<Need> {
        self.nodes.iter().map(|node| need(node, more)).collect()
    }
}

fn need(node: &ChainNode, more: &[Capability]) -> Need {
    Need::Project { route: Route::to(&node.project), capabilities: Capabilities::of(more) | Capability::Chain.into() }
}

/// Fixes the chain and the nodes of a call to a chain tool. Any other tool's arguments pass as they are.
pub(crate) async fn bind(
    gateway: &Gateway,
    standing: &Standing,
    spec: &Spec<std::borrow::Cow<'_, str>>,
    given: Arguments,
) -> Result<Arguments> {
    if ![Manage::SPEC.name, CrossExec::SPEC.name].contains(&&*spec.name) {
        return Ok(given);
    }
    let mut own = given.canonical().as_object().cloned().unwrap_or_default();
    if own.contains_key(BOUND) {
        return Err(invalid(format!("`{BOUND}` is not an argument. superagent_tool_describe gives the schema.")));
    }
    let known = Known::read(gateway, standing).await?;
    let bound = if spec.name == Manage::SPEC.name {
        given.parse::<Manage>()?.bind(&known, &given.route)?
    } else {
        given.parse::<CrossExec>()?.bind(&known, &given.route)?
    };
    own.insert(BOUND.to_owned(), json!(bound));
    Arguments::new(spec, own)
}

/// The chains, as one caller finds them.
struct Known<'s> {
    standing: &'s Standing,
    all: Vec<Chain>,
    active: Option<ActiveChain>,
}

impl<'s> Known<'s> {
    async fn read(gateway: &Gateway, standing: &'s Standing) -> Result<Self> {
        let (all, active) = gateway.store.chains(&standing.connection).await?;
        Ok(Self { standing, all, active })
    }

    fn may_change(&self, chain: &Chain) -> bool {
        self.standing.is_owner() || chain.connection == self.standing.connection
    }

    fn visible(&self) -> impl Iterator<Item = &Chain> {
        let sees = |node: &ChainNode| self.standing.project(&node.project).is_ok_and(|it| self.standing.sees(it));
        self.all.iter().filter(move |chain| self.may_change(chain) || chain.nodes.iter().all(sees))
    }

    fn named(&self, id: &str) -> Option<&Chain> {
        self.visible().find(|chain| chain.id.eq_ignore_ascii_case(id.trim()))
    }

    /// The chain that is named, else the active one.
    fn chain(&self, id: Option<&str>, route: &Route) -> Result<&Chain> {
        // The predecessor named a chain by a project of type `chain`.
        let routed = route.project_id.as_deref().or(route.workspace.as_deref());
        let imported = routed.filter(|id| self.is_chain_project(id));
        let wanted = given(id).or(imported).or(routed.filter(|id| self.named(id).is_some()));
        let Some(id) = wanted.or(self.active.as_ref().map(|active| active.chain.as_str())) else {
            return Err(Code::NotFound.because(
                "No chain is active. Pass `chainId`, or create or activate one with superagent_manage_workspace_chain.",
            ));
        };
        self.named(id).ok_or_else(|| {
            let shown = text::quote(id);
            Code::NotFound.because(if self.is_chain_project(id) {
                format!(
                    "{shown} is a project of type chain, which holds no nodes. Create a chain with that `chainId`, \
                     from registered projects, with superagent_manage_workspace_chain."
                )
            } else {
                let hint = text::suggestion(text::nearest(id, self.visible().map(|chain| chain.id.as_str())));
                format!("There is no chain {shown}.{hint} superagent_list_workspace_chains shows yours.")
            })
        })
    }

    /// By its name, the caller's own first, else by its id.
    fn called(&self, name: &str) -> Result<&Chain> {
        let mut found: Vec<_> = self.visible().filter(|chain| chain.name.eq_ignore_ascii_case(name.trim())).collect();
        if found.iter().any(|chain| chain.connection == self.standing.connection) {
            found.retain(|chain| chain.connection == self.standing.connection);
        }
        match found[..] {
            [] => self.chain(Some(name), &Route::default()),
            [chain] => Ok(chain),
            _ => Err(invalid(format!("Several chains are named {}. Pass `chainId` instead.", text::quote(name)))),
        }
    }

    fn is_chain_project(&self, id: &str) -> bool {
        self.standing.project(id).is_ok_and(|it| it.kind == ProjectKind::Chain && self.standing.sees(it))
    }

    fn active_in(&self, chain: &Chain) -> Option<&ActiveChain> {
        self.active.as_ref().filter(|active| active.chain == chain.id)
    }

    /// The id of the node that a call which names none goes to.
    fn current_node<'a>(&'a self, chain: &'a Chain) -> &'a str {
        self.active_in(chain).and_then(|active| active.node.as_deref()).unwrap_or(&chain.primary_node)
    }
}

/// By its id, else by a label that no other node has.
fn find_node<'n>(nodes: &'n [ChainNode], wanted: &str) -> Result<&'n ChainNode> {
    let is_wanted = |name: &str| name.eq_ignore_ascii_case(wanted.trim());
    let labelled: Vec<_> = nodes.iter().filter(|node| is_wanted(&node.label)).collect();
    let by_label = labelled.first().copied().filter(|_| labelled.len() == 1);
    nodes.iter().find(|node| is_wanted(&node.id)).or(by_label).ok_or_else(|| {
        Code::NotFound.because(format!("The chain has no node {}. Name one of: {}.", text::quote(wanted), ids(nodes)))
    })
}

fn ids<'n>(nodes: impl IntoIterator<Item = &'n ChainNode>) -> String {
    nodes.into_iter().map(|node| node.id.as_str()).collect::<Vec<_>>().join(", ")
}

/// Models send `""` for what they mean to leave out.
fn given(argument: Option<&str>) -> Option<&str> {
    argument.filter(|text| !text.trim().is_empty())
}

/// Each argument comes with whether it is given, and whether `verb` uses it. Dropping one would act elsewhere than meant.
fn refuse_unused(verb: impl std::fmt::Display, arguments: &[(&str, bool, bool)]) -> Result<()> {
    match arguments.iter().find(|(_, is_given, is_used)| *is_given && !is_used) {
        None => Ok(()),
        Some((name, ..)) => {
            Err(invalid(format!("This {verb} has no use for `{name}`, so nothing was done. Leave it out.")))
        }
    }
}

/// `projectId` can only be another way to name the chain.
fn refuse_other_project(route: &Route, chain: &Chain) -> Result<()> {
    match given(route.project_id.as_deref()) {
        Some(id) if !id.trim().eq_ignore_ascii_case(&chain.id) => Err(invalid(format!(
            "`projectId` {} is not the chain {}. Name a chain with `chainId`, and a node with `nodeId`.",
            text::quote(id),
            chain.id
        ))),
        _ => Ok(()),
    }
}

fn required<'a>(name: &str, argument: Option<&'a str>) -> Result<&'a str> {
    given(argument).ok_or_else(|| missing(name))
}

fn missing(name: &str) -> ToolError {
    invalid(format!("`{name}` is missing."))
}

fn invalid(message: impl Into<String>) -> ToolError {
    Code::InvalidArguments.because(message)
}

fn at_most<'a>(characters: usize, name: &str, text: &'a str) -> Result<&'a str> {
    if text.chars().count() > characters {
        return Err(Code::TooLarge.because(format!("`{name}` is over {characters} characters. Shorten it.")));
    }
    Ok(text)
}

/// Chains and nodes have ids of the same form as projects.
fn parse_id(name: &str, id: &str) -> Result<String> {
    let parsed = id.replace('_', "-").parse::<superagent_core::ProjectId>().map_err(|_| {
        invalid(format!(
            "`{name}` {} is not an id. Use 1 to 63 letters, digits, hyphens and underscores, starting with a letter or digit.",
            text::quote(id)
        ))
    });
    parsed.map(|_| id.trim().to_ascii_lowercase())
}
