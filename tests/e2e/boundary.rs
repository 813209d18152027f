//! Paths stay under the root, and away from what is protected inside it.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::PLACE;
use crate::assert_contains;
use crate::support::{Client, Home};

/// Every way to touch `path` gets `code`, and preflight says so too.
#[track_caller]
fn assert_refused(client: &impl Client, path: &str, code: &str) {
    client.read(path).expect(code);
    client.write(path, "changed").expect(code);
    client.replace(path, "secret", "changed").expect(code);
    client.call("grep_search", json!({ "query": "secret", "path": path })).expect(code);
    let preflight = client.call("tool_preflight", json!({ "name": "read_files", "arguments": { "files": [path] } }));
    assert_eq!(preflight.record()["code"], code);
}

#[test]
fn no_path_leaves_the_root() {
    let home = Home::on(PLACE);
    let outside = home.path.join("code/demo-private/notes.txt");
    home.write(&outside, "secret");
    home.write("src/a.txt", "");
    symlink(&outside, home.demo.join("absolute-link")).unwrap();
    symlink("../../demo-private", home.demo.join("src/folder-link")).unwrap();
    symlink("absolute-link", home.demo.join("link-to-link")).unwrap();
    symlink("../demo-private/new.txt", home.demo.join("dangling")).unwrap();
    let (_server, client) = home.serve_open();

    let through_the_root = home.demo.join("../demo-private/notes.txt");
    for path in [
        "../demo-private/notes.txt",
        "src/../../demo-private/notes.txt",
        "missing/../../demo-private/notes.txt",
        outside.to_str().unwrap(),
        through_the_root.to_str().unwrap(),
        "absolute-link",
        "link-to-link",
        "dangling",
        "src/folder-link/notes.txt",
    ] {
        assert_refused(&client, path, "outside_project");
    }
    for folder in ["..", "src/folder-link"] {
        client.call("list_files", json!({ "path": folder })).expect("outside_project");
        client.call("find_files", json!({ "path": folder })).expect("outside_project");
        client.call("exec_command", json!({ "command": "true", "cwd": folder })).expect("outside_project");
    }
    assert_eq!(client.call("grep_search", json!({ "query": "secret" })).text(), "No matches.\n");
    assert_eq!(home.read(&outside), "secret");
    assert_eq!(outside.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn paths_that_stay_inside_work_however_they_are_written() {
    let home = Home::on(PLACE);
    home.write("src/a.txt", "");
    symlink("../README.md", home.demo.join("src/relative")).unwrap();
    symlink(home.demo.join("README.md"), home.demo.join("src/absolute")).unwrap();
    let (_server, client) = home.serve_open();
    for path in [
        "./README.md",
        "src/../README.md",
        "src/relative",
        "src/absolute",
        home.demo.join("README.md").to_str().unwrap(),
    ] {
        assert_contains!(client.read(path).text(), "1: # Demo");
    }
    client.replace("src/relative", "Demo", "Edited").text();
    assert_eq!(home.read("README.md"), "# Edited\n");
    assert!(home.demo.join("src/relative").is_symlink());
}

#[test]
fn a_root_that_became_a_link_is_not_followed() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    let elsewhere = home.repository("elsewhere");
    std::fs::remove_dir_all(&home.demo).unwrap();
    symlink(elsewhere, &home.demo).unwrap();
    client.read("README.md").expect("provider_unavailable");
    assert_eq!(client.call("check_project_health", json!({})).record()["status"], "unavailable");
}

#[test]
fn secret_files_are_refused_under_any_name_until_the_owner_allows_one() {
    let home = Home::on(PLACE);
    home.write(".env", "secret");
    home.write("api/.ENV.Local", "secret");
    home.write(".env.example", "no secret");
    home.write("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret");
    symlink(".env", home.demo.join("innocent.txt")).unwrap();
    let (_server, client) = home.serve_open();

    for path in [".env", "api/.ENV.Local", "deploy", "innocent.txt"] {
        assert_refused(&client, path, "protected_path");
    }
    assert_eq!(client.call("grep_search", json!({ "query": "secret" })).text(), ".env.example:1: no secret\n");
    home.ok(client.read(".env").expect("protected_path").split_once("can run: superagent ").unwrap().1);
    assert_contains!(client.read(".env").text(), "1: secret");
    home.ok("mcp project disallow demo secret .env");
    client.read(".env").expect("protected_path");
}

#[test]
fn no_git_folder_is_written() {
    let home = Home::on(PLACE);
    symlink(".git/hooks", home.demo.join("hooks")).unwrap();
    let (_server, client) = home.serve_open();
    for path in [".git/config", ".GIT/config", "vendor/lib/.git/config", "sub/.git", "hooks/pre-commit"] {
        client.write(path, "x").expect("protected_path");
    }
    assert_contains!(client.read(".git/HEAD").text(), "refs/heads/main");
}

#[test]
fn the_blocklist_and_the_state_folder_are_out_of_reach_even_for_the_owner() {
    let home = Home::new();
    home.write("Private/notes.txt", "secret");
    let server = home.serve("--mcp-auth static-bearer --allow-dangerous -w ~");
    let client = server.client(server.field("token"));
    home.ok("security block add private");

    assert_refused(&client, "code/demo/Private/notes.txt", "blocked_path");
    assert_refused(&client, ".superagent-r/secret.key", "blocked_path");
    assert_refused(&home.owner(&server), ".superagent-r/secret.key", "blocked_path");
    assert_eq!(client.call("find_files", json!({})).text(), "code/demo/README.md\n");
    assert!(!client.call("list_files", json!({})).text().contains("superagent"));
    assert_eq!(home.json("mcp project add state ~/.superagent-r").1["code"], "blocked_path");

    assert_eq!(home.ok("security block check Private/notes.txt")["blocked"], true);
    home.ok("security block remove private");
    client.read("code/demo/Private/notes.txt").text();
}

#[test]
fn a_blocked_folder_in_the_project_is_refused_and_never_listed() {
    let home = Home::on(PLACE);
    home.write("Private/notes.txt", "secret");
    let (_server, client) = home.serve_open();
    home.ok("security block add private");

    assert_refused(&client, "Private/notes.txt", "blocked_path");
    assert_eq!(client.call("find_files", json!({})).text(), "README.md\n");
    assert_eq!(client.call("grep_search", json!({ "query": "secret" })).text(), "No matches.\n");
}
