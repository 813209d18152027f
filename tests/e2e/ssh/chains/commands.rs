//! `exec`, `exec-all` and `exec-deps`.

use serde_json::json;

use super::{Stack, cross, states};
use crate::support::{Client, column, eventually};

#[test]
fn exec_all_runs_on_both_kinds_of_host_and_one_failure_stops_no_other() {
    let stack = Stack::flat(&["near", "far", "far-b"]);
    let reply = stack.run("exec-all", "cat name; echo; echo 'near: ok'; [ $(cat name) != far ] || exit 7");
    let text = reply.expect("command_failed");
    assert_eq!(states(&reply), ["ok", "failed", "ok"]);
    assert_eq!(reply.meta("nodes")[1]["exitCode"], 7);
    assert!(text.contains("2 of 3 nodes") && text.contains("\n  far-b\n"), "{text}");
    assert_eq!(text.matches("\nnear: ok").count(), 1, "output posed as a heading: {text}");

    let touched = eventually(|| {
        let mut rows = stack.home.ok("mcp audit --connection bot")["audit"].take();
        rows.as_array_mut()?.retain(|row| row["tool"] == "superagent_exec_command");
        Some(column(&rows, "subject")).filter(|subjects| subjects.len() == 3)
    });
    for node in ["near", "far", "far-b"] {
        assert!(touched.contains(&format!("chain stack, node {node}: cat")), "{touched:?}");
    }
}

#[test]
fn twenty_nodes_run_at_once_and_their_reply_is_bounded() {
    let ids: Vec<_> = (0..20).map(|number| format!("n{number}")).collect();
    let stack = Stack::flat(&ids.iter().map(String::as_str).collect::<Vec<_>>());
    let command = "touch started; until [ -e go ]; do sleep 0.3; done; seq 100000";
    let reply = std::thread::scope(|scope| {
        let call = scope.spawn(|| cross(&stack.bot, "exec-all", json!({ "command": command })));
        eventually(|| ids.iter().all(|id| stack.has(&format!("{id}/started"))).then_some(()));
        ids.iter().for_each(|id| stack.home.write(format!("../../{id}/go"), ""));
        call.join().unwrap()
    });
    let text = reply.text();
    assert_eq!(states(&reply), ["ok"; 20]);
    assert!(text.len() <= 64 << 10);
    assert_eq!((text.matches("\n  1\n  2\n").count(), text.matches("\n  100000\n").count()), (20, 20));
}

#[test]
fn exec_deps_starts_a_node_only_after_its_dependencies_and_not_after_a_failure() {
    let stack = Stack::of(&[("web", &["far"]), ("far", &["db"]), ("db", &[]), ("docs", &[])]);
    let reply = stack.run("exec-deps", "touch ran; [ $(cat name) != db ]");
    assert_eq!(column(reply.meta("nodes"), "id"), ["db", "far", "web", "docs"]);
    assert_eq!(states(&reply), ["failed", "skipped", "skipped", "ok"]);
    assert!(!stack.has("far/ran") && !stack.has("web/ran"));

    let reply = cross(&stack.bot, "exec-deps", json!({ "nodeId": "far", "command": "true" }));
    assert_eq!((column(reply.meta("nodes"), "id"), reply.code()), (vec!["db".to_owned(), "far".to_owned()], "ok"));
}

#[test]
fn a_slow_command_goes_on_and_its_dependants_can_be_resumed() {
    let stack = Stack::of(&[("db", &[]), ("web", &["db"])]);
    let command = "until [ -e go ]; do sleep 0.1; done; echo built";
    let reply = cross(&stack.bot, "exec-deps", json!({ "command": command, "waitMs": 1 }));
    assert_eq!(states(&reply), ["running", "not_started"]);
    assert!(reply.text().contains("`skipNodeIds`: db."));

    ["../../db/go", "../../web/go"].iter().for_each(|path| stack.home.write(path, ""));
    let waiting = json!({ "action": "wait", "commandId": reply.meta("nodes")[0]["commandId"] });
    assert!(stack.bot.call("process", waiting).text().contains("built"));
    let resumed = cross(&stack.bot, "exec-deps", json!({ "command": command, "skipNodeIds": ["db"] }));
    assert_eq!(
        (column(resumed.meta("nodes"), "id"), states(&resumed)),
        (vec!["web".to_owned()], vec!["ok".to_owned()])
    );
}

#[test]
fn a_dry_run_and_a_call_that_makes_no_sense_do_nothing() {
    let stack = Stack::flat(&["a", "b"]);
    let plan = cross(&stack.bot, "exec-all", json!({ "command": "touch ran", "dryRun": true })).text();
    assert!(plan.contains("- b: project b") && plan.ends_with("touch ran"), "{plan}");
    cross(&stack.bot, "write", json!({ "filePath": "ran", "content": "", "dryRun": true })).text();
    for (operation, arguments, refusal) in [
        ("exec-all", json!({ "command": "touch ran", "nodeId": "a" }), "invalid_arguments"),
        ("exec-all", json!({ "command": "touch ran", "skipNodeIds": ["c"] }), "not_found"),
        ("exec-all", json!({ "command": "touch ran", "bound": {} }), "invalid_arguments"),
        ("exec-all", json!({}), "invalid_arguments"),
        ("exec", json!({ "command": "touch ran", "cwd": "../b" }), "outside_project"),
        ("write", json!({ "filePath": "ran" }), "invalid_arguments"),
        ("sync", json!({ "filePath": "name" }), "invalid_arguments"),
    ] {
        cross(&stack.bot, operation, arguments).expect(refusal);
    }
    assert!(!stack.has("a/ran") && !stack.has("b/ran"));
}
