//! `kill -9` under mixed load loses nothing that was acknowledged.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{OPEN, call, message, serve_after};
use crate::support::{Client, Home, Http, Reply, Server};

const KILLS: u64 = 100;

/// A token is made, granted, and then loses its grant or is revoked. What a read with it gives, after each step.
const LIVES: [[&str; 3]; 2] = [["refused", "ok", "refused"], ["refused", "ok", "unknown"]];

struct Token {
    secret: String,
    life: [&'static str; 3],
    /// The last step that was acknowledged. The next may have been under way.
    step: usize,
    is_settled: bool,
}

impl Token {
    #[track_caller]
    fn check(&mut self, server: &Server) {
        let response = server.client(&self.secret).post().body(call("list_files", json!({ "projectId": "demo" })));
        let response = response.send().unwrap();
        let found = match response.status().as_u16() {
            401 => "unknown",
            _ if response.json::<Value>().unwrap()["result"]["isError"] == true => "refused",
            _ => "ok",
        };
        if !self.is_settled && self.life.get(self.step + 1) == Some(&found) {
            self.step += 1;
        }
        self.is_settled = true;
        assert_eq!(found, self.life[self.step], "step {} of {:?} was lost", self.step, self.life);
    }
}

/// Each of the loads goes on until the server is gone, and reports each acknowledgement.
struct Load<'a> {
    round: u64,
    client: &'a Http,
    acknowledged: mpsc::Sender<&'static str>,
}

impl Load<'_> {
    fn call(&self, tool: &'static str, arguments: Value) -> Option<()> {
        let response: Value = self.client.post().body(call(tool, arguments)).send().ok()?.json().ok()?;
        Reply(response["result"].clone()).text();
        self.acknowledged.send(tool).ok()
    }

    /// Gives the names of the calls that were acknowledged.
    fn repeat(&self, tool: &'static str, arguments: impl Fn(&str) -> Value) -> Vec<String> {
        let names = (0..1000).map(|number| format!("{tool}-{:03}-{number:03}", self.round));
        names.take_while(|name| self.call(tool, arguments(name)).is_some()).collect()
    }

    fn change_access(&self, socket: &UnixStream, tokens: &mut Vec<Token>) -> Option<()> {
        let mut replies = BufReader::new(socket).lines();
        let mut ask = |request: String| {
            (&mut &*socket).write_all((request + "\n").as_bytes()).ok()?;
            Some(serde_json::from_str::<Value>(&replies.next()?.ok()?).ok()?["result"].take())
        };
        let client = json!({ "name": "test", "version": "1" });
        ask(message(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
        ))?;
        let mut change = |tool, arguments| {
            let record = Reply(ask(call(tool, arguments))?).record();
            let _ = self.acknowledged.send("owner");
            Some(record)
        };
        for number in 0..4 {
            let (name, ending) = (format!("t-{}-{number}", self.round), (self.round as usize + number) % 2);
            let made = change("owner_create_token", json!({ "name": name, "scope": "read" }))?;
            let secret = made["token"].as_str().unwrap().to_owned();
            let token = tokens.push_mut(Token { secret, life: LIVES[ending], step: 0, is_settled: false });
            let grant = json!({ "connection": name, "projectId": "demo" });
            change("owner_grant", grant.clone())?;
            token.step = 1;
            match (number, ending) {
                (1, _) => {
                    token.is_settled = true;
                    continue;
                }
                (_, 0) => change("owner_revoke_grant", grant)?,
                _ => change("owner_revoke_connection", json!({ "connection": name }))?,
            };
            token.step = 2;
        }
        Some(())
    }
}

/// One edit makes a file of its own name, and puts that name into two more.
fn edit(name: &str) -> Value {
    let files = [name, "left", "right"].map(|path| json!({ "filePath": path, "content": name }));
    json!({ "files": files })
}

/// Gives the edits and commands that were acknowledged.
fn kill_under_load(home: &Home, server: Server, round: u64, tokens: &mut Vec<Token>) -> Vec<String> {
    let client = server.client(server.field("token"));
    let owner = UnixStream::connect(home.state.join(format!("run/{}.sock", server.port()))).unwrap();
    let (acknowledged, acknowledgements) = mpsc::channel();
    let load = Load { round, client: &client, acknowledged };
    std::thread::scope(|threads| {
        let edits = threads.spawn(|| load.repeat("write_files", edit));
        // The audit log keeps a command's first word only.
        let commands = threads
            .spawn(|| load.repeat("exec_command", |name| json!({ "command": format!("{name} 2>&-; touch {name}") })));
        threads.spawn(|| load.repeat("read_files", |_| json!({ "files": ["README.md"] })));
        threads.spawn(|| load.change_access(&owner, tokens));

        // Each kind of call in turn sets off the kill, which comes up to 20 ms later.
        let (awaited, count) =
            [("write_files", 1), ("owner", 2), ("exec_command", 1), ("owner", 3)][round as usize % 4];
        let mut heard = std::iter::from_fn(|| acknowledgements.recv_timeout(Duration::from_secs(60)).ok());
        heard.by_ref().filter(|tool| *tool == awaited).nth(count - 1).unwrap();
        std::thread::sleep(Duration::from_micros(round * 7919 % 20_000));
        drop(server);
        [edits.join().unwrap(), commands.join().unwrap()].concat()
    })
}

#[test]
fn a_hundred_kills_lose_nothing_that_was_acknowledged() {
    let home = Home::new();
    let start = || serve_after(&home, &[], ":", OPEN);
    let (mut server, mut tokens, mut done) = (start(), Vec::new(), Vec::new());
    server.client(server.field("token")).call("write_files", edit("write_files-")).text();
    for round in 0..KILLS {
        let checked = tokens.len();
        done.extend(kill_under_load(&home, server, round, &mut tokens));
        server = start();
        tokens[checked..].iter_mut().for_each(|token| token.check(&server));

        let latest = home.read("left");
        assert_eq!([home.read("right"), home.read(&latest)], [&*latest; 2], "round {round} left half an edit");
        assert!(done.iter().all(|name| name.starts_with("exec") || *name <= latest), "round {round} lost an edit");
    }
    tokens.iter_mut().for_each(|token| token.check(&server));
    for life in LIVES {
        assert!(tokens.iter().any(|token| token.life == life && token.step == 2));
    }

    let names = home.demo.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let made: HashSet<_> = names.filter(|name| ![".git", "README.md", "left", "right"].contains(&&**name)).collect();
    assert_eq!(done.iter().find(|name| !made.contains(*name)), None, "it was lost");
    let [control, _] = ["control.db", "workspace/history.db"].map(|file| {
        let database = rusqlite::Connection::open(home.state.join(file)).unwrap();
        assert_eq!(database.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
        database
    });
    let subjects = "SELECT group_concat(subject, ' ') FROM audit WHERE tool <> 'superagent_read_files'";
    let subjects: String = control.query_row(subjects, [], |row| row.get(0)).unwrap();
    assert_eq!(made.iter().find(|name| !subjects.contains(*name)), None, "it is not in the audit log");
    println!("{} tokens, {} edits and commands", tokens.len(), done.len());
}
