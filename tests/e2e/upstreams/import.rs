//! `mcp import`.

use serde_json::{Value, json};

use super::menu::{Menu, facts};
use crate::assert_contains;
use crate::support::{Home, column};

/// `PROGRAM` and `MENU` in `text` stand for the server and its file.
fn write(home: &Home, path: &str, text: &str) -> Menu {
    let menu = Menu::new(home, "sky", &["rain"]);
    home.write(
        path,
        text.replace("PROGRAM", Menu::program().to_str().unwrap()).replace("MENU", menu.file.to_str().unwrap()),
    );
    menu
}

fn import(home: &Home, arguments: &str) -> Value {
    let mut command = home.command(&format!("--json mcp import {arguments}"));
    serde_json::from_slice(&command.env("KEY", "from-the-shell").output().unwrap().stdout).unwrap()
}

#[test]
fn each_ides_file_gives_the_same_server() {
    let home = Home::new();
    let entry = r#""command": "PROGRAM", "args": ["MENU"], "env": { "KEY": "${env:KEY}" }"#;
    let files = [
        ("cursor", ".cursor/mcp.json", r#"{ "mcpServers": { "cursor": { ENTRY } } }"#),
        (
            "vscode",
            ".vscode/mcp.json",
            "\u{feff}// Mine\r\n{ \"servers\": { /* a */ \"vscode\": { \"type\": \"stdio\", ENTRY, }, },\r\n}\r\n",
        ),
        ("nested", "settings.json", r#"{ "editor.tabSize": 2, "mcp": { "servers": { "nested": { ENTRY } } } }"#),
        (
            "claude",
            "claude.json",
            r#"{ "projects": { "DEMO": { "mcpServers": { "claude": { ENTRY } } }, "/other": { "mcpServers": { "x": {} } } } }"#,
        ),
        ("zed", ".zed/settings.json", r#"{ "context_servers": { "zed": { "source": "custom", ENTRY } } }"#),
        (
            "old-zed",
            "zed.json",
            r#"{ "context_servers": { "Old Zed": { "command": { "path": "PROGRAM", "args": ["MENU"], "env": { "KEY": "${KEY}" } } } } }"#,
        ),
        (
            "codex",
            ".codex/config.toml",
            "\u{feff}# Mine\r\n[mcp_servers.codex]\r\ncommand = 'PROGRAM'\r\nargs = ['MENU']\r\nenv_vars = ['KEY']\r\n",
        ),
    ];
    for (id, path, text) in files {
        write(&home, path, &text.replace("ENTRY", entry).replace("DEMO", home.demo.to_str().unwrap()));
        let imported = import(&home, path);
        assert_eq!(
            (column(&imported["servers"], "id"), &imported["ok"]),
            (vec![id.to_owned()], &json!(true)),
            "{imported}"
        );
    }
    let server = home.serve("");
    for (id, ..) in files {
        assert_eq!(facts(&home.owner(&server), &format!("{id}_rain"))["env"]["KEY"], "from-the-shell", "{id}");
    }
}

#[test]
fn variables_and_paths_start_from_the_files_project() {
    let home = Home::new();
    let text = r#"{ "servers": { "sky": { "command": "PROGRAM", "args": ["MENU", "${workspaceFolder}", "${UNSET:-usual}", 8080],
        "envFile": "${workspaceFolder}/.env", "env": { "B": "wins", "PORT": 1, "GONE": null } } } }"#;
    write(&home, "../site/.vscode/mcp.json", text);
    home.write("../site/.env", "\u{feff}# Keys\r\nA='a b'\r\nB=loses\r\n");
    home.ok("mcp import ../site/.vscode/mcp.json");
    let (site, facts) = (home.path.join("code/site"), facts(&home.owner(&home.serve("")), "sky_rain"));
    assert_eq!((&facts["cwd"], &facts["args"]), (&json!(site), &json!([site, "usual", "8080"])));
    assert_eq!(
        ["A", "B", "PORT", "GONE"].map(|key| facts["env"][key].as_str()),
        [Some("a b"), Some("wins"), Some("1"), None]
    );
}

#[test]
fn a_user_wide_files_server_does_not_run_in_the_current_project() {
    let home = Home::new();
    write(
        &home,
        "../../.cursor/mcp.json",
        r#"{ "mcpServers": { "sky": { "command": "PROGRAM", "args": ["MENU"] } } }"#,
    );
    home.ok("mcp import ~/.cursor/mcp.json");
    assert_eq!(facts(&home.owner(&home.serve("")), "sky_rain")["cwd"], json!(home.path));
}

#[test]
fn a_remote_server_gets_its_headers() {
    let (home, far) = (Home::new(), Home::new());
    let (_server, far_client) = far.serve_open();
    let entry = json!({ "serverUrl": far_client.url, "headers": { "Authorization": "Bearer ${env:TOKEN}" } });
    home.write("windsurf.json", json!({ "mcpServers": { "windsurf": entry } }).to_string());
    home.write(
        "codex.toml",
        format!("[mcp_servers.codex]\nurl = '{}'\nbearer_token_env_var = 'TOKEN'\n", far_client.url),
    );
    for file in ["windsurf.json", "codex.toml"] {
        let output = home.command(&format!("mcp import {file}")).env("TOKEN", &far_client.token).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(column(&home.ok("mcp list")["upstreams"], "type"), ["http", "http"]);
}

#[test]
fn what_cannot_be_imported_is_explained_and_stops_nothing_else() {
    let home = Home::new();
    let text = r#"{ "mcpServers": {
        "off": { "command": "PROGRAM", "disabled": true },
        "superagent": { "command": "/bin/superagent", "args": ["--mcp"] },
        "asks": { "command": "PROGRAM", "env": { "K": "${input:key}" } },
        "unset": { "command": "PROGRAM", "env": { "K": "${UNSET}" } },
        "old": { "type": "sse", "url": "http://127.0.0.1:1/events?key=hush" },
        "missing": { "command": "no-such-program" },
        "good": { "command": "PROGRAM", "args": ["MENU", "${KEY}"] } } }"#;
    let menu = write(&home, "mcp.json", text);
    let rehearsed = import(&home, "mcp.json --dry-run --only GOOD,old");
    assert_eq!(column(&rehearsed["servers"], "status"), ["skipped", "ready"]);
    assert!(
        menu.starts().is_empty()
            && !rehearsed.to_string().contains("hush")
            && !rehearsed.to_string().contains("from-the-shell")
    );

    let imported = import(&home, "mcp.json");
    assert_eq!(imported["code"], "import_failed");
    assert_eq!(column(&imported["servers"], "status"), [&["skipped"; 5][..], &["failed", "added"]].concat());
    let reasons =
        ["disabled", "Superagent itself", "${input:key}", "UNSET is not set", "legacy SSE", "on PATH", "1 tool"];
    column(&imported["servers"], "note").iter().zip(reasons).for_each(|(note, reason)| assert_contains!(note, reason));
    assert_contains!(import(&home, "mcp.json --only good"), "already");
    assert_eq!(import(&home, "mcp.json --only nope")["code"], "not_found");

    home.write("broken.json", "{\n\"mcpServers\": {\n,}");
    assert_eq!(import(&home, "broken.json")["line"], 3);
    assert_eq!(import(&home, "absent.json")["code"], "not_found");
}
