//! `manage_workspace_chain`.

use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::{Call, Capabilities, Capability, Code, Effect, Need, Output, Result, Route, Spec, Tool};
use superagent_store::{ActiveChain, ChainNode};

use super::change::CHAINS_PER_CONNECTION;
use super::node::GivenNode;
use super::{Bound, Known, fan_out, find_node, given, view};
use crate::Gateway;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Action {
    Create,
    List,
    Activate,
    Deactivate,
    Delete,
    AddNode,
    RemoveNode,
    Status,
    Topology,
    Update,
    Health,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Manage {
    pub action: Action,
    /// Default: the active chain. For create: from the name.
    pub chain_id: Option<String>,
    pub name: Option<String>,
    pub description: Option<String>,
    /// Up to 50. With update, they replace all.
    pub nodes: Option<Vec<GivenNode>>,
    /// Where a call that names no node goes.
    pub primary_node_id: Option<String>,
    /// For add-node, or with update what changes in `nodeId`.
    pub node: Option<GivenNode>,
    pub node_id: Option<String>,
    #[serde(default)]
    #[schemars(skip)]
    bound: Bound,
}

impl Manage {
    pub fn bind(&self, known: &Known, route: &Route) -> Result<Bound> {
        let chain = match self.action {
            Action::List | Action::Deactivate => return Ok(Bound::default()),
            Action::Create => {
                let chain = self.created(known, route)?;
                return Ok(Bound { nodes: chain.nodes.clone(), chain, cwd: None });
            }
            _ => known.chain(self.chain_id.as_deref(), route)?,
        };
        let (chain, nodes) = match (self.action, given(self.node_id.as_deref())) {
            (Action::Delete | Action::AddNode | Action::RemoveNode | Action::Update, _) if !known.may_change(chain) => {
                return Err(Code::CapabilityDenied.because(format!(
                    "Another connection made the chain {}, and only it can change it. Create your own.",
                    chain.id
                )));
            }
            (Action::AddNode | Action::RemoveNode | Action::Update, _) => {
                let changed = self.changed(chain.clone(), known, route)?;
                let is_new = |node: &&ChainNode| !chain.nodes.iter().any(|old| old.project == node.project);
                let joining = changed.nodes.iter().filter(is_new).cloned().collect();
                (changed, joining)
            }
            (Action::Health, Some(id)) => (chain.clone(), vec![find_node(&chain.nodes, id)?.clone()]),
            (Action::Health, None) => (chain.clone(), chain.nodes.clone()),
            _ => (chain.clone(), Vec::new()),
        };
        view::check_registered(known.standing, &nodes)?;
        Ok(Bound { chain, nodes, cwd: None })
    }
}

impl Tool for Manage {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_manage_workspace_chain",
        "Create, change, activate or check a chain: a named set of your projects, local or SSH.\n\
         Create with a name and nodes such as {\"projectId\":\"api\",\"dependsOn\":[\"db\"]}. \
         Each needs the `chain` capability. superagent_cross_workspace_exec then works on them.",
    )
    .needs(Capability::Chain)
    .read_only(false)
    .keywords("group fleet cluster nodes topology dependencies")
    .example(r#"{"action":"health","chainId":"demo"}"#);

    fn effect(&self) -> Effect {
        match self.action {
            Action::List | Action::Status | Action::Topology | Action::Health => Effect::Safe,
            _ => Effect::Dangerous,
        }
    }

    /// The call goes to its nodes, and not to the current project.
    fn capabilities(&self) -> Capabilities {
        Capabilities::NONE
    }

    fn needs(&self) -> Vec<Need> {
        self.bound.needs(if self.action == Action::Health { &[Capability::Read] } else { &[] })
    }

    fn subject(&self) -> String {
        view::subject(self.action, &self.bound)
    }

    async fn rehearse(&self, _: &Gateway, call: &Call) -> Result<Option<String>> {
        Ok(Some(view::preview(self.action, &self.bound, call)))
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let (store, standing, chain) = (&gateway.store, call.standing(), &self.bound.chain);
        match self.action {
            Action::List => return Ok(view::list(&Known::read(gateway, standing).await?, None, 0)),
            Action::Health => return Ok(fan_out::health(gateway, call, &self.bound, None).await),
            Action::Topology => return view::topology(chain),
            Action::Delete => {
                store.remove_chain(chain).await?;
                return Ok(Output::text(format!("Deleted the chain {}. Its projects are as they were.", chain.id)));
            }
            Action::Deactivate => {
                store.set_active_chain(&standing.connection, None).await?;
                return Ok(Output::text("No chain is active."));
            }
            Action::Activate => {
                let active = ActiveChain { chain: chain.id.clone(), node: None };
                store.set_active_chain(&standing.connection, Some(active)).await?;
            }
            Action::Create => store.add_chain(chain, CHAINS_PER_CONNECTION.into()).await?,
            Action::AddNode | Action::RemoveNode | Action::Update => store.update_chain(chain).await?,
            Action::Status => {}
        }
        Ok(view::status(&Known::read(gateway, standing).await?, chain))
    }
}
