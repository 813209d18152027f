//! Moving and deleting.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use serde_json::{Value, json};

use super::PLACE;
use super::helpers::{delete, fill_src, move_file, patch, restore, state};
use crate::assert_contains;
use crate::support::{Client, Home};

#[test]
fn a_folder_is_moved_deleted_and_brought_back_with_its_modes_and_links() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    fill_src(&home);
    let (original, inside) = (state(&home.demo), state(&home.demo.join("src")));

    move_file(&client, "src", "lib/new", false).text();
    assert_eq!((state(&home.demo.join("lib/new")), home.demo.join("src").exists()), (inside, false));
    let moved = state(&home.demo);
    assert_contains!(client.call("delete_files", json!({ "files": ["lib"] })).expect("invalid_arguments"), "recursive");
    assert_contains!(delete(&client, "lib").text(), "Deleted: lib/new/run.sh");
    assert_eq!(state(&home.demo).len(), 1);

    assert_contains!(home.text("undo"), "Undid 1 change in demo");
    assert_eq!(state(&home.demo), moved);
    assert_eq!(home.ok("undo")["projects"][0]["count"], 1);
    assert_eq!(state(&home.demo), original);
    assert_eq!(home.json("undo").0, 4);
}

#[test]
fn a_move_overwrites_only_when_asked_and_keeps_hard_links() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    home.write("a", "first");
    home.write("dir/b", "second");
    fs::hard_link(home.demo.join("a"), home.demo.join("twin")).unwrap();
    let original = state(&home.demo);

    move_file(&client, "a", "dir/b", false).expect("already_exists");
    move_file(&client, "a", "dir", true).expect("already_exists");
    move_file(&client, "missing", "c", false).expect("not_found");
    move_file(&client, "a", "../a", false).expect("outside_project");
    for (source, destination) in [("a", "./a"), ("dir", "dir/inner"), (".", "x"), ("a", "new/")] {
        move_file(&client, source, destination, true).expect("invalid_arguments");
    }
    delete(&client, "dir/..").expect("invalid_arguments");
    client.call("delete_files", json!({ "files": ["a", "missing"] })).expect("not_found");
    assert_eq!(state(&home.demo), original);

    move_file(&client, "a", "dir/b", true).text();
    client.replace("dir/b", "first", "1").text();
    assert_eq!(home.read("twin"), "1");
    home.ok("undo");
    home.ok("undo");
    assert_eq!((state(&home.demo), home.demo.join("a").metadata().unwrap().nlink()), (original, 2));
}

#[test]
fn a_link_is_moved_or_deleted_itself() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    home.write("../outside/kept", "kept");
    symlink("../outside", home.demo.join("out")).unwrap();
    symlink("README.md", home.demo.join("alias")).unwrap();

    delete(&client, "out/kept").expect("outside_project");
    move_file(&client, "out", "away", false).text();
    assert_eq!(home.demo.join("away").read_link().unwrap(), Path::new("../outside"));
    delete(&client, "away").text();
    client
        .call("apply_patch", patch("*** Update File: README.md\n@@\n-# Demo\n+# Kept\n*** Delete File: alias\n"))
        .text();
    assert_eq!((state(&home.demo).len(), home.read("../outside/kept")), (1, "kept".to_owned()));
    assert_eq!(home.read("README.md"), "# Kept\n");
}

#[test]
fn nothing_is_moved_or_deleted_out_of_protection() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n", "MIIE".repeat(16));
    let cases = [
        ("a/in/.ENV", "x", "protected_path"),
        ("b/deploy", &key, "protected_path"),
        ("c/.git/config", "x", "protected_path"),
        ("d/hidden-name/x", "x", "blocked_path"),
        ("e/.vscode/tasks.json", "x", "approval_required"),
    ];
    cases.iter().for_each(|(path, content, _)| home.write(path, content));
    home.write("plain/hooks/pre-commit", "x");
    home.ok("security block add d/hidden-name");
    let original = state(&home.demo);

    for (path, _, code) in cases {
        for path in [&path[..1], path] {
            move_file(&client, path, "free", false).expect(code);
            delete(&client, path).expect(code);
        }
    }
    assert!(!delete(&client, "d").any_text().contains("hidden-name"));
    move_file(&client, "plain", "x/.git", false).expect("protected_path");
    move_file(&client, "README.md", ".env", false).expect("protected_path");
    move_file(&client, "plain", ".husky", false).expect("approval_required");
    assert_eq!(state(&home.demo), original);
}

#[test]
fn an_approval_covers_the_very_bytes_that_are_moved() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    home.write("tool", b"\0one");
    let id = move_file(&client, "tool", ".husky/tool", false).meta("approvalId").as_str().unwrap().to_owned();
    assert_contains!(home.text("mcp approvals"), "Moved: tool -> .husky/tool (4 bytes, mode");
    home.ok(&format!("mcp approvals approve {id}"));

    home.write("tool", b"\0two");
    move_file(&client, "tool", ".husky/tool", false).expect("approval_required");
    home.write("tool", b"\0one");
    move_file(&client, "tool", ".husky/tool", false).text();
    restore(&client, &Value::Null).expect("approval_required");
}
