//! Running commands: output, long work, background processes, and ending whole trees.

use serde_json::{Value, json};

use super::PLACE;
use crate::assert_contains;
use crate::support::{Client, Home, Lines, Place, Reply, Sleepers, column, eventually};

fn process(client: &impl Client, action: &str, started: &Reply, mut more: Value) -> Reply {
    (more["action"], more["commandId"]) = (json!(action), started.meta("commandId").clone());
    client.call("process", more)
}

fn start(client: &impl Client, command: &str, until: &str) -> Reply {
    let started = client.call("process", json!({ "action": "start", "command": command, "until": until }));
    assert_contains!(started.text().split_once("OUTPUT").unwrap().1, until);
    started
}

/// A host closes the channel as it kills a sandbox, a moment before the last process in it has ended.
#[track_caller]
fn assert_gone(sleepers: &Sleepers) {
    match PLACE {
        crate::support::Place::Local => assert_eq!(sleepers.count(), 0),
        crate::support::Place::Ssh => eventually(|| (sleepers.count() == 0).then_some(())),
    }
}

#[test]
fn one_call_gives_the_exit_code_and_both_streams_in_order() {
    let home = Home::on(PLACE);
    home.write("src/a.txt", "");
    let client = home.stdio("--allow-dangerous");
    let reply = client.call("exec_command", json!({ "cmd": "ls; echo oops >&2; cat; echo end; exit 3", "cwd": "src" }));
    assert!(reply.expect("command_failed").ends_with("--- COMBINED OUTPUT ---\na.txt\noops\nend\n"), "{reply:?}");
    assert_eq!((reply.meta("exitCode"), reply.meta("state")), (&json!(3), &json!("exited")));
    assert_eq!(client.exec("kill -9 $$").meta("exitCode"), 137);
    for (command, code) in
        [("a\0b", "invalid_arguments"), (" ", "invalid_arguments"), (&"x".repeat(100_001), "too_large")]
    {
        client.exec(command).expect(code);
    }
}

#[test]
fn long_output_gives_its_head_and_tail_and_the_rest_by_page() {
    let home = Home::on(PLACE);
    let client = home.stdio("--allow-dangerous");
    let reply = client.exec("for n in $(seq 20000); do echo \"é$n\"; done");
    let text = reply.text();
    assert!(
        text.len() < 20_000 && text.contains("---\né1\n") && text.ends_with("é20000\n") && !text.contains('\u{fffd}')
    );

    let (mut all, mut offset) = (String::new(), json!(0));
    loop {
        let page = client.call(
            "exec_command",
            json!({ "commandId": reply.meta("commandId"), "offsetBytes": offset, "maxBytes": 9999 }),
        );
        all += page.text().split_once("OUTPUT ---\n").unwrap().1;
        offset = page.meta("nextOffsetBytes").clone();
        if page.meta("hasMore") == false {
            break;
        }
    }
    assert_eq!(all, (1..=20_000).map(|n| format!("é{n}\n")).collect::<String>());
}

#[test]
fn a_hundred_megabytes_of_output_keep_their_end_in_a_bounded_log() {
    let home = Home::on(PLACE);
    let client = home.stdio("--allow-dangerous");
    let reply = client.exec("head -c 100000000 /dev/zero | tr '\\0' '\\377'; echo the end");
    assert!(reply.text().len() <= 64 << 10 && reply.text().ends_with("the end\n"));
    let middle = client.call(
        "exec_command",
        json!({ "commandId": reply.meta("commandId"), "offsetBytes": 50_000_000, "maxBytes": 32_000 }),
    );
    assert!(middle.text().contains("no longer kept") && middle.text().len() <= 64 << 10);
}

