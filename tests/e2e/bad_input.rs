//! Bad input gets an error that names its cause, and the server goes on.

use serde_json::{Value, json};

use crate::assert_contains;
use crate::support::{Client, Home};

#[test]
fn malformed_messages_are_named_on_both_transports() {
    let home = Home::new();
    let (_server, http) = home.serve_open();
    let stdio = home.stdio("");
    let too_large =
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"x":"{}"}}}}"#, "x".repeat(16 << 20));
    let too_deep = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"x":{}{}}}}}"#,
        "[".repeat(9999),
        "]".repeat(9999)
    );
    let cases: [(&[u8], i64, &str); 10] = [
        (b"{\"jsonrpc\":", -32700, "not JSON"),
        (b"\xff\xfe", -32700, "not JSON"),
        (b"42", -32600, "JSON object"),
        (br#"[{"jsonrpc":"2.0","id":1,"method":"ping"}]"#, -32600, "Batches"),
        (br#"{"jsonrpc":"1.0","id":1,"method":"ping"}"#, -32600, "`jsonrpc`"),
        (br#"{"jsonrpc":"2.0","id":1,"method":7}"#, -32600, "`method`"),
        (br#"{"jsonrpc":"2.0","id":1,"method":"tools/cal"}"#, -32601, "tools/cal"),
        (br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":5}}"#, -32602, "expected a string"),
        (too_large.as_bytes(), -32600, "16 MiB"),
        (too_deep.as_bytes(), -32700, "recursion limit"),
    ];
    for (message, code, cause) in cases {
        stdio.send(message);
        for answer in [http.post().body(message.to_vec()).send().unwrap().json::<Value>().unwrap(), stdio.receive()] {
            assert_eq!(answer["error"]["code"], code, "{answer}");
            assert_contains!(answer["error"].to_string(), cause);
        }
    }
    let unannounced = reqwest::blocking::Body::new(std::io::Cursor::new(too_large));
    assert_eq!(http.post().body(unannounced).send().unwrap().status(), 413);
    assert_eq!(http.read("README.md").text(), stdio.read("README.md").text());
}

#[test]
fn wrong_arguments_and_names_are_named() {
    let home = Home::new();
    let (_server, client) = home.serve_open();
    for (tool, arguments, code, cause) in [
        ("read_files", json!({ "files": "README.md" }), "invalid_arguments", "`files`: invalid type"),
        ("read_files", json!({ "files": [7] }), "invalid_arguments", "`files[0]`: expected a path"),
        ("read_files", json!({ "files": ["README.md"], "startLine": -1 }), "invalid_arguments", "`startLine`"),
        ("read_files", json!({ "files": ["a\0b"] }), "invalid_arguments", "NUL"),
        (
            "read_files",
            json!({ "files": [".git/".to_owned() + &"./".repeat(3000) + "HEAD"] }),
            "invalid_arguments",
            "over 4096 bytes",
        ),
        ("read_files", json!({ "files": ["a/".repeat(3000)] }), "invalid_arguments", "over 4096 bytes"),
        ("read_files", json!({ "files": vec!["a"; 51] }), "too_large", "the limit is 50"),
        ("read_files", json!({ "files": ["nothing.txt"] }), "not_found", "`nothing.txt` does not exist"),
        (
            "write_files",
            json!({ "files": [{ "filePath": "a" }] }),
            "invalid_arguments",
            "`files[0]`: missing field `content`",
        ),
        ("write_files", json!({ "files": [], "overWrite": false }), "invalid_arguments", "unknown field `overWrite`"),
        ("list_files", json!({ "projectId": 7 }), "invalid_arguments", "`projectId`"),
        ("list_files", json!({ "projectId": "demoo" }), "unknown_project", "Did you mean `demo`?"),
        ("read_file", json!({}), "unknown_tool", "Did you mean `superagent_read_files`?"),
        ("tool_execute", json!({ "name": "nothing" }), "unknown_tool", "`nothing`"),
        ("tool_execute", json!({ "name": "list_files", "arguments": [] }), "invalid_arguments", "`arguments`"),
    ] {
        assert_contains!(client.call(tool, arguments).expect(code), cause);
    }
    client
        .call("tool_execute", json!({ "name": "list_files", "arguments": r#"{"path":null,"projectId":"DEMO"}"# }))
        .text();
}

#[test]
fn a_taken_port_is_named_and_its_server_is_left_alone() {
    let home = Home::new();
    let server = home.serve("");
    let (code, line) = home.json(&format!("serve --port {}", server.port()));
    assert_eq!((code, &line["code"]), (1, &json!("port_in_use")));
    assert_contains!(line["error"].as_str().unwrap(), server.port().to_string());
    assert_eq!(home.ok("status")["pid"], server.process.id());
}

#[test]
fn a_damaged_or_newer_store_is_named_and_left_untouched() {
    let home = Home::new();
    home.token("bot", "read", "");
    let store = home.state.join("control.db");
    let sound = std::fs::read(&store).unwrap();
    rusqlite::Connection::open(&store).unwrap().pragma_update(None, "user_version", 9999).unwrap();
    let newer = std::fs::read(&store).unwrap();
    let scribbled = [&sound[..4096], &vec![0xab; sound.len() - 4096]].concat();

    for (bytes, code) in [
        (&b"no database, but long enough to be taken for one".repeat(9), "store_damaged"),
        (&scribbled, "store_damaged"),
        (&Vec::new(), "store_damaged"),
        (&sound[..5000].to_vec(), "store_damaged"),
        (&newer, "store_too_new"),
    ] {
        std::fs::write(&store, bytes).unwrap();
        for command in ["serve --port 0", "status", "--mcp"] {
            let (exit, line) = home.json(command);
            assert_eq!((exit, line["code"].as_str().unwrap()), (1, code), "{command}: {line}");
            assert_contains!(line["error"].as_str().unwrap(), "control.db");
        }
        assert!(std::fs::read(&store).unwrap() == *bytes, "the store was changed");
    }
    std::fs::write(&store, sound).unwrap();
    assert_eq!(home.ok("status")["connectionCount"], 1);
}
