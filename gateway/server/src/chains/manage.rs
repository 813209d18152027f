//! `manage_workspace_chain`.

use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::{Call, Capabilities, Capability, Code, Effect, Need, Output, Result, Route, Spec, Tool};
use superagent_store::{ActiveChain, Chain, ChainNode};

use super::change::CHAINS_PER_CONNECTION;
use super::node::GivenNode;
use super::{Bound, Known, fan_out, find_node, given, invalid, refuse_other_project, refuse_unused, view};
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
        self.check_arguments(route)?;
        let names_a_chain =
            [&self.chain_id, &self.name, &route.project_id].iter().any(|it| given(it.as_deref()).is_some());
        let chain = match self.action {
            Action::List | Action::Deactivate if !names_a_chain => return Ok(Bound::default()),
            Action::Create => {
                let chain = self.created(known, route)?;
                return Ok(Bound { nodes: chain.nodes.clone(), chain, cwd: None });
            }
            _ => self.chain(known, route)?,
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
            (Action::Deactivate, _) if known.active_in(chain).is_none() => {
                return Err(invalid(format!(
                    "The chain {} is not active. Name none to deactivate the one that is.",
                    chain.id
                )));
            }
            (Action::Health, Some(id)) => (chain.clone(), vec![find_node(&chain.nodes, id)?.clone()]),
            (Action::Health, None) => (chain.clone(), chain.nodes.clone()),
            _ => (chain.clone(), Vec::new()),
        };
        view::check_registered(known.standing, &nodes)?;
        Ok(Bound { chain, nodes, cwd: None })
    }

    /// Otherwise `name` says which chain is meant.
    pub fn sets_name(&self) -> bool {
        matches!(self.action, Action::Create | Action::Update)
    }

    fn lists_nodes(&self) -> bool {
        self.nodes.iter().flatten().next().is_some()
    }

    fn chain<'k>(&self, known: &'k Known, route: &Route) -> Result<&'k Chain> {
        let chain = match (given(self.chain_id.as_deref()), given(self.name.as_deref()).filter(|_| !self.sets_name())) {
            (None, Some(name)) => known.called(name)?,
            (id, name) => {
                let chain = known.chain(id, route)?;
                if name
                    .is_some_and(|name| ![&chain.name, &chain.id].iter().any(|it| it.eq_ignore_ascii_case(name.trim())))
                {
                    return Err(invalid(format!(
                        "The chain {} has another `name`. Pass only one of the two.",
                        chain.id
                    )));
                }
                chain
            }
        };
        // For a node, it is the default project.
        if self.node.is_none() && !self.lists_nodes() {
            refuse_other_project(route, chain)?;
        }
        Ok(chain)
    }

    fn check_arguments(&self, route: &Route) -> Result<()> {
        use Action::{AddNode, Create, Health, List, RemoveNode, Update};
        let (is, has) =
            (|any: &[Action]| any.contains(&self.action), |it: &Option<String>| given(it.as_deref()).is_some());
        let takes_nodes = is(&[Create, AddNode, Update]);
        let changes_a_node = is(&[Update]) && self.node.is_some() && !self.lists_nodes();
        let arguments = [
            ("chainId", has(&self.chain_id), !is(&[List])),
            ("name", has(&self.name), !is(&[List])),
            ("projectId", has(&route.project_id), !is(&[List])),
            ("cwd", has(&route.cwd), false),
            ("description", has(&self.description), self.sets_name()),
            ("nodes", self.lists_nodes(), takes_nodes),
            ("node", self.node.is_some(), takes_nodes),
            ("primaryNodeId", has(&self.primary_node_id), takes_nodes || is(&[RemoveNode])),
            ("nodeId", has(&self.node_id), changes_a_node || is(&[RemoveNode, Health])),
        ];
        refuse_unused(self.action, &arguments)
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
