//! Workspace chains, over local projects and projects behind a real sshd.

mod access;
mod commands;
mod editing;

use serde_json::{Value, json};

use crate::support::{Client, Home, Http, Place, Reply, Server, column};

const ALL: &str = "--capabilities read,write,execute,chain";

/// A chain `stack` that `bot` made of some projects, each a folder beside `demo`.
struct Stack {
    bot: Http,
    server: Server,
    home: Home,
}

impl Stack {
    /// A project is behind sshd if its id starts with `far`.
    fn of(nodes: &[(&str, &[&str])]) -> Self {
        let is_far = |id: &str| id.starts_with("far");
        let home = if nodes.iter().any(|(id, _)| is_far(id)) { Home::on(Place::Ssh) } else { Home::new() };
        let server = home.serve("--allow-dangerous --rate-limit 0");
        let bot = server.client(&home.token("bot", "write", ""));
        let owner = home.owner(&server);
        for (id, _) in nodes {
            home.write(format!("../../{id}/name"), id);
            if is_far(id) {
                home.add_ssh_project(id, home.path.join(id));
            } else {
                owner.call("register_project", json!({ "name": id, "root": home.path.join(id) })).text();
            }
            let capabilities = ["read", "write", "execute", "chain"];
            owner
                .call("owner_grant", json!({ "connection": "bot", "projectId": id, "capabilities": capabilities }))
                .text();
        }
        let nodes: Vec<_> = nodes.iter().map(|(id, after)| json!({ "projectId": id, "dependsOn": after })).collect();
        manage(&bot, "create", json!({ "name": "Stack", "nodes": nodes })).text();
        Self { bot, server, home }
    }

    fn flat(ids: &[&str]) -> Self {
        Self::of(&ids.iter().map(|id| (*id, &[][..])).collect::<Vec<_>>())
    }

    fn has(&self, path: &str) -> bool {
        self.home.path.join(path).exists()
    }

    fn file(&self, path: &str) -> String {
        self.home.read(self.home.path.join(path))
    }

    fn run(&self, operation: &str, command: &str) -> Reply {
        cross(&self.bot, operation, json!({ "command": command }))
    }

    fn current(&self) -> String {
        self.run("exec", "cat name").text().lines().last().unwrap().to_owned()
    }
}

fn manage(client: &Http, action: &str, mut arguments: Value) -> Reply {
    arguments["action"] = json!(action);
    client.call("manage_workspace_chain", arguments)
}

fn cross(client: &Http, operation: &str, mut arguments: Value) -> Reply {
    arguments["operation"] = json!(operation);
    client.call("cross_workspace_exec", arguments)
}

fn chains(client: &Http) -> Value {
    client.call("list_workspace_chains", json!({})).record()["chains"].take()
}

fn states(reply: &Reply) -> Vec<String> {
    column(reply.meta("nodes"), "state")
}

#[test]
fn files_are_read_written_compared_and_synced_between_hosts() {
    let stack = Stack::flat(&["near", "far"]);
    let (bot, home) = (&stack.bot, &stack.home);
    cross(bot, "write", json!({ "filePath": "app/a b.txt", "content": "one\ntwo\n" })).text();
    cross(bot, "write", json!({ "nodeId": "far", "cwd": "app", "filePath": "a b.txt", "content": "one\n2\n" })).text();
    assert!(cross(bot, "read", json!({ "nodeId": "far", "filePath": "app/a b.txt" })).text().contains("2: 2"));
    assert_eq!(
        cross(bot, "diff", json!({ "targetNodeId": "far", "filePath": "app/a b.txt" })).text(),
        "--- near:app/a b.txt\n+++ far:app/a b.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
    );

    home.write("../../far/app/extra", "");
    let folders = json!({ "sourceNodeId": "near", "targetNodeId": "far", "filePath": "app", "checksumCheck": true });
    let with = |key: &str, value: Value| {
        let mut arguments = folders.clone();
        arguments[key] = value;
        arguments
    };
    let compared = cross(bot, "diff", folders.clone()).text();
    assert!(compared.contains("a b.txt") && compared.contains("extra"), "{compared}");
    cross(bot, "sync", with("dryRun", json!(true))).text();
    assert_eq!(stack.file("far/app/a b.txt"), "one\n2\n");
    cross(bot, "sync", folders.clone()).text();
    assert_eq!(stack.file("far/app/a b.txt"), "one\ntwo\n");
    assert!(stack.has("far/app/extra") && !stack.has("near/app/extra"));

    let pull = json!({ "targetNodeId": "far", "filePath": "theirs", "targetPath": "name", "direction": "pull" });
    cross(bot, "sync", pull).text();
    assert_eq!(stack.file("near/theirs"), "far");
    cross(bot, "sync", with("delete", json!(true))).text();
    assert!(!stack.has("far/app/extra"));
    cross(bot, "diff", with("targetPath", json!("../near"))).expect("outside_project");
}

