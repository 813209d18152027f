//! Tool search, with the real model and runtime that `tests/run` installs.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::assert_contains;
use crate::support::{Client, Home, column, eventually};

const MODEL: &str = "onnx/Xenova/all-MiniLM-L6-v2";
const RUNTIME: &str = "onnx/libonnxruntime.so";
/// It has no word in common with the tool that it means.
const PARAPHRASE: &str = "will it rain tomorrow";

fn installed(part: &str) -> PathBuf {
    let folder = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join("search");
    assert!(folder.join(MODEL).exists(), "the model is not installed: use tests/run");
    folder.join(part)
}

fn set_up(home: &Home) {
    fs::create_dir_all(home.state.join("onnx")).unwrap();
    // There is none where the system has its own.
    if installed(RUNTIME).exists() && !home.state.join(RUNTIME).exists() {
        std::os::unix::fs::symlink(installed(RUNTIME), home.state.join(RUNTIME)).unwrap();
    }
    assert_eq!(home.ok(&format!("setup search --from '{}'", installed(MODEL).display()))["ranking"], "hybrid");
}

fn add_upstream(home: &Home) {
    let tools = json!({ "forecast": "\n  Get the weather\n  for a city.\n\n  More.", "pay": "Settle an invoice." });
    home.write("tools.json", tools.to_string());
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/search");
    home.ok(&format!("mcp add far -- '{server}' --serve '{}'", home.demo.join("tools.json").display()));
}

fn found(client: &impl Client, intent: &str) -> Vec<String> {
    column(&client.call("tool_search", json!({ "intent": intent })).record()["tools"], "name")
}

fn status(client: &impl Client) -> Value {
    client.call("tool_status", json!({})).record()["search"].clone()
}

fn await_vectors(client: &impl Client) {
    eventually(|| (status(client)["pendingTools"] == 0).then_some(()));
}

#[test]
fn a_running_server_turns_hybrid_and_shows_only_granted_tools() {
    let home = Home::new();
    home.ok("yolo full");
    add_upstream(&home);
    let client = home.stdio("");
    let connection = client.call("tool_status", json!({})).record()["connection"].as_str().unwrap().to_owned();
    home.ok(&format!("mcp grant {connection} upstream:far"));
    assert_eq!(status(&client)["ranking"], "lexical");
    assert_contains!(status(&client)["reason"].as_str().unwrap(), "superagent setup search");
    assert!(!found(&client, PARAPHRASE).contains(&"far_forecast".to_owned()));

    set_up(&home);
    await_vectors(&client);
    assert_eq!(found(&client, PARAPHRASE)[0], "far_forecast");
    home.ok(&format!("mcp revoke {connection} upstream:far"));
    for query in [PARAPHRASE, "far_forecast"] {
        assert!(!found(&client, query).contains(&"far_forecast".to_owned()));
    }
}

/// The labels are a model's.
#[test]
fn hybrid_search_finds_the_built_in_tools() {
    let home = Home::new();
    home.ok("yolo full");
    set_up(&home);
    let client = home.stdio("");
    await_vectors(&client);
    for (intent, tool) in [
        ("running the tests", "exec_command"),
        ("where is this function defined", "grep_search"),
        ("fix a bug in the code", "replace_file_content"),
        ("create a new file", "write_files"),
        ("what permissions do I have", "list_project_access"),
        ("locate files by extension", "find_files"),
        ("read a file", "read_files"),
        ("apply a unified diff", "apply_patch"),
        ("grep_serach", "grep_search"),
    ] {
        let found = found(&client, intent);
        assert!(found.iter().take(2).any(|name| *name == format!("superagent_{tool}")), "{intent}: {found:?}");
    }
}

#[test]
fn one_command_is_hybrid_and_its_vectors_are_kept() {
    let home = Home::new();
    add_upstream(&home);
    set_up(&home);
    assert!(!home.state.join("search").exists());
    let search = || home.ok(&format!("mcp search {PARAPHRASE}"))["tools"][0].clone();
    assert_eq!(search()["description"], "Get the weather for a city.");
    assert_eq!(status(&home.stdio(""))["pendingTools"], 0);

    let cache = fs::read_dir(home.state.join("search")).unwrap().next().unwrap().unwrap().path();
    let sound = fs::read(&cache).unwrap();
    fs::write(&cache, &sound[1..]).unwrap();
    assert_eq!(search()["name"], "far_forecast");
    assert_eq!(fs::read(&cache).unwrap().len(), sound.len());
}

#[test]
fn a_broken_runtime_or_model_leaves_search_lexical_and_says_why() {
    let home = Home::new();
    set_up(&home);
    home.write("broken.so", "no library");
    let broken = |arguments| {
        let mut command = home.command(arguments);
        command.env("ORT_DYLIB_PATH", home.demo.join("broken.so"));
        command
    };
    let client = crate::support::Lines::spawn(broken("--mcp")).initialized();
    assert_eq!(found(&client, "read a file")[0], "superagent_read_files");
    assert_contains!(status(&client)["reason"].as_str().unwrap(), "ONNX Runtime is missing, broken or too old");
    for verb in ["doctor", "setup search"] {
        assert_contains!(String::from_utf8(broken(verb).output().unwrap().stderr).unwrap(), "broken.so");
    }

    fs::write(home.state.join(MODEL).join("model.onnx"), "cut short").unwrap();
    assert_contains!(status(&home.stdio(""))["reason"].as_str().unwrap(), "damaged");
    set_up(&home);
    assert_eq!(status(&home.stdio(""))["ranking"], "hybrid");
}

#[test]
fn setup_keeps_no_file_with_a_wrong_checksum() {
    let home = Home::new();
    home.write("copy/tokenizer.json", "{}");
    assert_contains!(home.json("setup search --from copy").1["error"].as_str().unwrap(), "checksum");

    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}/", mirror.local_addr().unwrap());
    std::thread::spawn(move || {
        let (stream, _) = mirror.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        (&stream).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}").unwrap();
    });
    let output = home.command("setup search").env("HF_ENDPOINT", endpoint).output().unwrap();
    assert_contains!(String::from_utf8(output.stderr).unwrap(), "its SHA-256 is not");
    assert!(!home.state.join(MODEL).exists());
}

#[test]
fn hits_carry_a_signature_and_slips_get_the_nearest_name() {
    let home = Home::new();
    let client = home.stdio("");
    let hits = client.call("tool_search", json!({ "query": "grep_search" })).record();
    assert_contains!(hits["tools"][0]["signature"].as_str().unwrap(), "superagent_grep_search(query: string, ");
    assert_contains!(home.text("mcp search grep_search"), "superagent_grep_search(query: string, ");
    for (tool, arguments, meant) in [
        ("grep_search", json!({ "qeury": "a" }), "query"),
        ("list_files", json!({ "project_id": "demo" }), "projectId"),
        ("list_files", json!({ "paht": "." }), "path"),
    ] {
        assert_contains!(client.call(tool, arguments).expect("invalid_arguments"), &format!("Did you mean `{meant}`?"));
    }
}
