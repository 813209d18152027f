//! Changing chains, and what they stand on.

use serde_json::json;

use super::{Stack, chains, cross, manage};
use crate::support::{Client, Home, column};

#[test]
fn a_chain_is_changed_and_an_unsound_change_is_refused() {
    let stack = Stack::of(&[("a", &["b"]), ("b", &["c"]), ("c", &[])]);
    let bot = &stack.bot;
    let before = chains(bot);
    let cycle = manage(bot, "update", json!({ "nodeId": "c", "node": { "dependsOn": ["a"] } }));
    assert!(cycle.expect("invalid_arguments").contains("a -> b -> c -> a"));
    let many: Vec<_> = (0..51).map(|number| json!({ "projectId": "a", "path": number.to_string() })).collect();
    for (action, arguments, refusal) in [
        ("update", json!({ "nodeId": "c", "node": { "dependsOn": ["d"] } }), "not_found"),
        ("update", json!({ "nodes": many }), "too_large"),
        ("add-node", json!({ "node": { "projectId": "a" } }), "already_exists"),
        ("add-node", json!({ "node": { "projectId": "a", "path": "x", "id": "B" } }), "already_exists"),
        ("remove-node", json!({ "nodeId": "a" }), "invalid_arguments"),
        ("create", json!({ "name": "stack", "nodes": [{ "projectId": "a" }] }), "already_exists"),
        ("create", json!({ "name": "empty" }), "invalid_arguments"),
    ] {
        manage(bot, action, arguments).expect(refusal);
    }
    assert_eq!(chains(bot), before);
    assert_eq!(manage(bot, "topology", json!({})).meta("order"), &json!(["c", "b", "a"]));

    manage(bot, "update", json!({ "name": "Renamed", "description": "All of it", "primaryNodeId": "C" })).text();
    manage(bot, "remove-node", json!({ "nodeId": "b" })).text();
    let after = &chains(bot)[0];
    assert_eq!((&after["name"], &after["nodes"][0]["dependsOn"]), (&json!("Renamed"), &json!([])));
    assert_eq!(stack.current(), "c");

    manage(bot, "deactivate", json!({})).text();
    stack.run("exec", "true").expect("not_found");
    manage(bot, "activate", json!({ "chainId": "stack" })).text();
    manage(bot, "delete", json!({})).text();
    assert_eq!(chains(bot), json!([]));
}

#[test]
fn a_call_never_drifts_past_a_node_or_a_project_that_is_gone() {
    let stack = Stack::flat(&["a", "b"]);
    cross(&stack.bot, "switch-node", json!({ "nodeId": "b" })).text();
    assert_eq!(stack.current(), "b");
    stack.home.ok("mcp project remove b");
    assert!(stack.run("exec-all", "touch ran").expect("unknown_project").contains("remove-node"));
    assert!(manage(&stack.bot, "status", json!({})).text().contains("no longer registered"));

    manage(&stack.bot, "remove-node", json!({ "nodeId": "b" })).text();
    stack.run("exec", "touch ran").expect("not_found");
    assert!(!stack.has("a/ran"));
    assert_eq!(column(stack.run("exec-all", "true").meta("nodes"), "id"), ["a"]);
}

#[test]
fn an_imported_chain_project_says_how_to_get_its_chain_back() {
    let home = Home::new();
    let projects = json!({ "projects": [{ "id": "fleet", "name": "Fleet", "type": "chain", "target": "chain_1" }] });
    home.write(home.state.join("projects.json"), projects.to_string());
    let server = home.serve("");
    let owner = home.owner(&server);
    let exec =
        || owner.call("cross_workspace_exec", json!({ "operation": "exec", "projectId": "fleet", "command": "ls" }));
    let create = |project: &str| {
        let arguments = json!({ "action": "create", "name": "Fleet", "nodes": [{ "projectId": project }] });
        owner.call("manage_workspace_chain", arguments)
    };
    assert!(exec().expect("not_found").contains("Create a chain with that `chainId`"));
    create("fleet").expect("invalid_arguments");
    create("demo").text();
    assert!(exec().text().contains("README.md"));
}
