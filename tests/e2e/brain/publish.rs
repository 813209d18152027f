//! From Brain into a project.

use serde_json::{Value, json};

use super::{ABC_SHA256, Brain, serve, with};
use crate::assert_contains;
use crate::support::{Client, Home, Http, Place, Reply};

fn prepare(client: &Http, source: &str, destination: &str) -> Reply {
    client.call("brain_publish", json!({ "action": "prepare", "filePath": source, "destinationPath": destination }))
}

fn confirmation(client: &Http, source: &str, destination: &str) -> Value {
    json!({ "action": "confirm", "challenge": prepare(client, source, destination).record()["challenge"] })
}

fn creates_and_never_replaces(place: Place) {
    let home = Home::on(place);
    let (_server, client) = serve(&home);
    client.does("artifact.import", json!({ "filename": "a.bin", "base64": "/wANCg==" }));
    let confirm = confirmation(&client, "artifacts/a.bin", "out/a.bin");
    assert!(!home.demo.join("out").exists());
    client.call("brain_publish", confirm.clone()).record();
    assert_eq!(std::fs::read(home.demo.join("out/a.bin")).unwrap(), b"\xff\0\r\n");
    assert_eq!(home.demo.join("out").read_dir().unwrap().count(), 1);
    home.ok("undo --project demo");
    assert!(!home.demo.join("out").exists());
    client.call("brain_publish", confirm).expect("not_found");

    let confirm = confirmation(&client, "artifacts/a.bin", "late.txt");
    home.write("late.txt", "the owner's");
    client.call("brain_publish", confirm).expect("already_exists");
    assert_eq!(home.read("late.txt"), "the owner's");
    std::os::unix::fs::symlink("nothing", home.demo.join("link")).unwrap();
    for (destination, refusal) in [
        ("README.md", "already_exists"),
        ("link", "already_exists"),
        ("../a.bin", "outside_project"),
        (".env", "protected_path"),
        (".git/hooks/pre-push", "protected_path"),
    ] {
        prepare(&client, "artifacts/a.bin", destination).expect(refusal);
    }
}

#[test]
fn it_creates_a_file_that_undo_removes_and_never_replaces_one() {
    creates_and_never_replaces(Place::Local);
}

#[test]
fn it_does_the_same_over_ssh() {
    creates_and_never_replaces(Place::Ssh);
}

#[test]
fn a_file_that_appears_during_the_write_is_left_alone() {
    let home = Home::new();
    let (_server, client) = serve(&home);
    client.store("scratch/large", &"x".repeat(1 << 20));
    let (confirm, folder) = (confirmation(&client, "scratch/large", "out/a"), home.demo.join("out"));
    let (reply, is_first) = std::thread::scope(|scope| {
        let reply = scope.spawn(|| client.call("brain_publish", confirm));
        while !reply.is_finished() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            std::thread::yield_now();
        }
        let is_first = std::fs::File::create_new(folder.join("a")).is_ok();
        (reply.join().unwrap(), is_first)
    });
    assert_eq!((reply.code() == "ok", home.read("out/a").is_empty()), (!is_first, is_first), "{reply:?}");
    assert_eq!(folder.read_dir().unwrap().count(), 1);
}

#[test]
fn a_challenge_is_for_that_content_in_that_place() {
    let home = Home::new();
    let (_server, client) = serve(&home);
    home.repository("other");
    home.ok("mcp project add other ../other");
    home.ok("mcp grant bot other --capabilities write");
    client.store("scratch/a", "first");
    let confirm = confirmation(&client, "scratch/a", "a.txt");
    for other in
        [json!({ "projectId": "other" }), json!({ "destinationPath": "b.txt" }), json!({ "filePath": "manifest.json" })]
    {
        client.call("brain_publish", with(&confirm, other)).expect("file_changed");
    }
    client.brain("cleanup.confirm", json!({ "challenge": confirm["challenge"] })).expect("not_found");
    client.store("scratch/a", "abc");
    client.call("brain_publish", confirm).expect("file_changed");
    client.call("brain_publish", confirmation(&client, "manifest.json", "a.txt")).record();
    assert_contains!(home.read("a.txt"), ABC_SHA256);
    client.store("scratch/key", "-----BEGIN PRIVATE KEY-----\n");
    prepare(&client, "scratch/key", "key.txt").expect("protected_path");

    let confirm = confirmation(&client, "scratch/a", "asked.txt");
    home.ok("mcp grant bot demo --ask write");
    let held = client.call("brain_publish", confirm.clone());
    held.expect("approval_required");
    assert_contains!(home.ok("mcp approvals list"), "+abc");
    home.ok(&format!("mcp approvals approve {}", held.meta("approvalId")));
    client.call("brain_publish", confirm).record();
    assert_eq!(home.read("asked.txt"), "abc");
}
