//! The sandbox's promises, each tried by a real command on decoys in a scratch home.

mod promises;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::assert_contains;
use crate::support::{Client, Home, Lines};

#[derive(Clone, Copy, PartialEq)]
enum Who {
    Root,
    Ordinary,
}

/// `command` as `who`. An ordinary user is root only in a namespace, and root becomes `nobody`.
fn run_as(who: Who, home: &Home, command: &Command) -> Command {
    let mut wrapped = match (who, rustix::process::geteuid().is_root()) {
        (Who::Root, true) | (Who::Ordinary, false) => home.program(command.get_program()),
        (Who::Root, false) => {
            let mut wrapped = home.program("unshare");
            wrapped.arg("--map-root-user").arg(command.get_program());
            wrapped
        }
        (Who::Ordinary, true) => {
            let (scratch, binary) = (home.path.parent().unwrap(), home.path.with_file_name("superagent"));
            if !binary.exists() {
                std::fs::copy(command.get_program(), &binary).unwrap();
            }
            assert!(Command::new("chown").args(["-R", "65534:65534"]).arg(scratch).status().unwrap().success());
            let mut wrapped = home.program("setpriv");
            wrapped
                .args(["--reuid=65534", "--regid=65534", "--clear-groups"])
                .arg(binary)
                .env("PATH", "/usr/local/bin:/usr/bin:/bin");
            wrapped
        }
    };
    wrapped.args(command.get_args()).env("SUPERAGENT_LOG", "off");
    wrapped
}

#[test]
fn a_secret_made_after_the_first_command_or_shut_away_by_one_is_still_hidden() {
    let home = Home::new();
    home.write("api/a.txt", "");
    home.write("web/.env", "decoy");
    home.write("deploy/.env", "decoy");
    let client = Lines::spawn(run_as(Who::Ordinary, &home, &home.command("--mcp --allow-dangerous"))).initialized();
    client.exec("chmod 0 web && chmod 400 deploy").text();
    home.write("api/.env", "decoy");
    client.exec("chmod 755 web deploy; grep decoy api/.env web/.env deploy/.env | grep decoy").expect("command_failed");
    client.exec("chmod 300 .").text();
    assert_ne!(client.exec("chmod 755 . && grep decoy api/.env").code(), "ok");
    for folder in [".", "web", "deploy"] {
        std::fs::set_permissions(home.demo.join(folder), std::fs::Permissions::from_mode(0o755)).unwrap();
    }
}

#[test]
fn the_state_folder_is_hidden_even_inside_the_project() {
    let home = Home::new();
    let client = home.stdio("--allow-dangerous -w ~");
    assert!(client.exec("ls -A .superagent-r; ls code").text().ends_with("OUTPUT ---\ndemo\n"));
    client.exec("mv .superagent-r stolen").expect("command_failed");
}

#[test]
fn a_git_file_that_points_at_another_repository_does_not_bring_it_in() {
    let home = Home::new();
    let other = home.repository("other").join(".git");
    home.write(other.join("worktrees/real/gitdir"), "/elsewhere/.git");
    home.write("../plain/.git", format!("gitdir: {}/worktrees/real", other.display()));
    home.stdio("--allow-dangerous -w ../plain").exec(&format!("cat {}/HEAD", other.display())).expect("command_failed");
}

