//! Profiles, with a shell script in the CLI's place. The real Codex runs in `conformance/codex`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::{Tidy, bridge};
use crate::assert_contains;
use crate::support::{Client, Home, Http, Server};

fn install(file: &Path, script: &str) {
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// A gateway with the project's `bin` and then `~/tools` on its PATH, and a client that may use `profile`.
fn serve(home: &Home, profile: &str, variables: &[(&str, &str)]) -> (Server, Http) {
    let path = format!("bin:{}/bin:{}/tools:/usr/bin:/bin", home.demo.display(), home.path.display());
    let mut command = home.command("serve --json --port 0 --mcp-auth static-bearer --allow-dangerous");
    command.env("PATH", path).envs(variables.iter().copied());
    let server = Server::start(command);
    let client = server.client(server.field("token"));
    let connection = client.call("tool_status", json!({})).record()["connection"].clone();
    home.ok(&format!("mcp grant {connection} delegate:{profile}"));
    (server, client)
}

#[test]
fn a_cli_gets_its_login_and_model_settings_and_nothing_else_of_the_owners() {
    let home = Home::new();
    let settings =
        "model = 'small'\r\n[model_providers.own]\r\nenv_key = 'OWN'\r\n[mcp_servers.db]\r\nurl = 'hidden-server'";
    home.write(home.path.join("elsewhere/config.toml"), settings);
    home.write(home.path.join("elsewhere/auth.json"), "my-login");
    home.write(home.path.join("elsewhere/history.jsonl"), "hidden-history");
    install(&home.demo.join("bin/codex"), "echo hidden-program");
    let elsewhere = home.path.join("elsewhere").display().to_string();
    let variables = [("CODEX_HOME", &*elsewhere), ("OWN", "my-key"), ("OTHER", "hidden-variable")];
    let (_server, client) = serve(&home, "codex", &variables);
    let run = || bridge(&client, "delegate", json!({ "cli": "Codex", "prompt": "--yolo $(x)", "raw": true }));
    assert_contains!(run().expect("provider_unavailable"), "not installed");

    install(&home.path.join("tools/codex"), &format!("echo \"[$*]\"; cat - ~/.codex/* {elsewhere}/* 2>/dev/null; env"));
    let output = run().record()["outputTail"].as_str().unwrap().to_owned();
    for part in ["danger-full-access -]\n--yolo $(x)", "my-login", "small", "OWN=my-key"] {
        assert_contains!(output, part);
    }
    assert!(!output.contains("hidden-"), "{output}");

    // Codex's own sandbox is then the only one.
    home.ok("mcp project allow demo no-sandbox");
    assert_contains!(run().record()["outputTail"], "--sandbox read-only -]");
}

#[test]
fn the_owners_own_profile_is_typed_to_and_resumed_in_the_same_home() {
    let home = Home::new();
    let _tidy = Tidy(&home);
    home.write(home.path.join(".pal/login"), "my-login");
    install(
        &home.path.join("tools/pal"),
        r#"echo "$1?"; read -r said; echo "$said" >>~/heard; cat ~/heard ~/.pal/login"#,
    );
    let file = home.state.join("delegate/profiles.toml");
    home.write(&file, "[pal]");
    let (_server, client) = serve(&home, "pal", &[]);
    home.write(&file, "[pal]\nmode = 1");
    assert_contains!(client.call("agents_providers", json!({})).expect("provider_unavailable"), "line 2");

    home.write(&file, "[pal]\ninteractive = { start = ['new'], resume = ['old'] }\nfiles = [{ path = '.pal/login' }]");
    let providers = client.call("agents_providers", json!({})).record()["providers"].clone();
    let pal = providers.as_array().unwrap().iter().find(|it| it["name"] == "pal").unwrap();
    assert_eq!([&pal["installed"], &pal["resumable"], &pal["headless"]], [true, true, false]);
    bridge(&client, "delegate", json!({ "cli": "pal", "prompt": "Hi" })).expect("unsupported_operation");

    let converse = |arguments| {
        client.call("agents_spawn", arguments).record();
        client.call("agents_wait", json!({ "name": "a", "until": "exit" })).record()["output"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_contains!(converse(json!({ "name": "a", "provider": "pal", "prompt": "one" })), "new?\none\none\nmy-login");
    assert_contains!(
        converse(json!({ "name": "a", "resume": true, "prompt": "two" })),
        "old?\ntwo\none\ntwo\nmy-login"
    );
    let run = home.state.join("delegate/runs").read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(run.join("home/heard").exists() && !run.join("home/.pal/login").exists());
}

#[test]
fn a_headless_session_reports_its_providers_error_and_is_resumed_with_less() {
    let home = Home::new();
    let _tidy = Tidy(&home);
    let failure = json!({ "type": "turn.failed", "error": { "message": "Out of quota" } });
    install(&home.path.join("tools/codex"), &format!("echo run >>runs; echo '{failure}'"));
    let (_server, client) = serve(&home, "codex", &[]);
    for terms in [
        json!({ "provider": "codex", "mode": "headless", "safety": "workspace_write" }),
        json!({ "resume": true, "safety": "read_only" }),
    ] {
        client.call("agents_spawn", super::with(terms, json!({ "name": "a", "prompt": "Go" }))).text();
        let ended = client.call("agents_wait", json!({ "name": "a" })).record();
        assert_eq!((&ended["status"], &ended["provider_error"]), (&json!("failed"), &json!("Out of quota")));
    }
    assert_eq!(home.read("runs"), "run\n");
}
