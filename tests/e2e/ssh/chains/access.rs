//! Grants, approvals, and whose chain it is.

use serde_json::json;

use super::{ALL, Stack, chains, cross, manage, states};
use crate::support::{Client, column};

#[test]
fn one_node_without_its_grant_stops_all() {
    let stack = Stack::flat(&["a", "b"]);
    for (held, lacking) in [("read,write,execute", "`chain` in b"), ("read,chain", "`execute` in b")] {
        stack.home.ok(&format!("mcp grant bot b --capabilities {held}"));
        assert!(stack.run("exec-all", "touch ran").expect("capability_denied").contains(lacking));
    }
    cross(&stack.bot, "sync", json!({ "targetNodeId": "b", "filePath": "name" })).expect("capability_denied");
    cross(&stack.bot, "sync", json!({ "targetNodeId": "b", "filePath": "name", "direction": "pull" })).text();
    assert_eq!([stack.file("a/name"), stack.file("b/name")], ["b", "b"]);

    stack.home.ok("mcp revoke bot b");
    stack.run("exec-all", "touch ran").expect("grant_missing");
    assert!(!stack.has("a/ran"));
    assert!(chains(&stack.bot)[0]["nodes"][1]["path"].is_null());
    stack.run("exec", "true").text();
    manage(&stack.bot, "add-node", json!({ "node": { "projectId": "demo" } })).expect("grant_missing");
}

#[test]
fn an_approval_shows_every_node_and_holds_only_for_those() {
    let stack = Stack::flat(&["a", "b", "c"]);
    let (bot, home) = (&stack.bot, &stack.home);
    manage(bot, "remove-node", json!({ "nodeId": "c" })).text();
    home.ok("mcp grant bot b --capabilities read,write,chain --ask execute");
    let approve = || {
        let held = stack.run("exec-all", "touch ran");
        held.expect("approval_required");
        let preview = column(&home.ok("mcp approvals list")["approvals"], "preview").concat();
        home.ok(&format!("mcp approvals approve {}", held.meta("approvalId").as_str().unwrap()));
        preview
    };
    let preview = approve();
    assert!(preview.contains("- a: project a") && preview.contains("- b: project b"), "{preview}");
    assert!(preview.ends_with("\ntouch ran") && !preview.contains("project c"), "{preview}");

    manage(bot, "add-node", json!({ "node": { "projectId": "c" } })).text();
    assert!(approve().contains("- c: project c"));
    stack.run("exec-all", "touch other").expect("approval_required");
    assert!(!stack.has("a/ran"));
    assert_eq!(states(&stack.run("exec-all", "touch ran")), ["ok"; 3]);
    stack.run("exec-all", "touch ran").expect("approval_required");
}

#[test]
fn the_boundary_holds_on_a_node() {
    let stack = Stack::flat(&["a"]);
    let write = |path: &str| cross(&stack.bot, "write", json!({ "filePath": path, "content": "{}\n" }));
    write(".env").expect("protected_path");
    write("../demo/x").expect("outside_project");
    let held = write(".mcp.json");
    assert!(column(&stack.home.ok("mcp approvals list")["approvals"], "preview")[0].ends_with("+{}\n"));
    stack.home.ok(&format!("mcp approvals approve {}", held.meta("approvalId").as_str().unwrap()));
    write(".mcp.json").text();
    assert_eq!(stack.file("a/.mcp.json"), "{}\n");
}

#[test]
fn a_chain_is_seen_with_all_its_nodes_and_changed_only_by_its_maker() {
    let stack = Stack::flat(&["a", "b"]);
    let other = stack.server.client(&stack.home.token("other", "write", &format!("a {ALL}")));
    let named = || json!({ "chainId": "stack" });
    assert_eq!(chains(&other), json!([]));
    manage(&other, "status", named()).expect("not_found");

    stack.home.ok(&format!("mcp grant other b {ALL}"));
    assert_eq!(column(&chains(&other), "id"), ["stack"]);
    for action in ["delete", "update", "remove-node", "add-node"] {
        manage(&other, action, named()).expect("capability_denied");
    }
    cross(&other, "exec", json!({ "command": "true" })).expect("not_found");
    cross(&other, "switch-node", json!({ "chainId": "stack", "nodeId": "b" })).text();
    assert!(cross(&other, "exec", json!({ "command": "cat name" })).text().ends_with("\nb"));
    assert_eq!(stack.current(), "a");

    stack.home.ok("mcp connections revoke bot");
    assert_eq!(chains(&other), json!([]));
}

#[test]
fn reading_works_with_dangerous_tools_off_and_nothing_else_does() {
    let stack = Stack::flat(&["a"]);
    let safe = stack.home.serve("");
    let bot = safe.client(&stack.bot.token);
    assert!(cross(&bot, "read", json!({ "filePath": "name" })).text().contains("1: a"));
    assert_eq!(manage(&bot, "list", json!({})).record(), bot.call("list_workspace_chains", json!({})).record());
    cross(&bot, "exec-all", json!({ "command": "true" })).expect("yolo_off");
    manage(&bot, "delete", json!({})).expect("yolo_off");
}
