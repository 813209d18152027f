//! `service install` and `uninstall`. A script stands in for the manager, and the test starts what the file names.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{built_binary, mode, output, write_script};
use crate::assert_contains;
use crate::support::{Client, Home, Server, eventually};

const ODD: &str = r#"a b "c" 100%h $HOME ${X} <&> \n; é"#;

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// With a `systemctl` that notes its arguments, and exits with `code`.
fn service(home: &Home, arguments: &str, code: u8) -> Command {
    let folder = home.path.join("bin");
    if !folder.exists() {
        write_script(home, &folder.join("systemctl"), "echo \"$*\" >>\"$HOME/told\"; echo no bus >&2; exit $CODE");
    }
    let mut command = home.command(&format!("--json service {arguments} --manager systemd"));
    command.env("PATH", format!("{}:/usr/bin:/bin", folder.display())).env("CODE", code.to_string());
    command
}

fn unit_path(home: &Home) -> PathBuf {
    home.path.join(".config/systemd/user/superagent.service")
}

#[test]
fn the_unit_serves_its_folder_and_logs_no_credential() {
    let (home, port) = (Home::new(), free_port());
    let folder = home.repository(ODD);
    let mut install = service(&home, &format!("install --port {port}"), 0);
    install.arg("-w").arg(format!("../{ODD}")).env("TUNNEL_TOKEN", "a-secret");
    let install = install.stdout(Stdio::piped()).spawn().unwrap();
    let told = || std::fs::read_to_string(home.path.join("told")).unwrap_or_default();
    eventually(|| told().contains("restart").then_some(()));
    assert_eq!(told(), "--user daemon-reload\n--user enable superagent.service\n--user restart superagent.service\n");

    let unit = home.read(unit_path(&home));
    assert!(unit.contains("\nKillMode=process\n") && !unit.contains("a-secret"), "{unit}");
    let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let words = shlex::split(&line.replace("%%", "%")).unwrap();
    let (mut command, log) = (home.program(words[0].strip_prefix(':').unwrap()), home.path.join("journal"));
    let journal = std::fs::File::create(&log).unwrap();
    command.args(&words[1..]).current_dir("/").stdout(journal.try_clone().unwrap()).stderr(journal);
    let server =
        Server { process: command.spawn().unwrap(), ready: json!({ "localUrl": format!("http://127.0.0.1:{port}") }) };
    let installed: Value = serde_json::from_slice(&install.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(installed["pid"], server.process.id(), "{installed}");

    let project = home.ok("mcp project list")["projects"][0].take();
    assert_eq!(project["root"], json!(folder));
    server.client(&home.token("reader", "read", project["id"].as_str().unwrap())).read("README.md").text();
    assert_eq!(home.ok("core restart")["pid"], installed["pid"]);
    let logged = home.read(&log);
    assert_contains!(logged, "Superagent is ready");
    assert!(!["Approval code", "Token ", "#code="].iter().any(|label| logged.contains(label)), "{logged}");

    assert_contains!(output(&mut service(&home, "uninstall", 0)), r#""removed":true"#);
    assert!(!unit_path(&home).exists() && told().ends_with("disable --now superagent.service\n--user daemon-reload\n"));
    assert_contains!(output(&mut service(&home, "uninstall", 0)), r#""removed":false"#);
}

#[cfg(target_os = "linux")]
#[test]
fn systemd_reads_odd_paths_as_text() {
    let home = Home::new();
    let (folder, binary) = (home.repository(ODD), home.path.join("100%h $X/superagent"));
    std::fs::create_dir(binary.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(built_binary(&home), &binary).unwrap();
    let mut install = home.program(&binary);
    install.args(["service", "install", "--file-only"]).current_dir(&folder);
    output(install.env("SUPERAGENT_CONFIG_DIR", folder.with_extension("state")));

    let mut verify = home.program("systemd-analyze");
    verify.args(["--user", "verify", "--man=no"]).arg(unit_path(&home)).env("XDG_RUNTIME_DIR", &home.path);
    let checked = verify.output().unwrap();
    let complaints = String::from_utf8_lossy(&checked.stderr);
    assert!(checked.status.success() && !complaints.contains("superagent.service"), "{complaints}");
    let understood = output(verify.env("SYSTEMD_LOG_LEVEL", "debug"));
    assert_contains!(understood, format!("WorkingDirectory: {}\n", folder.display()));
    assert_contains!(understood, format!("Environment: SUPERAGENT_CONFIG_DIR={}.state\n", folder.display()));
}

#[test]
fn the_launchd_agent_is_a_property_list_with_its_paths_as_text() {
    let home = Home::new();
    let folder = home.repository(ODD);
    let mut install = home.command("service install --manager launchd --file-only --allow-dangerous -w");
    output(install.arg(&folder));
    let path = home.path.join("Library/LaunchAgents/superagent.plist");
    let to_json = "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let agent: Value = serde_json::from_str(&output(home.program("python3").args(["-c", to_json]).arg(&path))).unwrap();
    for argument in ["--no-credentials", "--allow-dangerous", &format!("--workspace={}", folder.display())] {
        assert!(agent["ProgramArguments"].as_array().unwrap().contains(&json!(argument)), "{agent}");
    }
    assert_eq!((&agent["AbandonProcessGroup"], mode(&path)), (&json!(true), 0o600));
    home.ok("service uninstall --manager launchd --file-only");
    assert!(!path.exists());
}

#[test]
fn what_could_not_work_is_refused() {
    let home = Home::new();
    let server = home.serve("");
    let refusal = |arguments: &str, code| String::from_utf8(service(&home, arguments, code).output().unwrap().stdout);
    home.repository("a\nExecStartPre=x");
    for (arguments, said) in [
        ("install --port 0", "the same port"),
        ("install -w missing", "neither a folder nor a project"),
        ("install -w '../a\nExecStartPre=x'", "control character"),
        (&format!("install --port {}", server.port()), "already runs"),
        ("install --dry-run -w demo", "--workspace=demo"),
    ] {
        assert_contains!(refusal(arguments, 0).unwrap(), said);
        assert!(!unit_path(&home).exists());
    }
    assert_contains!(refusal("install", 1).unwrap(), "daemon-reload` failed: no bus");
    home.write(unit_path(&home), "[Service]\n");
    for verb in ["install", "uninstall"] {
        assert_contains!(refusal(verb, 0).unwrap(), "left alone");
    }
    assert_eq!(home.read(unit_path(&home)), "[Service]\n");
}
