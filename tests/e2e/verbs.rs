//! The short verbs on files and commands, as typed in a shell.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Output, Stdio};

use serde_json::json;

use super::PLACE;
use crate::assert_contains;
use crate::support::{Home, Sleepers, eventually};

/// A home whose `demo` is registered.
pub fn home() -> Home {
    let home = Home::on(PLACE);
    if home.ok("mcp project list")["projects"] == json!([]) {
        home.ok("mcp project add demo .");
    }
    home
}

fn piped(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn feed(home: &Home, arguments: &str, input: &[u8]) -> Output {
    let mut child = piped(home.command(arguments));
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    child.wait_with_output().unwrap()
}

#[track_caller]
fn printed(output: Output) -> Vec<u8> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn binary(length: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}

#[test]
fn read_prints_exact_bytes_or_a_range_of_lines() {
    let home = home();
    home.write("a b.txt", "\u{feff}one\r\ntwo\r\n\u{1b}three");
    assert_eq!(home.text("read --project demo 'a b.txt'"), "\u{feff}one\r\ntwo\r\n\u{1b}three");
    for (lines, text) in [("2", "two\r\n"), ("2:", "two\r\n\u{1b}three"), (":1", "\u{feff}one\r\n"), ("9:", "")] {
        assert_eq!(home.text(&format!("read --project demo 'a b.txt' --lines {lines}")), text);
    }
    home.write("large.bin", binary(20 << 20));
    assert!(printed(feed(&home, "read --project demo large.bin", b"")) == binary(20 << 20));
    home.write("long.txt", (1..=100_000).map(|line| format!("{line}\n")).collect::<String>());
    assert_eq!(home.text("read --project demo long.txt --lines 99998:99999"), "99998\n99999\n");

    assert_eq!(home.ok("read --project demo README.md")["content"], "# Demo\n");
    home.write("small.bin", [0xff, 0]);
    let read = home.ok("read --project demo small.bin");
    assert_eq!((&read["encoding"], &read["content"]), (&json!("base64"), &json!("/wA=")));
    assert_eq!(home.state.join("spool").read_dir().unwrap().count(), 0);
}

#[test]
fn failures_have_their_exit_codes() {
    let home = home();
    home.write(".env", "KEY=1");
    home.write("../beside.txt", "");
    for (arguments, code) in [
        ("read --project demo absent", 4),
        ("read --project absent README.md", 4),
        ("read --project demo .env", 3),
        ("read --project demo ../beside.txt", 3),
        ("read --project demo README.md --lines 3:2", 2),
        ("read --project '' README.md", 2),
        ("write --project demo --stdin .git/config", 3),
        ("write --project demo new.txt", 2),
        ("rg --project demo '('", 2),
        ("exec --project demo --timeout 200ms -- sleep 60", 5),
    ] {
        assert_eq!(home.json(arguments).0, code, "{arguments}");
    }
}

#[test]
fn the_current_folder_picks_the_project_and_starts_paths() {
    let home = home();
    let site = home.repository("site");
    home.ok("mcp project add site ../site");
    home.write(site.join("src/a.txt"), "Demo\n");
    let typed_in = |folder, arguments| home.command(arguments).current_dir(site.join(folder)).output().unwrap();
    assert_eq!(printed(typed_in("src", "read a.txt")), b"Demo\n");
    assert_eq!(printed(typed_in("src", "exec ls")), b"a.txt\n");
    assert_eq!(printed(typed_in("src", "rg Demo . ../README.md")), b"a.txt:1:Demo\n../README.md:1:# Demo\n");
    assert_eq!(printed(typed_in("..", "read --project site -C src a.txt")), b"Demo\n");
    assert_eq!(typed_in("..", "read README.md").status.code(), Some(4));
}

#[test]
fn write_and_patch_can_be_undone() {
    let home = home();
    printed(feed(&home, "write --project demo --stdin new/large.bin", &binary(17 << 20)));
    assert!(std::fs::read(home.demo.join("new/large.bin")).unwrap() == binary(17 << 20));
    let refused = feed(&home, "write --project demo --stdin README.md", &binary(33 << 20));
    assert_eq!((refused.status.code(), &*home.read("README.md")), (Some(1), "# Demo\n"));

    printed(feed(&home, "write --project demo --stdin README.md", b"a\r\nb"));
    assert_eq!(home.read("README.md"), "a\r\nb");
    home.ok("undo --project demo");
    let patch = b"--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-# Demo\n+# App\n";
    printed(feed(&home, "patch --project demo --stdin", patch));
    assert_eq!(home.read("README.md"), "# App\n");
    home.ok("undo --project demo");
    assert_eq!(home.read("README.md"), "# Demo\n");
}

#[test]
fn rg_prints_every_match() {
    let home = home();
    home.write("many.txt", "hit\n".repeat(20_050));
    home.write("src/a.rs", "  Hit(\n");
    home.write(".env", "hit");
    let expected: String = (1..=20_050).map(|line| format!("many.txt:{line}:hit\n")).collect();
    assert!(home.text("rg --project demo hit") == expected);
    assert_eq!(home.text("rg --project demo -iF 'hit('"), "src/a.rs:1:  Hit(\n");
    assert_eq!(home.text("rg --project demo -il hit"), "many.txt\nsrc/a.rs\n");
    let found = home.ok("rg --project demo -i hit -g '!*.txt'");
    assert_eq!(found["matches"], json!([{ "path": "src/a.rs", "line": 1, "text": "  Hit(" }]));
    let none = feed(&home, "rg --project demo absent", b"");
    assert_eq!((none.status.code(), none.stdout, none.stderr), (Some(1), vec![], vec![]));
    assert_eq!(home.json("rg --project demo absent").1["code"], "no_match");
}

#[test]
fn exec_keeps_arguments_streams_and_the_exit_code_apart() {
    let home = home();
    assert_eq!(
        home.text(r#"exec --project demo -- printf '[%s]' 'b c' '' "it's" '$HOME' --json"#),
        "[b c][][it's][$HOME][--json]"
    );
    let line = "exec --project demo -- 'echo out; echo err >&2; exit 7'";
    let ended = feed(&home, line, b"");
    assert_eq!((ended.status.code(), &ended.stdout[..], &ended.stderr[..]), (Some(7), &b"out\n"[..], &b"err\n"[..]));
    let (code, fields) = home.json(line);
    assert_eq!((code, &fields["exitCode"], &fields["stdout"]), (7, &json!(7), &json!("out\n")));
    assert!(printed(feed(&home, "exec --project demo -- cat", &binary(20 << 20))) == binary(20 << 20));

    home.ok("exec --project demo -- rm README.md");
    home.ok("undo --project demo");
    assert_eq!(home.read("README.md"), "# Demo\n");
}

#[test]
fn exec_streams_and_outlasts_a_call() {
    let home = home();
    let mut child = piped(home.command("exec --project demo -- 'printf name:; read name; sleep 46; echo $name'"));
    let mut prompt = [0; 5];
    child.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    child.stdin.take().unwrap().write_all(b"Ada\n").unwrap();
    assert_eq!((&prompt, &printed(child.wait_with_output().unwrap())[..]), (b"name:", &b"Ada\n"[..]));
}

#[test]
fn a_signal_stops_the_command_with_or_without_a_server() {
    let home = home();
    let stop = |signal: &str, code| {
        let sleepers = Sleepers::new();
        let mut command = home.command("exec --project demo --");
        command.arg(sleepers.detached() + " wait");
        let mut child = piped(command);
        sleepers.await_all();
        assert!(home.program("kill").args([signal, &child.id().to_string()]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().code(), code);
        eventually(|| (sleepers.count() == 0).then_some(()));
    };
    stop("-INT", Some(130));
    let _server = home.serve("");
    stop("-INT", Some(130));
    stop("-KILL", None);
    assert_contains!(home.text("mcp audit"), "owner_exec");
}

#[test]
fn a_closed_pipe_ends_a_verb_in_silence() {
    let home = home();
    home.write("many.txt", "hit\n".repeat(100_000));
    for (verb, code) in
        [("read --project demo many.txt", 0), ("rg --project demo hit", 0), ("exec --project demo yes", 141)]
    {
        let mut child = piped(home.command(verb));
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let ended = child.wait_with_output().unwrap();
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(code), ""), "{verb}");
    }
}
