//! Who sees a Brain: its connection and the owner.

use serde_json::json;

use super::{ABC_SHA256, Brain, as_agent, connect, serve};
use crate::assert_contains;
use crate::support::{Client, Home, column};

#[test]
fn another_connection_sees_and_touches_none_of_it() {
    let home = Home::new();
    let (server, mine) = serve(&home);
    let theirs = connect(&home, &server, "other");
    let session = mine.does("create", json!({}))["sessionId"].take();
    mine.store("artifacts/plan.md", "private");
    let upload = mine.does("transfer.begin", json!({ "filename": "abc", "totalBytes": 3, "sha256": ABC_SHA256 }));
    let task = mine.does("task.create", json!({ "title": "private" }));
    for (action, arguments) in [
        ("read", json!({ "filename": "plan.md" })),
        ("read", json!({ "filename": "plan.md", "sessionId": session })),
        ("session.resume", json!({ "sessionId": session })),
        ("transfer.abort", json!({ "transferId": upload["transferId"] })),
        ("task.get", as_agent(&task, "main")),
        ("task.claim", as_agent(&task, "main")),
    ] {
        theirs.brain(action, arguments).expect("not_found");
    }
    let publication =
        json!({ "action": "prepare", "sessionId": session, "filePath": "artifacts/plan.md", "destinationPath": "a" });
    theirs.call("brain_publish", publication).expect("not_found");
    for action in ["artifact.search", "task.list", "files"] {
        assert_eq!(theirs.does(action, json!({ "query": "private" }))["total"], 0);
    }
    let storage = theirs.does("storage", json!({}));
    assert_eq!((&storage["usedBytes"], storage.get("brains")), (&json!(0), None));
    let id = &home.ok("brain list")["brains"][0]["id"];
    theirs.brain("files", json!({ "connection": id })).expect("owner_only");
    mine.brain("cleanup.prepare", json!({ "everything": true })).expect("owner_only");
    home.ok("mcp revoke bot brain");
    mine.brain("files", json!({})).expect("grant_missing");
}

#[test]
fn the_owner_reads_and_cleans_a_revoked_connections_brain() {
    let home = Home::new();
    let (_server, client) = serve(&home);
    let report = format!("Findings\u{1b}[2K\n{}", "line\n".repeat(20_000));
    client.store("artifacts/report.md", &report);
    let task = client.does(
        "task.create",
        json!({ "title": "Review", "nextStep": "Read it", "artifactPaths": ["artifacts/report.md"] }),
    );
    home.ok("mcp connections revoke bot");

    let listed = home.ok("brain")["brains"][0].take();
    assert_eq!((&listed["name"], &listed["revoked"]), (&json!("bot"), &json!(true)));
    assert_contains!(home.text("brain -c BOT"), "of 268435456 bytes are used");
    assert_eq!(column(&home.ok("brain sessions -c bot")["sessions"], "id"), ["main"]);
    assert_eq!(column(&home.ok("brain files artifacts -c bot")["files"], "id"), ["artifacts/report.md"]);
    assert_contains!(home.text("brain search findings -c bot"), "artifacts/report.md");
    assert_contains!(home.text(&format!("brain tasks {} -c bot", task["taskId"])), "Next: Read it");
    assert!(home.text("brain read artifacts/report.md -c bot").starts_with("Findings\\u{1b}[2K\nline\n"));
    home.ok("brain read artifacts/report.md -c bot --output saved.md");
    home.ok("brain publish artifacts/report.md docs/report.md -c bot");
    assert!(home.read("saved.md") == report && home.read("docs/report.md") == report);
    assert_eq!(home.json("brain read artifacts/report.md -c bot --output README.md").0, 1);
    assert_eq!([home.json("brain files -c nobody").0, home.json("brain files -c ../control").0], [4, 4]);
    let write = json!({ "action": "write", "filename": "a", "content": "", "connection": listed["id"] });
    assert_eq!(home.json(&format!("mcp call superagent_brain --args '{write}'")).1["code"], "invalid_arguments");

    assert_eq!(home.ok("brain clean --days 0 -c bot")["fileCount"], 0);
    let preview = home.text("brain clean --all -c bot");
    assert_eq!(column(&home.ok("brain tasks -c bot")["tasks"], "title"), ["Review"]);
    home.ok(preview.split_once("seconds: superagent ").unwrap().1);
    assert_eq!(home.ok("brain storage -c bot")["usedBytes"], 0);
}
