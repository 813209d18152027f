//! Processes that share one state folder.

use std::sync::Barrier;

use serde_json::json;

use super::OPEN;
use crate::support::{Client, Home};

const STDIO_PROCESSES: usize = 8;
const ROUNDS: usize = 10;

fn work(client: &impl Client, name: &str) {
    for round in 0..ROUNDS {
        client.replace("shared.txt", "end", &format!("{name} {round}\nend")).text();
        client.read("shared.txt").text();
        client.call("manage_tasks", json!({ "action": "add", "text": format!("{name} {round}") })).text();
        if round % 5 == 0 {
            assert_eq!(client.exec(&format!("touch {name}-{round}")).meta("exitCode"), 0);
        }
    }
}

#[test]
fn eight_stdio_processes_and_a_server_start_and_work_at_once() {
    let home = &Home::new();
    home.write("shared.txt", "end\n");
    // The state folder is not there yet, so they also race to make it.
    let start = &Barrier::new(STDIO_PROCESSES + 2);
    std::thread::scope(|threads| {
        for number in 0..STDIO_PROCESSES {
            threads.spawn(move || {
                start.wait();
                work(&home.stdio("--allow-dangerous"), &format!("stdio{number}"));
            });
        }
        threads.spawn(|| {
            start.wait();
            for round in 0..ROUNDS {
                home.token(&format!("bot{round}"), "read", "");
            }
        });
        start.wait();
        let server = home.serve(OPEN);
        work(&server.client(server.field("token")), "http");
        // It outlives the threads, since the owner's commands may be going through it.
        server
    });

    let edits = (STDIO_PROCESSES + 1) * ROUNDS;
    assert_eq!(home.read("shared.txt").lines().count(), edits + 1);
    let control = rusqlite::Connection::open(home.state.join("control.db")).unwrap();
    let recorded = "SELECT count(*) FROM audit WHERE tool = 'superagent_replace_file_content' AND reason = 'ok'";
    assert_eq!(control.query_row(recorded, [], |row| row.get(0)), Ok(edits as i64));
}
