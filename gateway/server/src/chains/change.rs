//! What a chain would be after a change, and whether it would be sound.

use superagent_core::{Code, ProjectId, Result, Route, text};
use superagent_store::{Chain, ChainNode};

use super::manage::{Action, Manage};
use super::{Known, at_most, find_node, given, graph, invalid, missing, parse_id, required};

pub(super) const CHAINS_PER_CONNECTION: u8 = 50;
const NODES: usize = 50;

impl Manage {
    pub(super) fn created(&self, known: &Known, route: &Route) -> Result<Chain> {
        let (name, connection) = (required("name", self.name.as_deref())?.trim(), &known.standing.connection);
        let own: Vec<_> = known.all.iter().filter(|chain| chain.connection == *connection).collect();
        if own.len() >= CHAINS_PER_CONNECTION.into() {
            return Err(Code::TooLarge.because(format!("You have {CHAINS_PER_CONNECTION} chains. Delete one first.")));
        }
        if let Some(Chain { id, .. }) = own.iter().find(|chain| chain.name.eq_ignore_ascii_case(name)) {
            let name = text::quote(name);
            return Err(Code::AlreadyExists.because(format!("Your chain {id} is named {name}. Update that one.")));
        }
        let is_taken = |id: &str| known.all.iter().any(|chain| chain.id == id);
        let id = match given(self.chain_id.as_deref()) {
            Some(id) => parse_id("chainId", id)?,
            None => ProjectId::unused(name, |id| is_taken(id.as_str())).to_string(),
        };
        if is_taken(&id) {
            return Err(Code::AlreadyExists.because(format!("The `chainId` {id} is taken. Choose another.")));
        }
        self.changed(Chain { id, connection: connection.clone(), ..Chain::default() }, known, route)
    }

    pub(super) fn changed(&self, mut chain: Chain, known: &Known, route: &Route) -> Result<Chain> {
        self.change_nodes(&mut chain.nodes, known, route)?;
        check(&mut chain.nodes)?;
        if let Some(name) = given(self.name.as_deref()).filter(|_| self.sets_name()) {
            at_most(120, "name", name.trim())?.clone_into(&mut chain.name);
        }
        if let Some(description) = self.description.as_ref().filter(|_| self.sets_name()) {
            chain.description = given(Some(at_most(500, "description", description)?)).map(Into::into);
        }
        let primary = match given(self.primary_node_id.as_deref()) {
            Some(id) => Some(find_node(&chain.nodes, id)?),
            None => chain.nodes.iter().find(|node| node.id == chain.primary_node),
        };
        let first = chain.nodes.first().filter(|_| self.action == Action::Create || chain.nodes.len() == 1);
        let main = chain.nodes.iter().find(|node| self.action == Action::Create && node.role == "main");
        let primary = primary.or(main).or(first).ok_or_else(|| {
            invalid(format!("{} is the primary node. Pass `primaryNodeId` to name the next.", chain.primary_node))
        })?;
        chain.primary_node = primary.id.clone();
        Ok(chain)
    }

    fn change_nodes(&self, nodes: &mut Vec<ChainNode>, known: &Known, route: &Route) -> Result<()> {
        let listed = self.nodes.iter().flatten();
        match self.action {
            Action::RemoveNode => {
                let id = find_node(nodes, required("nodeId", self.node_id.as_deref())?)?.id.clone();
                nodes.retain(|node| node.id != id);
                nodes.iter_mut().for_each(|node| node.depends_on.retain(|dependency| *dependency != id));
            }
            Action::Update if listed.clone().next().is_none() => {
                let Some(change) = &self.node else { return Ok(()) };
                let old = find_node(nodes, required("nodeId", self.node_id.as_deref())?)?.clone();
                let new = change.resolve(known.standing, route, Some(&old), nodes)?;
                if new.id != old.id {
                    return Err(invalid("A node keeps its id. Remove it, and add another."));
                }
                nodes.iter_mut().filter(|node| node.id == old.id).for_each(|node| node.clone_from(&new));
            }
            Action::AddNode if self.node.is_none() && listed.clone().next().is_none() => return Err(missing("node")),
            _ => {
                if self.action == Action::Update {
                    nodes.clear();
                }
                for node in listed.chain(&self.node) {
                    if nodes.len() == NODES {
                        return Err(Code::TooLarge.because(format!("A chain has at most {NODES} nodes. Split it.")));
                    }
                    nodes.push(node.resolve(known.standing, route, None, nodes)?);
                }
            }
        }
        Ok(())
    }
}

/// Also turns the labels in `dependsOn` into ids.
fn check(nodes: &mut [ChainNode]) -> Result<()> {
    if nodes.is_empty() {
        return Err(invalid("A chain needs at least one node in `nodes`. To be rid of a chain, delete it."));
    }
    for position in 0..nodes.len() {
        let ChainNode { id, project, folder, depends_on, .. } = &nodes[position];
        if nodes[..position].iter().any(|other| other.id == *id) {
            return Err(Code::AlreadyExists.because(format!("Two nodes have the id {id}. Give each its own.")));
        }
        if let Some(twin) = nodes[..position].iter().find(|it| it.project == *project && it.folder == *folder) {
            return Err(Code::AlreadyExists
                .because(format!("The nodes {} and {id} are the same folder of {project}. Keep one.", twin.id)));
        }
        let dependencies = depends_on.iter().map(|name| Ok(find_node(nodes, name)?.id.clone()));
        let mut dependencies = dependencies.collect::<Result<Vec<_>>>()?;
        dependencies.sort();
        dependencies.dedup();
        nodes[position].depends_on = dependencies;
    }
    graph::in_order(nodes, &*nodes).map(drop)
}
