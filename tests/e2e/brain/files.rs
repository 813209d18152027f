//! Sessions, files, uploads, search, the quota and clean-up.

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::{ABC_SHA256, Brain, connect, serve, with};
use crate::assert_contains;
use crate::support::{Client, Home, Server, column};

#[test]
fn files_are_kept_by_session_found_by_their_words_and_outlive_the_server() {
    let home = Home::new();
    let (server, client) = serve(&home);
    assert!(!home.state.join("brain").exists());
    assert_eq!(client.store("scratch/abc.txt", "abc")["sha256"], ABC_SHA256);
    client.brain("write", json!({ "filePath": "Scratch/ABC.txt", "content": "x" })).expect("already_exists");
    for path in ["notes.md", "scratch", "scratch/a/", "/scratch/a", "scratch/../a", "scratch/a\nb"] {
        client.brain("write", json!({ "filePath": path, "content": "x" })).expect("invalid_arguments");
    }
    for wrong in [
        json!({ "base64": "!" }),
        json!({ "content": "x", "sha256": ABC_SHA256 }),
        json!({ "content": "x", "summary": "s".repeat(801) }),
    ] {
        client.brain("artifact.import", with(&wrong, json!({ "filename": "a" }))).expect("invalid_arguments");
    }

    let second = client.does("create", json!({ "title": "Second" }));
    client.brain("read", json!({ "filePath": "scratch/abc.txt" })).expect("not_found");
    client.does("artifact.import", json!({ "filename": "plot.png", "base64": "/wA=\r\n" }));
    assert_contains!(
        client.brain("read", json!({ "filename": "plot.png" })).expect("invalid_arguments"),
        "artifact.read"
    );
    client.brain("memory.candidate", json!({ "filename": "plot.png" })).expect("invalid_arguments");
    client.does(
        "artifact.annotate",
        json!({ "filename": "plot.png", "summary": "Latency in Zürich", "tags": ["perf", "PERF"] }),
    );
    assert_eq!(
        client.does("memory.candidate", json!({ "filename": "plot.png" }))["tags"],
        json!(["perf", "memory-candidate"])
    );
    let long = format!("The latency is fine.\n{}", "€".repeat(30_000));
    client.store("evidence/log.txt", &long);

    let token = client.token.clone();
    drop(server);
    let server = home.serve("");
    let client = server.client(&token);
    let search = |query: &str| client.does("artifact.search", json!({ "query": query }))["matches"].take();
    assert_eq!(column(&search("LATENCY"), "filePath"), ["artifacts/plot.png", "evidence/log.txt"]);
    assert_eq!(column(&search("ZÜRICH perf"), "filePath"), ["artifacts/plot.png"]);
    assert_contains!(search("log fine")[0]["excerpt"], "The latency is fine.");
    assert_eq!((column(&search("abc"), "sessionId"), search(".*")), (vec!["main".to_owned()], json!([])));
    let (mut offset, mut read) = (json!(0), String::new());
    while !offset.is_null() {
        let mut page = client.does("read", json!({ "filePath": "evidence/log.txt", "offset": offset }));
        read += page["content"].as_str().unwrap();
        offset = page["nextOffset"].take();
    }
    assert!(read == long);
    client.brain("session.resume", json!({ "sessionId": "main" })).expect("yolo_off");
    home.ok("yolo scoped");
    client.does("session.resume", json!({ "sessionId": "main" }));
    assert_eq!(column(&client.does("files", json!({}))["files"], "filePath"), ["scratch/abc.txt"]);
    assert_eq!(client.does("inspect", json!({ "sessionId": second["sessionId"] }))["files"], 2);
}

