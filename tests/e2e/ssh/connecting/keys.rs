use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};

use super::{Site, keygen, public, run};
use crate::assert_contains;
use crate::support::eventually;

struct Agent(Child);

impl Agent {
    /// Listens at `~/.ssh/agent`.
    fn holding(site: &Site, keys: &[&Path]) -> Self {
        let socket = site.file("agent");
        let mut command = site.home.program("ssh-agent");
        let agent = Self(command.arg("-Da").arg(&socket).stdout(Stdio::null()).spawn().unwrap());
        eventually(|| {
            let added = site.home.program("ssh-add").args(keys).env("SSH_AUTH_SOCK", &socket).output().unwrap();
            added.status.success().then_some(())
        });
        agent
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn authorize(site: &Site, line: &str) {
    fs::write(site.sshd.folder.join("authorized_keys"), format!("{line}\n")).unwrap();
}

#[test]
fn default_files_of_each_type_log_in() {
    let site = Site::new();
    assert_contains!(site.try_add(&site.url(), "--accept-host-key"), "no key to offer");
    for (name, options) in [("id_ed25519", "-t ed25519"), ("id_ecdsa", "-t ecdsa"), ("id_rsa", "-t rsa -b 2048 -m PEM")]
    {
        let key = keygen(&site.home, name, options);
        assert_contains!(site.try_add(&site.url(), ""), "accepted none of the keys");
        authorize(&site, &public(&key));
        assert_eq!(site.try_add(&site.url(), ""), "ok", "{name}");
        site.write(name, format!("\u{feff}{}", site.home.read(&key).replace('\n', "\r\n")));
        assert_eq!(site.try_add(&site.url(), ""), "ok", "{name} with CRLF");
        fs::remove_file(key).unwrap();
    }
}

#[test]
fn a_named_key_is_the_only_one_tried() {
    let site = Site::new().acquainted();
    assert_contains!(site.try_add(&format!("{}?key=~/.ssh/gone", site.url()), ""), "gone is missing");
    assert_contains!(site.try_add(&format!("{}?key=relative", site.url()), ""), "must be an absolute path");
}

#[test]
fn a_key_with_a_passphrase_works_through_the_agent_only() {
    let site = Site::new().acquainted();
    let key = keygen(&site.home, "locked", "-t rsa -b 2048");
    authorize(&site, &public(&key));
    let _agent = Agent::holding(&site, &[&key]);
    run(&site.home, &format!("ssh-keygen -qp -a 1 -N passphrase -f {}", key.display()));

    let target = format!("{}?key=~/.ssh/locked", site.url());
    assert_contains!(site.try_add(&target, ""), "load it into ssh-agent");
    let mut add = site.home.command(&format!("mcp project add api {target}"));
    let output = add.env("SSH_AUTH_SOCK", site.file("agent")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn the_settings_choose_the_agent_and_limit_its_keys() {
    let site = Site::new().acquainted();
    let key = keygen(&site.home, "held", "-t ed25519");
    authorize(&site, &public(&key));
    let _agent = Agent::holding(&site, &[&key]);

    site.write("config", "IdentityAgent %d/.ssh/agent\n");
    assert_eq!(site.try_add(&site.url(), ""), "ok");
    site.write("config", "IdentityAgent ~/.ssh/agent\nIdentitiesOnly yes\n");
    assert_contains!(site.try_add(&site.url(), ""), "accepted none of the keys");
    site.write("config", "IdentityAgent ~/.ssh/agent\nIdentitiesOnly yes\nIdentityFile ~/.ssh/held.pub\n");
    assert_eq!(site.try_add(&site.url(), ""), "ok");
}

#[test]
fn a_certificate_beside_the_key_is_offered() {
    let site = Site::new().acquainted();
    let (authority, key) = (keygen(&site.home, "authority", "-t ed25519"), keygen(&site.home, "id_ecdsa", "-t ecdsa"));
    let user = run(&site.home, "id -un");
    run(&site.home, &format!("ssh-keygen -qs {} -I test -n {user} {}.pub", authority.display(), key.display()));
    authorize(&site, &format!("cert-authority {}", public(&authority)));
    assert_eq!(site.try_add(&site.url(), ""), "ok");
}
