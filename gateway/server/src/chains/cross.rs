//! `cross_workspace_exec`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::Capability::{Execute, Network, Read, Write};
use superagent_core::{Call, Capabilities, Capability, Effect, Need, Output, Result, Route, Spec, Tool, text};
use superagent_store::{ActiveChain, ChainNode};

use super::step::Step;
use super::{Bound, Known, diff, fan_out, find_node, given, graph, invalid, missing, need, required, view};
use super::{refuse_other_project, refuse_unused};
use crate::Gateway;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Operation {
    Exec,
    Read,
    Write,
    ExecAll,
    ExecDeps,
    Connect,
    Disconnect,
    SwitchNode,
    Health,
    Diff,
    Sync,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Push,
    Pull,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct CrossExec {
    operation: Operation,
    /// Default: the active chain.
    chain_id: Option<String>,
    /// Default: the current node; for exec-deps, connect, disconnect and health, all.
    node_id: Option<String>,
    /// For diff and sync. Default: the current node.
    source_node_id: Option<String>,
    target_node_id: Option<String>,
    /// On the target node. Default: filePath.
    target_path: Option<String>,
    command: Option<String>,
    /// For diff and sync it may be a folder.
    file_path: Option<String>,
    content: Option<String>,
    /// When to stop a command. Default: 30 minutes.
    timeout_ms: Option<u64>,
    /// When to stop waiting for a command, which goes on. Default: 40 s.
    wait_ms: Option<u64>,
    /// Let the command reach the internet.
    #[serde(default)]
    network: bool,
    /// Ask the owner, where a command's `write` needs approval.
    #[serde(default)]
    write: bool,
    /// Nodes that exec-all and exec-deps leave out, as done.
    #[serde(default)]
    skip_node_ids: Vec<String>,
    /// Say what a command, write or sync would do.
    #[serde(default)]
    dry_run: bool,
    /// For sync: remove what the source lacks.
    #[serde(default)]
    delete: bool,
    /// With pull, sync copies from the target to the source.
    direction: Option<Direction>,
    // Copies are always checksummed. Accepted, and not advertised.
    #[serde(rename = "checksumCheck")]
    #[schemars(skip)]
    _checksum_check: Option<bool>,
    #[serde(default)]
    #[schemars(skip)]
    bound: Bound,
}

impl CrossExec {
    pub fn bind(&self, known: &Known, route: &Route) -> Result<Bound> {
        use Operation::{Connect, Diff, Disconnect, Exec, ExecAll, ExecDeps, Health, SwitchNode, Sync};
        self.check_arguments(route)?;
        let chain = known.chain(self.chain_id.as_deref(), route)?;
        refuse_other_project(route, chain)?;
        let (all, named) = (&chain.nodes, given(self.node_id.as_deref()));
        let node = |id: Option<&str>| find_node(all, given(id).unwrap_or(known.current_node(chain)));
        let mut nodes = match (self.operation, named) {
            (ExecAll, Some(_)) => return Err(invalid("exec-all runs on every node. For one `nodeId`, use exec.")),
            (SwitchNode, None) => return Err(missing("nodeId")),
            (ExecAll | Connect | Disconnect | Health, None) => all.clone(),
            (ExecDeps, None) => graph::in_order(all, all)?,
            (ExecDeps, Some(_)) => graph::in_order(all, [node(named)?])?,
            (Diff | Sync, _) => {
                let target = required("targetNodeId", given(self.target_node_id.as_deref()).or(named))?;
                self.directed([node(self.source_node_id.as_deref())?.clone(), node(Some(target))?.clone()]).into()
            }
            (Exec | Operation::Read | Operation::Write, None) => vec![node(self.target_node_id.as_deref())?.clone()],
            (_, Some(_)) => vec![node(named)?.clone()],
        };
        for skipped in &self.skip_node_ids {
            graph::bypass(&mut nodes, &find_node(all, skipped)?.id);
        }
        if nodes.is_empty() {
            return Err(invalid("`skipNodeIds` leaves no node to run on."));
        }
        if self.operation != ExecDeps {
            nodes.iter_mut().for_each(|node| node.depends_on.clear());
        }
        view::check_registered(known.standing, &nodes)?;
        Ok(Bound { chain: chain.clone(), nodes, cwd: route.cwd.clone() })
    }

    fn check_arguments(&self, route: &Route) -> Result<()> {
        use Operation::{Connect, Diff, Exec, ExecAll, ExecDeps, Health, Sync};
        let (is, has) =
            (|any: &[Operation]| any.contains(&self.operation), |it: &Option<String>| given(it.as_deref()).is_some());
        let (runs, has_two_ends) = (self.runs_a_command(), is(&[Diff, Sync]));
        let has_file = has_two_ends || is(&[Operation::Read, Operation::Write]);
        let arguments = [
            ("sourceNodeId", has(&self.source_node_id), has_two_ends),
            ("targetNodeId", has(&self.target_node_id), has_file || is(&[Exec])),
            ("nodeId", has(&self.node_id), !has(&self.target_node_id) || self.node_id == self.target_node_id),
            ("targetPath", has(&self.target_path), has_two_ends),
            ("direction", self.direction.is_some(), has_two_ends),
            ("filePath", has(&self.file_path), has_file),
            ("cwd", has(&route.cwd), has_file || runs),
            ("content", has(&self.content), is(&[Operation::Write])),
            ("command", has(&self.command), runs),
            ("network", self.network, runs),
            ("write", self.write, runs),
            ("timeoutMs", self.timeout_ms.is_some(), runs || is(&[Health])),
            ("waitMs", self.wait_ms.is_some(), runs || is(&[Sync])),
            ("skipNodeIds", !self.skip_node_ids.is_empty(), is(&[ExecAll, ExecDeps])),
            ("dryRun", self.dry_run, !is(&[Connect])),
            ("delete", self.delete, is(&[Sync])),
        ];
        refuse_unused(self.operation, &arguments)?;
        match self.operation {
            _ if self.runs_a_command() => required("command", self.command.as_deref()).map(drop),
            Operation::Write if self.content.is_none() => Err(missing("content")),
            Operation::Read | Operation::Write | Operation::Diff | Operation::Sync => {
                required("filePath", self.file_path.as_deref()).map(drop)
            }
            _ => Ok(()),
        }
    }

    fn runs_a_command(&self) -> bool {
        matches!(self.operation, Operation::Exec | Operation::ExecAll | Operation::ExecDeps)
    }

    /// From the source's and the target's, to where data comes from and where it goes.
    fn directed<T>(&self, [source, target]: [T; 2]) -> [T; 2] {
        if self.direction == Some(Direction::Pull) { [target, source] } else { [source, target] }
    }

    /// The two ends of a diff or a sync, each with its path from its project's root.
    fn ends(&self) -> Result<[(&ChainNode, String); 2]> {
        let [from, to] = &self.bound.nodes[..] else { return Err(missing("targetNodeId")) };
        let source = required("filePath", self.file_path.as_deref())?;
        let [from_path, to_path] = self.directed([source, given(self.target_path.as_deref()).unwrap_or(source)]);
        let path = |node, path| Some(self.bound.path(node, path)).filter(|it| !it.is_empty()).unwrap_or(".".into());
        let slash = if self.operation == Operation::Sync && to_path.ends_with('/') { "/" } else { "" };
        Ok([(from, path(from, from_path)), (to, path(to, to_path) + slash)])
    }

    fn first(&self) -> Result<&ChainNode> {
        self.bound.nodes.first().ok_or_else(|| missing("nodeId"))
    }

    fn command_on(&self, node: &ChainNode) -> Step {
        let Self { command, timeout_ms, wait_ms, network, write, .. } = self;
        let arguments = json!({
            "command": command, "timeoutMs": timeout_ms, "waitMs": wait_ms, "network": network, "write": write,
        });
        Step::on("exec_command", arguments, &self.bound, node)
    }

    /// For the operations that are one call to another tool.
    fn only_step(&self) -> Result<Option<Step>> {
        let (bound, node, path) = (&self.bound, self.first()?, &self.file_path);
        Ok(Some(match self.operation {
            Operation::Exec => self.command_on(node),
            Operation::Read => Step::on("read_files", json!({ "files": [path] }), bound, node),
            Operation::Write => {
                let files = json!({ "files": [{ "filePath": path, "content": self.content }] });
                Step::on("write_files", files, bound, node)
            }
            Operation::Sync => {
                let [(from, from_path), (to, to_path)] = self.ends()?;
                let arguments = json!({
                    "fromProjectId": from.project, "from": from_path,
                    "toProjectId": to.project, "to": to_path, "waitMs": self.wait_ms,
                    "dryRun": self.dry_run, "delete": self.delete,
                });
                Step::new("transfer", arguments, bound, to)
            }
            _ => return Ok(None),
        }))
    }

    async fn preview(&self, gateway: &Gateway, call: &Call) -> Result<String> {
        // Several nodes are not reached for this: one that is down must not keep the owner from being asked.
        let detail = match self.only_step()? {
            Some(step) => step.rehearse(gateway, call).await?,
            None => self.command.clone().filter(|_| self.runs_a_command()),
        };
        let mut shown = view::preview(self.operation, &self.bound, call);
        let named = [("cwd", &self.bound.cwd), ("filePath", &self.file_path), ("targetPath", &self.target_path)];
        for (name, value) in named.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            shown += &format!("{name}: {}\n", text::one_line(value));
        }
        Ok(shown + &detail.unwrap_or_default())
    }
}

