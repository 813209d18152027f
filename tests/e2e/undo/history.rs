//! Listing checkpoints and taking them back.

use std::fs;

use serde_json::{Value, json};

use super::PLACE;
use super::helpers::{Random, checkpoints, delete, fill_src, history, is_stored, move_file, restore, state};
use crate::assert_contains;
use crate::support::{Client, Home, column};

#[test]
fn checkpoints_are_listed_diffed_and_restored_by_their_own_connection_only() {
    let home = Home::on(PLACE);
    let (server, mine) = home.serve_open();
    let theirs = server.client(&home.token("theirs", "write", "demo --capabilities read,write"));
    let reader = server.client(&home.token("reader", "write", "demo --capabilities read"));
    let id = mine.replace("README.md", "Demo", "Mine").meta("checkpointId").clone();
    mine.write("README.md", "# Mine\n").text();

    assert_eq!(column(&checkpoints(&mine), "id"), [id.as_str().unwrap()]);
    assert_contains!(mine.call("checkpoints", json!({ "action": "diff", "id": id })).text(), "-# Demo\n+# Mine\n");
    assert_eq!(checkpoints(&theirs), json!([]));
    theirs.call("checkpoints", json!({ "action": "diff", "id": id })).expect("not_found");
    restore(&theirs, &id).expect("not_found");
    restore(&theirs, &Value::Null).expect("not_found");
    restore(&reader, &id).expect("capability_denied");

    let undo = restore(&mine, &id).record()["checkpointId"].clone();
    assert_eq!((&*home.read("README.md"), &checkpoints(&mine)[1]["undone"]), ("# Demo\n", &json!(true)));
    restore(&mine, &undo).text();
    assert_eq!((&*home.read("README.md"), &checkpoints(&mine)[2]["undone"]), ("# Mine\n", &json!(false)));

    home.ok("security block add README.md");
    assert!(!mine.call("checkpoints", json!({ "action": "diff", "id": id })).text().contains("+# Mine"));
    restore(&mine, &id).expect("blocked_path");
    assert_eq!(home.json("undo").1["code"], "blocked_path");
}

#[test]
fn undo_spares_later_edits_unless_forced_and_even_then_keeps_them() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    let files = ["README.md", "new/a"].map(|path| json!({ "filePath": path, "content": "client" }));
    client.call("write_files", json!({ "files": files })).text();
    home.write("README.md", "owner");
    home.write("new/b", "owner");
    let edited = state(&home.demo);

    let (code, refusal) = home.json("undo");
    assert_eq!((code, &refusal["code"]), (1, &json!("file_changed")));
    assert_contains!(refusal["error"], "README.md");
    assert_eq!(state(&home.demo), edited);

    let said = home.text("undo --force");
    assert_eq!((&*home.read("README.md"), &*home.read("new/b")), ("# Demo\n", "owner"));
    assert!(!home.demo.join("new/a").exists());
    home.ok(said.trim_end().rsplit_once("To redo: superagent ").unwrap().1);
    assert_eq!(state(&home.demo), edited);
}

#[test]
fn undo_takes_back_one_connections_changes_since_a_time_in_every_project() {
    let home = Home::on(PLACE);
    home.repository("site");
    let (server, other) = home.serve_open();
    home.ok("mcp project add site ../site");
    let rogue = server.client(&home.token("rogue", "write", "demo --capabilities read,write"));
    home.ok("mcp grant rogue site --capabilities read,write");
    let first = rogue.replace("README.md", "Demo", "One").meta("checkpointId").clone();
    restore(&rogue, &first).text();
    rogue.replace("README.md", "Demo", "Two").text();
    move_file(&rogue, "README.md", "docs/x.md", false).text();
    rogue.call("delete_files", json!({ "files": ["README.md"], "projectId": "site" })).text();
    other.write("kept", "kept").text();

    assert_eq!(home.json("undo --connection rogue --since 2999-01-01T00:00:00Z").0, 4);
    assert_eq!(home.json("undo --connection rogue --since yesterday").0, 2);
    home.write("../site/README.md", "in the way");
    assert_eq!(home.json("undo --connection rogue --since 1h").1["code"], "file_changed");
    assert_eq!(home.read("docs/x.md"), "# Two\n");
    fs::remove_file(home.demo.join("../site/README.md")).unwrap();

    assert_eq!(column(&home.ok("undo --connection rogue --since 1h")["projects"], "projectId"), ["demo", "site"]);
    assert_eq!(["README.md", "../site/README.md", "kept"].map(|it| home.read(it)), ["# Demo\n", "# Demo\n", "kept"]);
    assert!(!home.demo.join("docs").exists());
}

#[test]
fn random_edits_are_undone_one_by_one_and_all_at_once() {
    const PATHS: [&str; 9] = ["a", "b", "a/b", "a/c", "c/d/e", "c/d", "src", "src/run.sh", "src/deep"];
    for seed in 0..3 {
        let home = Home::on(PLACE);
        let server = home.serve("--allow-dangerous --rate-limit 0");
        let (client, owner) =
            (server.client(&home.token("it", "write", "demo --capabilities read,write")), home.owner(&server));
        fill_src(&home);
        let (mut random, mut states) = (Random(seed), vec![state(&home.demo)]);
        for turn in 0..60 {
            let [path, other] = [(); 2].map(|()| PATHS[random.below(PATHS.len())]);
            let reply = match random.below(5) {
                0 => delete(&client, path),
                1 | 2 => move_file(&client, path, other, random.below(2) == 0),
                _ => client.write(path, &format!("\u{feff}turn {turn}\r\n")),
            };
            if reply.code() == "ok" {
                states.push(state(&home.demo));
            } else {
                assert_eq!(Some(&state(&home.demo)), states.last(), "seed {seed}: {reply:?}");
            }
        }
        assert!(states.len() > 10, "seed {seed}");

        let all = owner.call("owner_undo", json!({ "connection": "it", "since": 0 })).record();
        assert_eq!(state(&home.demo), states[0], "seed {seed}");
        restore(&owner, &all["projects"][0]["checkpointId"]).text();
        while let Some(expected) = states.pop() {
            assert_eq!(state(&home.demo), expected, "seed {seed}");
            restore(&client, &Value::Null).expect(if states.is_empty() { "not_found" } else { "ok" });
        }
    }
}

#[test]
fn old_checkpoints_go_and_a_newer_history_is_refused() {
    let home = Home::on(PLACE);
    let (server, client) = home.serve_open();
    client.write("a", "ancient").text();
    client.write("b", "recent").text();
    history(&home).execute("UPDATE checkpoints SET at = at - 8 * 86400000 WHERE serial = 1", []).unwrap();
    assert_eq!(checkpoints(&client).as_array().unwrap().len(), 1);
    assert_eq!((is_stored(&home, "ancient"), is_stored(&home, "recent")), (false, true));

    drop(server);
    history(&home).execute_batch("PRAGMA user_version = 99").unwrap();
    assert_contains!(home.json("undo").1["error"], "newer release");
    assert_eq!(home.read("b"), "recent");
}

#[test]
fn a_folder_that_the_owner_has_put_a_file_in_is_said_to_be_kept() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    move_file(&client, "README.md", "lib/README.md", false).text();
    home.write("lib/mine", "mine");

    let said = home.text("undo");
    assert_contains!(said, "Kept, since other files are in it");
    assert!(!said.contains("Deleted"), "{said}");
    assert_eq!(["README.md", "lib/mine"].map(|it| home.read(it)), ["# Demo\n", "mine"]);
}