#[test]
fn an_upload_can_be_repeated_and_resumed_and_is_checked() {
    let home = Home::new();
    let (_server, client) = serve(&home);
    let content: Vec<u8> = (0..300_000_u32).map(|at| (at % 251) as u8).collect();
    let checksum =
        client.does("artifact.import", json!({ "filename": "whole", "base64": BASE64.encode(&content) }))["sha256"]
            .take();
    let file = json!({ "filename": "parts", "totalBytes": content.len(), "sha256": checksum });
    let id = json!({ "transferId": client.does("transfer.begin", file.clone())["transferId"] });
    let append = |id: &Value, offset: usize, part: &[u8]| {
        client.brain("transfer.append", with(id, json!({ "offset": offset, "base64": BASE64.encode(part) })))
    };
    for _ in 0..2 {
        assert_eq!(append(&id, 0, &content[..1000]).record()["nextOffset"], 1000);
    }
    for (offset, part) in [(0, &content[1..9]), (2000, &content[2000..]), (1000, &content[..])] {
        append(&id, offset, part).expect("invalid_arguments");
    }
    client.brain("transfer.finish", id.clone()).expect("invalid_arguments");
    client.brain("artifact.read", json!({ "filename": "parts" })).expect("not_found");
    assert_eq!(client.does("transfer.begin", file.clone()), client.does("transfer.status", id.clone()));
    append(&id, 1000, &content[1000..]).record();
    client.does("transfer.finish", id);
    let last = client.does("artifact.read", json!({ "filename": "parts", "offset": 260_000 }));
    assert!(last["done"] == true && last["base64"] == BASE64.encode(&content[260_000..]));
    client.brain("transfer.begin", file).expect("already_exists");

    let file = json!({ "filename": "wrong", "totalBytes": 3, "sha256": ABC_SHA256 });
    client.brain("transfer.begin", with(&file, json!({ "totalBytes": (20 << 20) + 1 }))).expect("too_large");
    let id = json!({ "transferId": client.does("transfer.begin", file)["transferId"] });
    append(&id, 0, b"abd").record();
    assert_contains!(client.brain("transfer.finish", id.clone()).expect("invalid_arguments"), "sha256");
    client.does("transfer.abort", id);
    assert_eq!(
        client.does("artifact.recover", json!({})),
        json!({ "checked": 2, "intact": 2, "damaged": [], "transfers": [] })
    );
}

#[test]
fn the_quota_is_each_connections_and_only_a_confirmed_preview_frees_it() {
    let home = Home::new();
    let mut command = home.command("serve --json --port 0 --allow-dangerous");
    command.env("SUPERAGENT_BRAIN_QUOTA_MIB", "1");
    let server = Server::start(command);
    let (client, other, large) =
        (connect(&home, &server, "bot"), connect(&home, &server, "other"), "x".repeat(600_000));
    client.store("scratch/large", &large);
    client.store("scratch/larger", "kept");
    client.brain("write", json!({ "filename": "more", "content": large })).expect("too_large");
    client
        .brain("transfer.begin", json!({ "filename": "more", "totalBytes": 600_000, "sha256": ABC_SHA256 }))
        .expect("too_large");
    other.store("scratch/large", &large);

    client.brain("cleanup", json!({ "days": 0 })).expect("invalid_arguments");
    assert_eq!(client.does("retention.preview", json!({}))["fileCount"], 0);
    let prepare = || json!({ "challenge": client.does("cleanup.prepare", json!({ "days": 0, "filePath": "scratch/large" }))["challenge"] });
    let outdated = prepare();
    client.store("scratch/large", &large.to_uppercase());
    client.brain("cleanup.confirm", outdated).expect("file_changed");
    let challenge = prepare();
    other.brain("cleanup.confirm", challenge.clone()).expect("not_found");
    let rehearsal =
        json!({ "name": "superagent_brain", "arguments": with(&challenge, json!({ "action": "cleanup.confirm" })) });
    assert_eq!(client.call("tool_preflight", rehearsal).record()["ok"], true);
    assert_eq!(client.does("cleanup.confirm", challenge.clone())["bytes"], 600_000);
    client.brain("cleanup.confirm", challenge).expect("not_found");
    let storage = client.does("storage", json!({}));
    assert!(storage["usedBytes"] == 4 && storage["diskBytes"].as_u64().unwrap() < 100_000, "{storage}");
    client.store("artifacts/more", &large);
}