#[test]
fn connections_are_opened_closed_and_checked_node_by_node() {
    let stack = Stack::flat(&["near", "far"]);
    let status = || manage(&stack.bot, "status", json!({})).text();
    cross(&stack.bot, "connect", json!({})).text();
    assert!(status().contains(", connected"));
    cross(&stack.bot, "disconnect", json!({ "nodeId": "far" })).text();
    assert!(status().contains(", not connected"));
    assert_eq!(states(&manage(&stack.bot, "health", json!({}))), ["ok", "ok"]);

    stack.home.sshd().kill();
    assert_eq!(states(&cross(&stack.bot, "health", json!({}))), ["ok", "failed"]);
    assert_eq!(states(&cross(&stack.bot, "connect", json!({}))), ["ok", "failed"]);
    let reply = stack.run("exec-all", "touch ran");
    assert_eq!((reply.code(), states(&reply)), ("command_failed", vec!["ok".to_owned(), "failed".to_owned()]));
    assert!(stack.has("near/ran") && !stack.has("far/ran"));
}

#[test]
fn the_predecessors_nodes_are_matched_to_registered_projects() {
    let stack = Stack::flat(&["near", "far"]);
    let (bot, home) = (&stack.bot, &stack.home);
    home.write("../../near/web/name", "web");
    let config = json!({ "host": "127.0.0.1", "port": home.sshd().port, "remoteCwd": home.path.join("far"), "compression": true });
    let nodes = json!([
        { "label": "Web App", "type": "local", "path": home.path.join("near/web") },
        { "label": "Live", "type": "ssh", "role": "main", "dependsOn": ["Web App"], "sshConfig": config },
    ]);
    manage(bot, "create", json!({ "name": "old", "nodes": nodes })).text();
    let old = &chains(bot)[0];
    assert_eq!(
        (&old["primaryNodeId"], column(&old["nodes"], "projectId")),
        (&json!("live"), vec!["near".into(), "far".into()])
    );
    let ran = cross(bot, "exec-deps", json!({ "projectId": "old", "command": "cat name" })).text();
    assert!(ran.contains("\n  web\nlive: ok") && ran.ends_with("\n  far\n"), "{ran}");

    let add = |node: Value| manage(bot, "add-node", json!({ "node": node }));
    add(json!({ "label": "x", "type": "local", "path": home.path })).expect("outside_project");
    add(json!({ "projectId": "near", "path": "../far" })).expect("outside_project");
    for (key, value, refusal) in [
        ("password", "hunter2", "invalid_arguments"),
        ("privateKey", "hunter2", "invalid_arguments"),
        ("privateKeyPath", "/hunter2", "invalid_arguments"),
        ("remoteCwd", "/elsewhere", "outside_project"),
        ("host", "other.invalid", "outside_project"),
    ] {
        let mut config = config.clone();
        config[key] = json!(value);
        assert!(!add(json!({ "label": "x", "type": "ssh", "sshConfig": config })).expect(refusal).contains("hunter2"));
    }
    assert!(!home.ok("mcp audit").to_string().contains("hunter2"));
}

#[test]
fn every_argument_is_honoured_or_refused() {
    let stack = Stack::of(&[("x", &[]), ("y", &["x"]), ("z", &["y"])]);
    let bot = &stack.bot;
    for (operation, arguments) in [
        ("exec-all", json!({ "command": "true", "targetNodeId": "y" })),
        ("exec", json!({ "command": "true", "projectId": "y" })),
        ("exec", json!({ "command": "true", "sourceNodeId": "y" })),
        ("write", json!({ "filePath": "a", "content": "", "targetPath": "b" })),
        ("sync", json!({ "filePath": "name", "nodeId": "y", "targetNodeId": "z" })),
        ("disconnect", json!({ "targetNodeId": "y" })),
    ] {
        cross(bot, operation, arguments).expect("invalid_arguments");
    }
    let skipping = cross(bot, "exec-deps", json!({ "command": "false", "skipNodeIds": ["y"] }));
    assert_eq!(states(&skipping), ["failed", "skipped"]);
    cross(bot, "sync", json!({ "filePath": "name", "targetNodeId": "y", "targetPath": "new/" })).text();
    assert_eq!(stack.file("y/new/name"), "x");

    manage(bot, "create", json!({ "name": "The Other", "nodes": [{ "projectId": "x" }] })).text();
    manage(bot, "delete", json!({ "nodeId": "x" })).expect("invalid_arguments");
    manage(bot, "delete", json!({ "name": "absent" })).expect("not_found");
    manage(bot, "delete", json!({ "name": "the other" })).text();
    assert_eq!(column(&chains(bot), "id"), ["stack"]);
}
