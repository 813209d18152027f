//! A project's instructions, skills and plan, and asking for access to it.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::PLACE;
use crate::assert_contains;
use crate::support::{Client, Home, column};

#[test]
fn the_workspace_points_to_instructions_and_skills_inside_the_project() {
    let home = Home::on(PLACE);
    home.write("AGENTS.md", "");
    symlink("AGENTS.md", home.demo.join("CLAUDE.md")).unwrap();
    home.write("web/claude.md", "");
    home.write(
        ".claude/skills/ship/skill.md",
        "\u{feff}---\r\nname: \"release\"\r\ndescription: >-\r\n  Cut a release:\r\n  tag it.\r\n---\r\nRun it.\r\n",
    );
    home.write(".agents/skills/lint/SKILL.md", "No front matter.");
    home.write("../outside/SKILL.md", "outside");
    symlink("../../../outside", home.demo.join(".agents/skills/out")).unwrap();
    let client = home.stdio("");

    let overview = client.call("get_workspace", json!({ "cwd": "web" })).text();
    assert_contains!(overview, "Instructions: AGENTS.md, web/claude.md (");
    assert_contains!(overview, "Skills: lint, release (");
    let found = client.call("get_skills", json!({ "query": "TAG" })).text();
    assert!(
        found.ends_with("instructions.\n- release (.claude/skills/ship/skill.md): Cut a release: tag it.\n"),
        "{found}"
    );
    for arguments in
        [json!({ "skillName": "Release" }), json!({ "name": "ship" }), json!({ "path": ".claude/skills/ship" })]
    {
        assert_contains!(client.call("use_skill", arguments).text(), "---\nRun it.\n");
    }
    assert_contains!(client.call("use_skill", json!({ "skillName": "relase" })).expect("not_found"), "`release`?");
    client.call("use_skill", json!({ "path": ".agents/skills/out" })).expect("outside_project");
    client.call("use_skill", json!({ "path": ".env" })).expect("protected_path");
}

#[test]
fn a_skill_whose_lines_end_in_a_lone_cr_keeps_its_name_and_description() {
    let home = Home::on(PLACE);
    home.write("skills/ship/SKILL.md", "---\rname: release\rdescription: Tag it.\r---\rRun it.\r");
    let listed = home.stdio("").call("get_skills", json!({})).text();
    assert_contains!(listed, "- release (skills/ship/SKILL.md): Tag it.\n");
}

#[test]
fn a_plan_and_its_checklist_outlive_the_server_and_touch_no_file() {
    let home = Home::on(PLACE);
    let server = home.serve("--allow-dangerous");
    let client = server.client(&home.token("bot", "write", "demo --capabilities planning"));
    let plan = |arguments| client.call("manage_plan", arguments);
    let tasks = |arguments| client.call("manage_tasks", arguments);
    plan(json!({ "action": "create", "planContent": "# Plan\r\n- [ ] one\r\n2. [x] two\r\n" })).text();
    tasks(json!({ "action": "add_bulk", "texts": ["three", "four\nlines", "five"] })).text();
    tasks(json!({ "action": "remove_bulk", "indices": [1, 3, 3] })).text();
    tasks(json!({ "action": "update", "index": 3, "status": "/" })).text();
    tasks(json!({ "action": "update_bulk", "indices": [2, 9], "status": "x" })).expect("not_found");
    plan(json!({ "action": "edit", "targetContent": "o", "replacementContent": "" })).expect("ambiguous_match");
    plan(json!({ "action": "edit", "targetContent": "Plan\n", "replacementContent": "Plan B\n" })).text();
    plan(json!({ "action": "create", "planContent": "x".repeat(40_000) })).expect("too_large");
    let apart = json!({ "action": "create", "planContent": "apart", "sessionId": "../../code/demo/README.md" });
    plan(apart).text();
    drop(server);

    let client = home.stdio("--allow-dangerous");
    assert_eq!(
        client.call("get_plan_and_tasks", json!({})).text(),
        "# Plan B\r\n- [ ] one\r\n2. [x] two\n\nTasks: 1 of 3 done.\n1. [x] two\n2. [ ] four lines\n3. [/] five\n\
         Current task: 3. [/] five\n"
    );
    assert_contains!(client.call("manage_plan", json!({ "action": "sync" })).text(), "4. [ ] one\n");
    assert_eq!((home.demo.read_dir().unwrap().count(), home.read("README.md")), (2, "# Demo\n".into()));
    home.repository("other");
    let other = home.stdio("--allow-dangerous -w ../other");
    assert_contains!(other.call("get_plan_and_tasks", json!({})).text(), "There is no plan");
}

#[test]
fn tasks_added_from_several_processes_at_once_all_survive() {
    let home = Home::on(PLACE);
    let clients: Vec<_> = (0..4).map(|_| home.stdio("--allow-dangerous")).collect();
    std::thread::scope(|scope| {
        for (number, client) in clients.into_iter().enumerate() {
            scope.spawn(move || {
                for task in 0..5 {
                    client.call("manage_tasks", json!({ "action": "add", "text": format!("{number}.{task}") })).text();
                }
            });
        }
    });
    assert_contains!(
        home.stdio("--allow-dangerous").call("manage_tasks", json!({ "action": "list" })).text(),
        "0 of 20"
    );
}

#[test]
fn a_request_for_access_waits_for_the_owner_and_only_adds() {
    let home = Home::on(PLACE);
    let server = home.serve("");
    let client = server.client(&home.token("bot", "admin", "demo --capabilities read --ask push --expires 1h"));
    home.ok("mcp connections trust bot");
    let request = |capabilities: Value| {
        let arguments =
            json!({ "projectPath": home.demo, "capabilities": capabilities, "reason": "To fix\nthe build." });
        client.call("request_project_access", arguments)
    };
    assert_eq!(request(json!(["read", "push"])).record()["added"], json!([]));

    let held = request(json!(["write", "push"]));
    held.expect("approval_required");
    let preview = column(&home.ok("mcp approvals list")["approvals"], "preview").concat();
    assert_contains!(preview, "Add write in demo");
    assert_contains!(preview, "reason: To fix\\nthe build.");
    home.ok(&format!("mcp approvals approve {}", held.meta("approvalId").as_str().unwrap()));
    request(json!(["write", "push"])).text();
    let grant = &client.call("list_project_access", json!({})).record()["grants"][0];
    assert_eq!((&grant["capabilities"], &grant["ask"]), (&json!(["read", "write", "push"]), &json!(["push"])));
    assert!(grant["expiresAt"].is_i64());

    request(json!(["git"])).expect("approval_required");
    home.ok("yolo full");
    assert_eq!(request(json!(["git"])).record()["added"], json!(["git"]));
}
