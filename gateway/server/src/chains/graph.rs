//! Which nodes depend on which.

use superagent_core::Result;
use superagent_store::ChainNode;

use super::{find_node, invalid};

/// `wanted` and all that they depend on, each after its dependencies. Refuses a cycle.
pub(super) fn in_order<'n>(
    nodes: &'n [ChainNode],
    wanted: impl IntoIterator<Item = &'n ChainNode>,
) -> Result<Vec<ChainNode>> {
    let mut order = Vec::new();
    for node in wanted {
        visit(nodes, node, &mut Vec::new(), &mut order)?;
    }
    Ok(order)
}

/// Takes a node out. What depended on it depends on what it did.
pub(super) fn bypass(nodes: &mut Vec<ChainNode>, id: &str) {
    let Some(position) = nodes.iter().position(|node| node.id == id) else { return };
    let inherited = nodes.remove(position).depends_on;
    for node in nodes.iter_mut().filter(|node| node.depends_on.iter().any(|it| it == id)) {
        node.depends_on.retain(|it| it != id && !inherited.contains(it));
        node.depends_on.extend_from_slice(&inherited);
    }
}

fn visit<'n>(
    nodes: &'n [ChainNode],
    node: &'n ChainNode,
    trail: &mut Vec<&'n str>,
    order: &mut Vec<ChainNode>,
) -> Result<()> {
    if order.iter().any(|done| done.id == node.id) {
        return Ok(());
    }
    if let Some(start) = trail.iter().position(|id| *id == node.id) {
        let cycle = trail[start..].join(" -> ");
        return Err(invalid(format!("`dependsOn` has a cycle: {cycle} -> {}. Take one of those out.", node.id)));
    }
    trail.push(&node.id);
    for dependency in &node.depends_on {
        visit(nodes, find_node(nodes, dependency)?, trail, order)?;
    }
    trail.pop();
    order.push(node.clone());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three nodes, with an edge for each bit of `edges`.
    fn graph(edges: u32) -> Vec<ChainNode> {
        let node = |from: u32| ChainNode {
            id: from.to_string(),
            depends_on: (0..3).filter(|to| edges >> (from * 3 + to) & 1 == 1).map(|to| to.to_string()).collect(),
            ..ChainNode::default()
        };
        (0..3).map(node).collect()
    }

    #[test]
    fn every_small_graph_is_ordered_or_has_a_real_cycle_named() {
        let mut ordered = 0;
        for nodes in (0..1 << 9).map(graph) {
            match in_order(&nodes, &nodes) {
                Ok(order) => {
                    ordered += 1;
                    assert_eq!(order.len(), 3);
                    for (position, node) in order.iter().enumerate() {
                        assert!(node.depends_on.iter().all(|id| find_node(&order[..position], id).is_ok()));
                    }
                }
                Err(error) => {
                    let cycle: Vec<_> = error.message.split([':', '.']).nth(1).unwrap().trim().split(" -> ").collect();
                    assert_eq!(cycle.first(), cycle.last());
                    for edge in cycle.windows(2) {
                        assert!(find_node(&nodes, edge[0]).unwrap().depends_on.contains(&edge[1].to_owned()));
                    }
                }
            }
        }
        // The number of acyclic graphs on three labelled nodes.
        assert_eq!(ordered, 25);
    }
}