#[test]
fn a_long_command_goes_on_under_its_id_and_a_repeat_joins_it() {
    let home = Home::on(PLACE);
    let client = home.stdio("--allow-dangerous");
    let call =
        json!({ "command": "echo once >> runs; until [ -e go ]; do sleep 0.05; done; echo done", "waitMs": 100 });
    let first = client.call("exec_command", call.clone());
    assert_contains!(first.text(), format!("action wait and commandId {}", first.meta("commandId").as_str().unwrap()));
    assert_eq!(client.call("exec_command", call).meta("commandId"), first.meta("commandId"));

    home.write("go", "");
    assert_contains!(process(&client, "wait", &first, json!({})).text(), "done\n");
    assert_eq!(home.read("runs"), "once\n");
}

#[test]
fn what_a_shell_leaves_running_is_listed_and_can_be_stopped() {
    let home = Home::on(PLACE);
    let (client, sleepers) = (home.stdio("--allow-dangerous"), Sleepers::new());
    let reply = client.exec(&format!("{} echo started", sleepers.detached()));
    assert_contains!(reply.text(), "goes on in the background");
    sleepers.await_all();
    assert_eq!(
        column(&client.call("process", json!({ "action": "list" })).record()["processes"], "state"),
        ["running"]
    );
    assert_eq!(process(&client, "stop", &reply, json!({})).record()["state"], "stopped");
    assert_gone(&sleepers);
}

#[test]
fn a_background_process_takes_input_and_belongs_to_its_connection() {
    let home = Home::on(PLACE);
    let (server, client) = home.serve_open();
    let other = server.client(&home.token("other", "write", "demo --capabilities read,write,execute"));
    let started = start(&client, "echo ready; while read -r line; do echo \"got $line\"; done; exit 4", "ready");

    assert!(
        process(&client, "write", &started, json!({ "input": "hello\n", "until": "got hello" }))
            .text()
            .ends_with("---\ngot hello\n")
    );
    for action in ["read", "wait", "write", "stop", "expose"] {
        process(&other, action, &started, json!({})).expect("not_found");
    }
    assert_eq!(other.call("process", json!({ "action": "list" })).record()["processes"], json!([]));
    process(&client, "write", &started, json!({ "close": true })).text();
    assert_eq!(process(&client, "wait", &started, json!({})).meta("exitCode"), 4);
}

#[test]
fn every_way_of_ending_a_command_ends_its_whole_tree() {
    let backends =
        if PLACE == Place::Local { &["namespaces", "landlock", "none"][..] } else { &["namespaces", "none"] };
    for &backend in backends {
        for ending in ["timeout", "cancel", "revoke", "mode", "block", "hang up", "terminate", "kill"] {
            let (home, sleepers) = (Home::on(PLACE), Sleepers::new());
            home.ok("yolo scoped");
            if PLACE == Place::Local {
                home.ok("mcp project add demo .");
            }
            if backend == "none" {
                home.ok("mcp project allow demo no-sandbox");
            }
            let mut command = home.command("--mcp");
            command.envs([("SUPERAGENT_SANDBOX", backend), ("SUPERAGENT_LOG", "off")]);
            let mut client = Lines::spawn(command).initialized();
            let timeout = if ending == "timeout" { 3000 } else { 0 };
            let arguments = json!({ "command": format!("{} sleep 600", sleepers.detached()), "timeoutMs": timeout });
            client.send(json!({ "jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": { "name": "exec_command", "arguments": arguments } }).to_string());
            sleepers.await_all();

            let gateway = rustix::process::Pid::from_child(client.process.as_ref().unwrap());
            match ending {
                "timeout" => assert_eq!(Reply(client.receive()["result"].take()).code(), "timeout"),
                "cancel" => client.send(
                    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 9 } })
                        .to_string(),
                ),
                "revoke" => drop(home.ok("mcp grant stdio-demo demo --capabilities read,execute --ask write")),
                "block" => drop(home.ok("security block add private")),
                "mode" => drop(home.ok("yolo off")),
                "hang up" => client.hang_up(),
                "terminate" => rustix::process::kill_process(gateway, rustix::process::Signal::TERM).unwrap(),
                _ => client.process.as_mut().unwrap().kill().unwrap(),
            }
            eventually(|| (sleepers.count() == 0).then_some(()));
        }
    }
}