impl Tool for CrossExec {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_cross_workspace_exec",
        "Work on the nodes of a chain: run a command on one or all, read, write, diff or sync files.\n\
         exec-all runs in parallel. exec-deps runs each node after those it depends on, and not if one failed. \
         Each node needs `chain` and what the work needs. superagent_manage_workspace_chain makes chains.",
    )
    .needs(Capability::Chain)
    .read_only(false)
    .keywords("fleet servers hosts everywhere broadcast compare")
    .example(r#"{"operation":"read","chainId":"demo","nodeId":"demo","filePath":"README.md"}"#);

    fn effect(&self) -> Effect {
        match self.operation {
            Operation::Read | Operation::Health | Operation::Diff | Operation::Connect => Effect::Safe,
            _ => Effect::Dangerous,
        }
    }

    /// The call goes to its nodes, and not to the current project.
    fn capabilities(&self) -> Capabilities {
        Capabilities::NONE
    }

    fn needs(&self) -> Vec<Need> {
        match self.operation {
            Operation::Exec | Operation::ExecAll | Operation::ExecDeps => {
                let wanted = [Some(Execute), self.network.then_some(Network), self.write.then_some(Write)];
                self.bound.needs(&wanted.into_iter().flatten().collect::<Vec<_>>())
            }
            Operation::Read | Operation::Health | Operation::Diff | Operation::Connect | Operation::Disconnect => {
                self.bound.needs(&[Read])
            }
            Operation::Write => self.bound.needs(&[Write]),
            Operation::SwitchNode => self.bound.needs(&[]),
            Operation::Sync => {
                let target: &[_] = if self.delete || self.dry_run { &[Read, Write] } else { &[Write] };
                self.bound.nodes.iter().zip([&[Read][..], target]).map(|(at, it)| need(at, it)).collect()
            }
        }
    }

    fn subject(&self) -> String {
        view::subject(self.operation, &self.bound)
    }

    async fn rehearse(&self, gateway: &Gateway, call: &Call) -> Result<Option<String>> {
        self.preview(gateway, call).await.map(Some)
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let bound = &self.bound;
        if self.dry_run && self.effect() == Effect::Dangerous && self.operation != Operation::Sync {
            return Ok(Output::text(format!("Dry run: nothing was done.\n{}", self.preview(gateway, call).await?)));
        }
        if let Some(step) = self.only_step()? {
            return step.run(gateway, call).await;
        }
        match self.operation {
            Operation::Health => Ok(fan_out::health(gateway, call, bound, self.timeout_ms).await),
            Operation::Connect => fan_out::connect(gateway, call, bound).await,
            Operation::Disconnect => fan_out::disconnect(gateway, call, bound).await,
            Operation::Diff => {
                let result = diff::between(gateway, call, self.ends()?).await;
                for node in &bound.nodes {
                    bound.record(gateway, call, node, "diff", &result).await;
                }
                result
            }
            Operation::SwitchNode => {
                let (chain, node) = (&bound.chain.id, &self.first()?.id);
                let active = ActiveChain { chain: chain.clone(), node: Some(node.clone()) };
                gateway.store.set_active_chain(&call.standing().connection, Some(active)).await?;
                Ok(Output::text(format!("Calls with no nodeId now go to {node}, in the chain {chain}.")))
            }
            _ => fan_out::commands(gateway, call, bound, |node| self.command_on(node)).await,
        }
    }
}
