//! Changes that are all or nothing, through failures, races and crashes.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::PLACE;
use super::helpers::{Random, checkpoints, chmod, delete, history, is_stored, move_file, patch, restore, state};
use crate::assert_contains;
use crate::support::{Client, Home};

#[test]
fn a_batch_that_fails_midway_leaves_nothing() {
    let home = Home::on(PLACE);
    let (_server, client) = home.serve_open();
    fs::hard_link(home.demo.join("README.md"), home.demo.join("twin")).unwrap();
    let original = state(&home.demo);

    // Writing the first name changes what the last one was expected to hold.
    let files = ["README.md", "new/deep/file", "twin"].map(|path| json!({ "filePath": path, "content": path }));
    assert_contains!(
        client.call("write_files", json!({ "files": files })).expect("file_changed"),
        "Nothing was written"
    );
    assert_eq!((state(&home.demo), checkpoints(&client)), (original, json!([])));
}

#[test]
fn sixteen_parallel_edits_of_one_file_from_several_processes_all_survive() {
    let home = Home::on(PLACE);
    let lines = |word: &str| (0..16).map(|number| format!("{word} {number};\n")).collect::<String>();
    home.write("shared.sh", lines("old"));
    chmod(&home, "shared.sh", 0o751);
    let token = home.serve_open().1.token;
    let servers = [(); 4].map(|()| home.serve("--mcp-auth static-bearer --allow-dangerous"));
    std::thread::scope(|scope| {
        for number in 0..16 {
            let server = &servers[number % servers.len()];
            let client = server.client(server.ready["token"].as_str().unwrap_or(&token));
            scope.spawn(move || {
                client.replace("shared.sh", &format!("old {number};"), &format!("new {number};")).text()
            });
        }
    });
    assert_eq!(home.read("shared.sh"), lines("new"));
    assert_eq!(home.demo.join("shared.sh").metadata().unwrap().mode() & 0o777, 0o751);
}

#[test]
fn a_folder_swapped_for_a_link_in_a_loop_leads_nowhere_outside() {
    let home = Home::on(PLACE);
    let server = home.serve("--allow-dangerous --rate-limit 0");
    let client = server.client(&home.token("it", "write", "demo --capabilities read,write"));
    let (outside, folder, link) = (home.path.join("outside"), home.demo.join("dir"), home.demo.join("link"));
    home.write(outside.join("file"), "classified");
    home.write("dir/file", "inside");
    symlink(&outside, &link).unwrap();
    let stamp = || outside.metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap();
    let (original, stop) = ((state(&outside), stamp()), AtomicBool::new(false));

    let replies = std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut random, here) = (Random(1), rustix::fs::CWD);
            while !stop.load(Ordering::Relaxed) {
                let _ = rustix::fs::renameat_with(here, &folder, here, &link, rustix::fs::RenameFlags::EXCHANGE);
                std::thread::sleep(std::time::Duration::from_micros(1 << random.below(13)));
            }
        });
        let calls = scope.spawn(|| {
            let round = |turn| {
                [
                    client.read("dir/file"),
                    client.write("dir/file", &format!("inside {turn}")),
                    client.replace("dir/file", "i", "I"),
                    client.write("dir/sub/new", "new"),
                    move_file(&client, "dir/file", "taken", true),
                    client.read("taken"),
                    restore(&client, &Value::Null),
                    delete(&client, "dir/file"),
                    client.call("checkpoints", json!({ "action": "diff" })),
                ]
            };
            (0..60).flat_map(round).collect::<Vec<_>>()
        });
        let replies = calls.join();
        stop.store(true, Ordering::Relaxed);
        replies.unwrap()
    });
    assert_eq!((state(&outside), stamp()), original);
    assert!(replies.iter().all(|reply| !reply.any_text().contains("classified")) && !is_stored(&home, "classified"));
    assert!(["ok", "outside_project"].iter().all(|code| replies.iter().any(|reply| reply.code() == *code)));
}

const PATCHED: usize = 30;