#[test]
fn a_command_gets_only_what_is_held_outright_or_approved_for_it() {
    let home = Home::on(PLACE);
    let server = home.serve("--allow-dangerous");
    let client = server.client(&home.token("bot", "write", "demo --capabilities read,execute --ask write,network"));
    assert_contains!(client.exec("echo x > a.txt").expect("command_failed"), "without the `write` capability");

    let shell = json!({ "action": "start", "command": "echo \"ready $https_proxy\"; exec bash", "network": true, "until": "ready" });
    let approve = |held: Reply| {
        held.expect("approval_required");
        home.text(&format!("mcp approvals approve {}", held.meta("approvalId").as_str().unwrap()))
    };
    let writing = json!({ "command": "echo x > b.txt", "write": true });
    approve(client.call("exec_command", writing.clone()));
    client.call("exec_command", writing).text();
    let rights = if PLACE == Place::Local { "with execute,network:" } else { "with execute,network (all that" };
    assert_contains!(approve(client.call("process", shell.clone())), rights);
    let started = client.call("process", shell);
    assert_contains!(started.text(), if PLACE == Place::Local { "ready http://" } else { "ready \n" });

    let input = json!({ "input": "echo x > a.txt; echo tried\n", "until": "tried" });
    assert_contains!(approve(process(&client, "write", &started, input.clone())), "| echo x > a.txt");
    assert_contains!(process(&client, "write", &started, input.clone()).text(), "Read-only file system");
    process(&client, "write", &started, input).expect("approval_required");
    process(&client, "stop", &started, json!({})).text();
}

#[test]
fn a_dev_server_is_shared_by_one_connections_commands_and_shown_to_the_owner_only_when_exposed() {
    let home = Home::on(PLACE);
    let (server, client) = home.serve_open();
    let other = server.client(&home.token("other", "write", "demo --capabilities read,execute"));
    // Taken outside, so that only a private loopback can have it again.
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let started = start(&client, &format!("python3 -m http.server {port} --bind 127.0.0.1"), "Serving");

    let fetch = format!("curl -sS http://localhost:{port}/README.md");
    assert_contains!(client.exec(&fetch).text(), "# Demo");
    let hint = if PLACE == Place::Local { "project allow demo port N" } else { "the host's loopback" };
    assert_contains!(other.exec(&fetch).expect("command_failed"), hint);

    let url =
        process(&client, "expose", &started, json!({ "port": port })).record()["url"].as_str().unwrap().to_owned()
            + "README.md";
    assert_eq!(crate::support::http().get(&url).send().unwrap().text().unwrap(), "# Demo\n");
    process(&client, "stop", &started, json!({})).text();
    assert!(crate::support::http().get(&url).send().is_err());
}

#[test]
fn over_http_a_cancellation_ends_the_command_of_its_own_connection_only() {
    let (home, sleepers) = (Home::on(PLACE), Sleepers::new());
    let (server, client) = home.serve_open();
    let other = server.client(&home.token("other", "write", "demo"));
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    std::thread::scope(|scope| {
        let arguments =
            json!({ "name": "exec_command", "arguments": { "command": format!("{} sleep 600", sleepers.detached()) } });
        let call = scope.spawn(|| client.request("tools/call", arguments));
        sleepers.await_all();
        other.post().json(&cancel).send().unwrap();
        assert_eq!(
            column(&client.call("process", json!({ "action": "list" })).record()["processes"], "state"),
            ["running"]
        );
        client.post().json(&cancel).send().unwrap();
        assert_eq!(call.join().unwrap()["error"]["code"], -32800);
    });
    eventually(|| (sleepers.count() == 0).then_some(()));
}

#[test]
fn a_command_gets_none_of_the_descriptors_that_the_gateway_was_started_with() {
    let home = Home::on(PLACE);
    drop(home.stdio(""));
    home.write(home.path.join("decoy"), "outside");
    let script = r#""$0" exec --project demo -- 'cat <&7; echo ran' 7<"$HOME/decoy""#;
    let output = home.program("sh").args(["-c", script]).arg(home.command("").get_program()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "ran\n");
}
