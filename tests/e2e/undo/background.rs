//! Undoing commands that outlive their call.

use serde_json::{Value, json};

use super::PLACE;
use super::helpers::{checkpoints, fill_src, restore, state};
use crate::assert_contains;
use crate::support::{Client, Home, eventually};

/// Gives the id of `command`, which has made the file `sign` and goes on.
fn hand_off(home: &Home, client: &impl Client, command: &str, sign: &str) -> Value {
    let reply = client.call("exec_command", json!({ "command": format!("{command}; sleep 60"), "waitMs": 1500 }));
    eventually(|| home.demo.join(sign).exists().then_some(()));
    reply.meta("commandId").clone()
}

fn start(client: &impl Client, command: &str) -> Value {
    let arguments = json!({ "action": "start", "command": format!("{command}; echo up; sleep 60"), "until": "up" });
    client.call("process", arguments).meta("commandId").clone()
}

fn stop(client: &impl Client, id: &Value) {
    client.call("process", json!({ "action": "stop", "commandId": id })).text();
}

#[test]
fn an_edit_of_what_a_running_command_wrote_is_undone_before_the_command() {
    let home = Home::on(PLACE);
    let server = home.serve("--allow-dangerous");
    let client = server.client(&home.token("it", "write", "demo --capabilities read,write,execute"));
    let original = state(&home.demo);
    let id = hand_off(&home, &client, "echo junk > a.txt", "a.txt");
    client.replace("a.txt", "junk", "junk2").text();
    stop(&client, &id);

    let said = home.text("undo --connection it --since 1h");
    assert_eq!(state(&home.demo), original);
    home.ok(said.trim_end().rsplit_once("To redo: superagent ").unwrap().1);
    assert_eq!(home.read("a.txt"), "junk2\n");
    home.ok("undo --connection it");
    assert_eq!(home.read("a.txt"), "junk\n");
    home.ok("undo --connection it");
    assert_eq!(state(&home.demo), original);
}

#[test]
fn the_owners_work_beside_a_server_is_undone_only_by_force() {
    for (flag, readme, has_mine) in [("--keep", "owner", true), ("--force", "# Demo\n", false)] {
        let home = Home::on(PLACE);
        let (_server, client) = home.serve_open();
        client.write("earlier", "earlier").text();
        let id = start(&client, "rm earlier");
        home.write("README.md", "owner");
        home.write("mine/mine.txt", "owner");
        stop(&client, &id);
        let edited = state(&home.demo);

        assert_contains!(home.json("undo").1["error"], "--keep");
        restore(&client, &Value::Null).expect("file_changed");
        assert_eq!(state(&home.demo), edited);
        home.ok(&format!("undo {flag}"));
        assert_eq!(home.read("earlier"), "earlier");
        home.ok("undo");
        assert_eq!(["earlier", "mine/mine.txt"].map(|it| home.demo.join(it).exists()), [false, has_mine]);
        assert_eq!(home.read("README.md"), readme);
    }
}

#[test]
fn what_a_child_deletes_after_its_shell_has_exited_comes_back() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    fill_src(&home);
    let original = state(&home.demo);
    client.exec("(until [ -e go ]; do sleep 0.02; done; rm -rf src go) >/dev/null 2>&1 &").text();
    home.write("go", "");

    eventually(|| checkpoints(&client).get(0).cloned());
    home.ok("undo");
    assert_eq!(state(&home.demo), original);
}

#[test]
fn undo_does_not_reach_past_a_running_command_unless_forced() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    ["first", "second"].iter().for_each(|name| drop(client.write(name, name).text()));
    let id = start(&client, "rm README.md");
    let exist = || ["first", "second", "README.md", "later"].map(|it| home.demo.join(it).exists());
    let is_refused = || {
        assert_contains!(home.json("undo").1["error"], "Stop it first");
        assert_contains!(restore(&client, &Value::Null).expect("file_changed"), "Stop it first");
    };
    is_refused();
    home.ok("undo --force");
    assert_eq!(exist(), [true, false, false, false]);

    client.write("later", "later").text();
    home.ok("undo");
    is_refused();
    assert_eq!(exist(), [true, false, false, false]);
    stop(&client, &id);
    home.ok("undo");
    assert_eq!(exist(), [true, false, true, false]);
}