/// Lays out files, and gives a patch that edits, moves, deletes and adds some.
fn large_patch(home: &Home) -> Value {
    let mut sections = String::new();
    for number in 0..PATCHED {
        home.write(format!("f{number}"), format!("old\n{}", format!("filler {number}\n").repeat(500)));
        sections += &match number % 5 {
            1 => format!("*** Update File: f{number}\n*** Move to: moved/{number}/f\n@@\n-old\n+moved\n"),
            2 => format!("*** Delete File: f{number}\n*** Add File: added/{number}/f\n+added\n"),
            _ => format!("*** Update File: f{number}\n@@\n-old\n+newer\n"),
        };
        if number % 5 == 3 {
            fs::hard_link(home.demo.join(format!("f{number}")), home.demo.join(format!("twin{number}"))).unwrap();
        }
    }
    patch(&sections)
}

fn processes_in(folder: &Path) -> std::collections::HashSet<std::path::PathBuf> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|process| process.path());
    processes.filter(|process| process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(folder))).collect()
}

/// Sends `patch`, and kills the server as soon as it has touched the file `number`.
fn kill_during(home: &Home, patch: &Value, number: usize) {
    let bystanders = processes_in(&home.demo);
    let mut client = home.stdio("--allow-dangerous");
    let path = home.demo.join(format!("f{number}"));
    let look = || path.metadata().map(|it| (it.ino(), it.len())).ok();
    let (untouched, start) = (look(), std::time::Instant::now());
    let call = json!({ "name": "superagent_apply_patch", "arguments": patch });
    client.send(json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }).to_string());
    while look() == untouched {
        assert!(start.elapsed().as_secs() < 30, "{}", client.receive());
        std::thread::yield_now();
    }
    client.process.as_mut().unwrap().kill().unwrap();
    // A host finishes the step that it is in. Its shells stay in the root until they end.
    if PLACE == crate::support::Place::Ssh {
        crate::support::eventually(|| processes_in(&home.demo).is_subset(&bystanders).then_some(()));
    }
}

/// Starting is enough to recover here. Another host is reached at the first use of its history.
fn restart(home: &Home) {
    let client = home.stdio("");
    if PLACE == crate::support::Place::Ssh {
        client.call("checkpoints", json!({})).text();
    }
}

#[test]
fn a_patch_killed_at_any_point_is_all_there_or_not_at_all() {
    let home = Home::on(PLACE);
    let (patch, before) = (large_patch(&home), state(&home.demo));
    let (_server, survivor) = home.serve_open();
    survivor.call("apply_patch", patch.clone()).text();
    let after = state(&home.demo);
    home.ok("undo");

    let (mut random, mut interrupted) = (Random(4), 0);
    for round in 0..12 {
        assert_eq!(state(&home.demo), before, "round {round}");
        kill_during(&home, &patch, random.below(PATCHED));
        interrupted += usize::from(![&before, &after].contains(&&state(&home.demo)));
        if round % 2 == 0 {
            restart(&home);
        } else {
            survivor.write("README.md", "# Demo\n").text();
        }
        if state(&home.demo) == after {
            home.ok("undo");
        }
    }
    assert_eq!(state(&home.demo), before);
    assert!(interrupted > 0);
}

#[test]
fn recovery_mends_a_torn_file_and_spares_what_the_owner_changed_since() {
    let home = Home::on(PLACE);
    let (server, client) = home.serve_open();
    ["linked", "edited", "plain"].iter().for_each(|name| home.write(name, "old old old"));
    fs::hard_link(home.demo.join("linked"), home.demo.join("twin")).unwrap();
    let mut expected = state(&home.demo);
    let files = ["linked", "edited", "plain", "new/file"].map(|path| json!({ "filePath": path, "content": "NEW NEW" }));
    let id = client.call("write_files", json!({ "files": files })).meta("checkpointId").as_str().unwrap().to_owned();
    drop(server);

    history(&home).execute("UPDATE checkpoints SET finished = 0", []).unwrap();
    home.write("linked", "NEW old old");
    home.write(format!("new/.superagent-{id}.tmp"), "NE");
    home.write("edited", "the owner's");
    expected.insert("edited".into(), state(&home.demo)[Path::new("edited")].clone());
    restart(&home);
    assert_eq!(state(&home.demo), expected);
}
