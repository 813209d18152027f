use std::io::Write;
use std::process::Stdio;

use super::{Site, keygen, public, run, start_sshd};
use crate::assert_contains;

#[test]
fn an_unknown_key_is_shown_and_then_appended_once() {
    let site = Site::new();
    let line = format!("{} {}\n", site.name(), site.host_key("ed25519"));
    site.write("scanned", &line);
    let listed = run(&site.home, &format!("ssh-keygen -lf {}", site.file("scanned").display()));
    site.write("known_hosts", "# no newline");

    assert_contains!(site.try_add(&site.keyed_url(), ""), listed.split(' ').nth(1).unwrap());
    assert_eq!(site.home.read(site.file("known_hosts")), "# no newline");
    for flags in ["--accept-host-key", "--accept-host-key", ""] {
        assert_eq!(site.try_add(&site.keyed_url(), flags), "ok");
    }
    assert_eq!(site.home.read(site.file("known_hosts")), format!("# no newline\n{line}"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_is_asked() {
    let site = Site::new();
    let binary = site.home.command("").get_program().to_string_lossy().into_owned();
    let add = format!("'{binary}' mcp project add api '{}'", site.keyed_url());
    for (answer, accepted) in [("\n", false), ("Yes\n", true)] {
        let mut command = site.home.program("script");
        command.args(["-qec", &add, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut terminal = command.spawn().unwrap();
        let mut keyboard = terminal.stdin.take().unwrap();
        keyboard.write_all(answer.as_bytes()).unwrap();
        let output = terminal.wait_with_output().unwrap();
        assert_contains!(String::from_utf8_lossy(&output.stdout), "Add it to known_hosts?");
        assert_eq!((output.status.success(), site.file("known_hosts").exists()), (accepted, accepted));
    }
}

#[test]
fn every_form_of_line_is_understood() {
    let site = Site::new();
    let (name, key, port) = (site.name(), site.host_key("ed25519"), site.sshd.port);
    for (lines, expected) in [
        (format!("\u{feff}{name}\t{}\tcomment\r\n", key.replace(' ', "\t")), "ok"),
        (format!("broken\n{name} ssh-ed25519 AAAA\n  other,[127.0.?.*]:{port} {key}"), "ok"),
        (format!("127.0.0.1 {key}"), "ok"),
        (format!("[127.*]:*,!{name} {key}"), "is unknown"),
        (format!("[127.0.0.1]:1 {key}\n#{name} {key}"), "is unknown"),
    ] {
        site.write("known_hosts", &lines);
        let outcome = site.try_add(&site.keyed_url(), "");
        assert!(outcome == expected || (expected != "ok" && outcome.contains(expected)), "{lines}: {outcome}");
    }

    site.write("known_hosts", format!("{name} {key}\n"));
    run(&site.home, &format!("ssh-keygen -Hf {}", site.file("known_hosts").display()));
    assert!(site.home.read(site.file("known_hosts")).starts_with("|1|"));
    assert_eq!(site.try_add(&site.keyed_url(), ""), "ok");
}

#[test]
fn a_changed_or_revoked_key_is_refused_even_with_the_flag() {
    let site = Site::new();
    let (name, key) = (site.name(), site.host_key("ed25519"));
    let other = |kind: &str| public(&keygen(&site.home, kind, &format!("-t {kind}")));
    for (lines, expected) in [
        (format!("{name} {}\n", other("ed25519")), "has changed"),
        (format!("{name} {}\n", other("ecdsa")), "has changed"),
        (format!("{name} {key}\n@revoked * {key}\n"), "is revoked"),
        (format!("@revoked\t{name}\t{key}\n"), "is revoked"),
    ] {
        site.write("known_hosts", &lines);
        assert_contains!(site.try_add(&site.keyed_url(), "--accept-host-key"), expected);
        assert_eq!(site.home.read(site.file("known_hosts")), lines);
    }
}

#[test]
fn the_key_type_on_record_is_negotiated() {
    let kinds = ["ecdsa", "rsa"];
    let site = Site::with(|home| {
        let line = |kind| format!("HostKey {}\n", keygen(home, kind, &format!("-t {kind}")).display());
        kinds.map(line).concat()
    });
    for kind in kinds {
        site.write("known_hosts", format!("{} {}\n", site.name(), site.host_key(kind)));
        assert_eq!(site.try_add(&site.keyed_url(), ""), "ok", "{kind}");
    }
}

#[test]
fn a_certificate_counts_only_for_its_host_and_while_valid() {
    let mut site = Site::new();
    let authority = keygen(&site.home, "authority", "-t ed25519");
    let trusted = format!("@cert-authority * {}\n", public(&authority));
    let revoked = format!("{trusted}@revoked * {}\n", public(&authority));
    for (name, options, known, expected) in [
        ("good", "-h -n 127.0.0.1", &trusted, None),
        ("elsewhere", "-h -n other", &trusted, Some("no valid certificate")),
        ("expired", "-h -n 127.0.0.1 -V 20200101:20200102", &trusted, Some("no valid certificate")),
        ("revoked", "-h -n 127.0.0.1", &revoked, Some("is revoked")),
    ] {
        let key = keygen(&site.home, name, "-t ecdsa").display().to_string();
        run(&site.home, &format!("ssh-keygen -q -s {} -I test {options} {key}.pub", authority.display()));
        site.sshd = start_sshd(&site.home, name, &format!("HostKey {key}\nHostCertificate {key}-cert.pub\n"));
        site.write("known_hosts", known);
        match (site.try_add(&site.keyed_url(), ""), expected) {
            (outcome, Some(expected)) => assert_contains!(outcome, expected),
            (outcome, None) => assert_eq!(outcome, "ok"),
        }
    }
}