#[test]
fn cargo_npm_pytest_and_git_work_with_toolchains_under_the_home_folder() {
    for backend in ["namespaces", "landlock"] {
        let home = Home::new();
        home.write("Cargo.toml", "[package]\nname = \"demo\"\nedition = \"2021\"\n[dependencies]\nheck = \"0.5\"\n");
        home.write(
            "src/lib.rs",
            "#[test] fn shouts() { assert_eq!(heck::ToShoutySnakeCase::to_shouty_snake_case(\"aB\"), \"A_B\") }",
        );
        home.write("package.json", r#"{ "scripts": { "test": "node -p 6*7" } }"#);
        home.write("test_demo.py", "def test_adds():\n    assert 1 + 1 == 2\n");
        // pytest as `pip install --user` would leave it.
        let packages = concat!(env!("CARGO_MANIFEST_DIR"), "/../conformance/.venv/lib/python3*/site-packages");
        let install = format!(
            "to=$(python3 -m site --user-site); mkdir -p $to && cd {packages} && cp -r pytest _pytest py.py pluggy iniconfig packaging pygments $to"
        );
        assert!(
            home.program("bash").args(["-c", &install]).status().unwrap().success(),
            "pytest is missing: use tests/run"
        );

        let mut command = home.command("--mcp --allow-dangerous");
        command.envs([("SUPERAGENT_SANDBOX", backend), ("SUPERAGENT_LOG", "off")]);
        command
            .envs(["CARGO_HOME", "RUSTUP_HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let client = Lines::spawn(command).initialized();
        for (command, says) in [
            ("cargo test --lib", "1 passed"),
            ("npm test", "42"),
            ("python3 -m pytest -q", "1 passed"),
            ("git status", "On branch main"),
        ] {
            assert_contains!(client.exec(command).text(), says);
        }
    }
}

/// In a network namespace of the test's own, whose loopback device also has an address that is not private.
#[test]
fn network_true_reaches_public_addresses_only_and_is_enough_for_npm_install() {
    const PUBLIC: &str = "11.0.0.1";
    for backend in ["namespaces", "landlock"] {
        let home = Home::new();
        home.write("../registry/package/package.json", r#"{ "name": "answer", "version": "1.0.0" }"#);
        home.write("../registry/package/index.js", "module.exports = 42");
        home.write("package.json", "{}");
        let script = format!(
            "ip link set lo up && ip address add {PUBLIC}/32 dev lo && tar czf ../registry/answer.tgz -C ../registry package || exit
             python3 -m http.server 8000 --directory ../registry >/dev/null 2>&1 &
             for _ in $(seq 300); do (exec 3<>/dev/tcp/127.0.0.1/8000) 2>/dev/null && break; sleep 0.1; done
             \"$@\"; kill $!"
        );
        let gateway = home.command("--mcp --allow-dangerous");
        let mut command = home.program("unshare");
        command
            .args(["--map-root-user", "--net", "bash", "-c", &script, "-"])
            .arg(gateway.get_program())
            .args(gateway.get_args());
        command.envs([("SUPERAGENT_SANDBOX", backend), ("SUPERAGENT_LOG", "off")]);
        let client = Lines::spawn(command).initialized();
        home.ok("mcp grant stdio-demo demo --capabilities read,write,execute,network");
        let online = |command: &str| client.call("exec_command", json!({ "command": command, "network": true }));

        let url = format!("http://{PUBLIC}:8000/answer.tgz");
        client.exec(&format!("curl -fsS {url} -o /dev/null")).expect("command_failed");
        assert_contains!(
            online(&format!("npm install --no-audit --no-update-notifier {url} && node -p 'require(\"answer\")'"))
                .text(),
            "42"
        );
        online(&format!("curl -fsS --proxytunnel {url} -o /dev/null")).text();
        online(&format!("curl -fsS --noproxy '*' {url} -o /dev/null")).expect("command_failed");
        for private in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"] {
            assert_contains!(
                online(&format!("curl -sS --noproxy '' http://{private}:8000/")).text(),
                "is not a public address"
            );
        }
        assert_contains!(
            online(&format!("curl -sS --proxy \"http://${{http_proxy#*@}}\" {url}")).text(),
            "another command's"
        );
    }
}

#[test]
fn doctor_and_start_up_say_which_promises_hold() {
    let home = Home::new();
    let under = |backend: &str, arguments: &str| {
        let mut command = home.command(arguments);
        command.env("SUPERAGENT_SANDBOX", backend);
        command
    };
    let broken = |backend| {
        let found: serde_json::Value =
            serde_json::from_slice(&under(backend, "doctor --json").output().unwrap().stdout).unwrap();
        assert!(backend == "none" || found["checks"].to_string().matches("sandbox: ").count() == 9, "{found}");
        crate::support::column(
            &found["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false).cloned().collect(),
            "name",
        )
    };
    assert_eq!(broken("auto"), [""; 0]);
    assert_eq!(
        broken("landlock"),
        [
            "sandbox: secret files can't be read",
            "sandbox: .git can't be written",
            "sandbox: editor settings can't be written"
        ]
    );
    assert_eq!(broken("none"), ["sandbox"]);

    let server = crate::support::Server::start(under("landlock", "serve --json --port 0 --allow-dangerous"));
    for told in [server.ready["notices"].to_string(), crate::support::SignIn::new(&server).unlock(&home).html] {
        assert!(
            ["secret files", ".git", "private loopback", "install bubblewrap"].iter().all(|lost| told.contains(lost)),
            "{told}"
        );
    }
}

#[test]
fn with_no_sandbox_commands_are_refused_until_the_owner_says_otherwise() {
    let home = Home::new();
    let mut command = home.command("--mcp --allow-dangerous");
    command.envs([("SUPERAGENT_SANDBOX", "none"), ("SUPERAGENT_LOG", "off"), ("OPENAI_API_KEY", "decoy")]);
    let client = Lines::spawn(command).initialized();
    let refusal = client.exec("touch ran").expect("sandbox_unavailable");
    assert!(!home.demo.join("ran").exists());
    home.ok(refusal.split_once("can run: superagent ").unwrap().1);
    client.exec("touch ran ../outside && ! env | grep decoy").text();
    home.ok("mcp project disallow demo no-sandbox");
    client.exec("true").expect("sandbox_unavailable");
}

#[test]
fn a_file_that_becomes_a_key_in_place_is_hidden_from_the_next_command() {
    let home = Home::new();
    home.write("keys/deploy", "nothing yet");
    // Only a scan of what has lain still for a while is reused.
    std::thread::sleep(std::time::Duration::from_millis(3100));
    let client = home.stdio("--allow-dangerous");
    client.exec("cat keys/deploy").text();
    home.write("keys/deploy", "-----BEGIN PRIVATE KEY-----\ndecoy");
    client.exec("cat keys/deploy").expect("command_failed");
}
