use serde_json::{Value, json};

use super::{Tidy, bridge, log_bytes, with};
use crate::assert_contains;
use crate::support::{Client, Home, Place, Reply, Sleepers, column, eventually};

/// One session, by its name.
struct Agent<'a, C>(&'a C, &'a str);

impl<'a, C: Client> Agent<'a, C> {
    #[track_caller]
    fn spawn(client: &'a C, name: &'a str, arguments: Value) -> Self {
        let agent = Self(client, name);
        agent.call("spawn", arguments).text();
        agent
    }

    #[track_caller]
    fn call(&self, verb: &str, arguments: Value) -> Reply {
        self.0.call(&format!("agents_{verb}"), with(arguments, json!({ "name": self.1 })))
    }

    #[track_caller]
    fn shows(&self, text: &str, after: &Value) -> Value {
        let seen = self.call("wait", json!({ "text": text, "after": after, "timeout_ms": 30_000 })).record();
        assert_eq!(seen["reached"], true, "{text}: {seen}");
        seen
    }

    #[track_caller]
    fn answers(&self, message: &str, answer: &str) -> Value {
        self.shows(answer, &self.call("send", json!({ "message": message })).record()["cursor"])
    }

    fn status(&self) -> Value {
        self.call("output", json!({})).record()["status"].clone()
    }
}

fn python() -> Value {
    json!({ "command": ["python3", "-q"], "prompt": "kept = 6" })
}

#[test]
fn a_repl_is_driven_interrupted_and_survives_its_gateway() {
    for place in [Place::Local, Place::Ssh] {
        let home = Home::on(place);
        let _tidy = Tidy(&home);
        let (server, client) = home.serve_open();
        let repl = Agent::spawn(&client, "repl", python());
        repl.answers("kept * 7", "42");
        repl.call("spawn", python()).expect("already_exists");
        let idle = repl.call("wait", json!({})).record();
        assert_eq!((&idle["activity"], &idle["prompt"]), (&json!("waiting_for_input"), &json!(">>>")), "{idle}");
        for message in ["a\nb", "a\x1b[201~", "a\x03"] {
            repl.call("send", json!({ "message": message })).expect("invalid_arguments");
        }
        repl.call("send", json!({ "message": "1".repeat(4096) })).expect("too_large");
        repl.answers("import time; print('asleep'.upper()); time.sleep(100)", "ASLEEP");
        let interrupted = repl.call("interrupt", json!({})).record();
        assert_eq!(interrupted["delivered"], true);
        repl.shows("KeyboardInterrupt", &interrupted["cursor"]);

        drop(server);
        let (_server, client) = home.serve_open();
        let (repl, sleepers) = (Agent(&client, "repl"), Sleepers::new());
        repl.answers("kept * 8", "48");
        repl.call("send", json!({ "message": format!("import os; os.system({})", json!(sleepers.detached())) })).text();
        sleepers.await_all();
        repl.call("delete", json!({})).expect("invalid_arguments");
        assert_eq!(repl.call("stop", json!({})).record()["status"], "stopped");
        // A host's kernel empties the sandbox just after the channel has closed.
        assert!(place == Place::Ssh || sleepers.count() == 0);
        eventually(|| (sleepers.count() == 0).then_some(()));
        assert_contains!(repl.call("output", json!({})).record()["screen_text"], "48");
        assert_eq!(client.call("agents_prune", json!({})).record()["deleted"], json!(["repl"]));
        assert_eq!(home.state.join("delegate/runs").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_full_screen_editor_is_driven_and_its_edit_can_be_undone() {
    let home = Home::new();
    let _tidy = Tidy(&home);
    let (_server, client) = home.serve_open();
    let command = ["vim.tiny", "-N", "-n", "-u", "NONE", "README.md"];
    let editor = Agent::spawn(&client, "editor", json!({ "command": command, "safety": "workspace_write" }));
    assert!(editor.shows("# Demo", &Value::Null)["screen_text"].as_str().unwrap().starts_with("# Demo\n~\n"));
    editor.call("input", json!({ "text": "oC-c; kill-server é;" })).text();
    editor.shows("é;", &Value::Null);
    editor.call("key", json!({ "keys": ["Left", ";"] })).text();
    editor.shows("é;;", &Value::Null);
    // The first ends the insertion.
    eventually(|| {
        editor.call("interrupt", json!({})).text();
        editor.call("wait", json!({ "text": "exit Vim", "timeout_ms": 300 })).record()["reached"]
            .as_bool()
            .filter(|it| *it)
    });
    editor.call("input", json!({ "text": ":wq\r" })).text();
    assert_eq!(editor.call("wait", json!({ "until": "exit" })).record()["exit_code"], 0);
    assert_eq!(home.read("README.md"), "# Demo\nC-c; kill-server é;;\n");
    editor.call("key", json!({ "key": "q" })).expect("invalid_arguments");
    home.ok("undo --force");
    assert_eq!(home.read("README.md"), "# Demo\n");
}

#[test]
fn a_session_is_its_connections_alone_and_has_no_way_to_tmux() {
    let home = Home::new();
    let _tidy = Tidy(&home);
    let (server, mine) = home.serve_open();
    let shell = Agent::spawn(&mine, "shell", json!({ "command": ["sh"] }));
    let id = shell.call("output", json!({})).record()["session_id"].as_str().unwrap().to_owned();
    let socket = home.state.join("delegate/runs").join(&id).join("tmux");
    assert!(socket.exists());
    shell.answers(&format!("test -e {} || touch new || echo \"[$TMUX]\"", socket.display()), "[]");

    let theirs = server.client(&home.token("other", "admin", "demo --capabilities read,write,execute"));
    for name in ["shell", &id] {
        for (verb, arguments) in [
            ("output", json!({})),
            ("wait", json!({})),
            ("send", json!({ "message": "exit" })),
            ("key", json!({ "key": "C-d" })),
            ("input", json!({ "text": "exit\r" })),
            ("interrupt", json!({})),
            ("stop", json!({})),
            ("delete", json!({ "force": true })),
            ("spawn", json!({ "resume": true })),
        ] {
            Agent(&theirs, name).call(verb, arguments).expect("not_found");
        }
        bridge(&theirs, "session.export", json!({ "sessionId": name })).expect("not_found");
    }
    assert_eq!(theirs.call("agents_list", json!({})).record()["agents"], json!([]));
    Agent::spawn(&theirs, "shell", json!({ "command": ["sh"] }));
    assert_eq!(home.json("agents stop shell").1["code"], "ambiguous_match");
    assert_eq!(shell.status(), "running");
}

#[test]
fn input_is_asked_for_and_a_revocation_needs_no_gateway() {
    let home = Home::new();
    let _tidy = Tidy(&home);
    let server = home.serve("--allow-dangerous");
    let client = server.client(&home.token("bot", "write", "demo --capabilities read --ask execute"));
    let (shell, sleepers) = (Agent(&client, "shell"), Sleepers::new());
    for (verb, arguments) in
        [("spawn", json!({ "command": ["sh"] })), ("send", json!({ "message": sleepers.detached() }))]
    {
        let held = shell.call(verb, arguments.clone());
        held.expect("approval_required");
        assert_contains!(home.ok("mcp approvals list")["approvals"][0]["preview"], "with execute");
        home.ok(&format!("mcp approvals approve {}", held.meta("approvalId")));
        shell.call(verb, arguments).text();
    }
    sleepers.await_all();
    drop(server);
    home.ok("mcp connections revoke bot");
    eventually(|| (sleepers.count() == 0).then_some(()));
    eventually(|| (column(&home.ok("agents")["agents"], "status") == ["stopped"]).then_some(()));
}

#[test]
fn the_owner_attaches_and_a_session_without_its_terminal_is_orphaned() {
    let home = Home::new();
    let tidy = Tidy(&home);
    let (_server, client) = home.serve_open();
    let (shell, sleepers) = (Agent::spawn(&client, "shell", json!({ "command": ["sh"] })), Sleepers::new());
    let owners = |arguments: &[&str]| {
        let output = home.program("tmux").arg("-S").arg(home.path.join("own")).args(arguments).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let binary = home.command("").get_program().to_str().unwrap().to_owned();
    owners(&["new-session", "-d", "-x", "130", "-y", "45", &binary, "agents", "attach", "shell"]);
    eventually(|| owners(&["capture-pane", "-p"]).contains("Ctrl-b d detaches").then_some(()));
    owners(&["send-keys", &format!("{} echo $((6 * 7))x", sleepers.detached()), "Enter"]);
    shell.shows("42x", &json!(0));
    sleepers.await_all();
    assert_eq!(
        bridge(&client, "session.detach", json!({ "sessionId": "shell" })).record()["idleTimeoutMs"],
        Value::Null
    );
    eventually(|| owners(&["list-sessions"]).is_empty().then_some(()));

    drop(tidy);
    eventually(|| (shell.status() == "orphaned" && sleepers.count() == 0).then_some(()));
    shell.call("spawn", json!({ "resume": true })).expect("unsupported_operation");
}

#[test]
fn the_bridge_answers_prompts_hides_secrets_and_times_out() {
    let home = Home::new();
    let _tidy = Tidy(&home);
    let (_server, client) = home.serve_open();
    let text = r"read -p 'Go on? [y/N] ' a; printf '\e[1m%s ghp_%s\e[0m\n' $a $(seq -s '' 20); sleep 100";
    let session =
        json!({ "sessionId": bridge(&client, "session.create", super::script(text, json!({}))).record()["sessionId"] });
    let on = |action, more| bridge(&client, action, with(session.clone(), more)).record();
    eventually(|| (on("session.get", json!({}))["prompt"] == "Go on? [y/N]").then_some(()));
    on("session.respond", json!({ "answer": "yes" }));
    let tail = eventually(|| {
        Some(on("session.tail", json!({ "tailLines": 1 }))).filter(|it| it["output"] == "yes [redacted]\n")
    });
    assert!(!tail.to_string().contains("ghp_"));
    assert_contains!(on("session.export", json!({ "raw": true }))["output"].as_str().unwrap(), "\x1b[1myes ghp_123");
    on("session.config", json!({ "idleTimeoutMs": 200 }));
    eventually(|| (on("session.get", json!({}))["status"] == "timed_out").then_some(()));
}

#[test]
fn a_flood_is_bounded_and_overload_is_refused() {
    let home = Home::new();
    let _tidy = Tidy(&home);
    let (_server, client) = home.serve_open();
    let command = ["sh", "-c", "head -c 10000000 /dev/zero; echo last"];
    let flood = Agent::spawn(&client, "flood", json!({ "command": command, "mode": "headless" }));
    eventually(|| (flood.status() == "exited").then_some(()));
    let read = flood.call("output", json!({ "raw": true })).record();
    assert_eq!((&read["dropped_before"], &read["screen_text"]), (&json!(2 << 20), &json!("last")));
    assert!(log_bytes(&home, &read["session_id"]) <= 8 << 20);

    let codes = std::thread::scope(|scope| {
        let spawn = |number| client.call("agents_spawn", json!({ "name": format!("n{number}"), "command": ["cat"] }));
        let racers: Vec<_> = (0..9).map(|number| scope.spawn(move || spawn(number).code().to_owned())).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).filter(|code| code != "ok").collect::<Vec<_>>()
    });
    assert_eq!(codes, ["server_busy"]);
}
