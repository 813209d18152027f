//! What only Git on another host can get wrong. `over_ssh::git` has the rest.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::assert_contains;
use crate::support::{Client, Home, Http, Reply, Server, Sshd, eventually};

/// The host sees `~/real` at `~/far`, which is empty on the gateway's machine. `app` is the project in it.
struct Scene {
    client: Http,
    _server: Server,
    sshd: Sshd,
    home: Home,
}

#[track_caller]
fn shell(home: &Home, script: &str) -> String {
    let output = home.program("sh").args(["-ec", script]).current_dir(&home.path).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

impl Scene {
    /// `mounts` are further commands that shape the host's view.
    fn new(mounts: &str) -> Self {
        let home = Home::new();
        shell(
            &home,
            "git config --global user.name Olive; git config --global user.email olive@example.com
             mkdir far real; git init -qb main --bare real/remote.git; git init -qb main real/app; cd real/app
             echo 1 > a; git add a; git commit -qm First; git remote add origin ../remote.git; git push -qu origin main",
        );
        let at = home.path.display();
        let enter = format!("ForceCommand unshare -Urm sh -ec 'mount --bind {at}/real {at}/far; {mounts} exec sh'");
        let sshd = Sshd::with(home.path.with_file_name("far-host"), &enter);
        home.ok(&format!("mcp project add app '{}' --accept-host-key", sshd.url(home.path.join("far/app"))));
        let server = home.serve("--allow-dangerous --rate-limit 0");
        let token = home.token("bot", "write", "app --capabilities read,write,execute,git,push,worktree");
        Self { client: server.client(&token), _server: server, sshd, home }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        shell(&self.home, &format!("cd real/app; {script}"))
    }

    #[track_caller]
    fn call(&self, tool: &str, action: &str, mut arguments: Value) -> Reply {
        arguments["action"] = json!(action);
        arguments.as_object_mut().unwrap().entry("projectId").or_insert(json!("app"));
        self.client.call(tool, arguments)
    }

    #[track_caller]
    fn git(&self, action: &str, arguments: Value) -> Reply {
        self.call("git_action", action, arguments)
    }

    fn drop_connections(&self) {
        Command::new("kill").arg("-KILL").args(&self.sshd.processes()[1..]).output().unwrap();
    }
}

#[test]
fn a_repository_that_only_the_host_sees_is_guarded_and_exchanged_there() {
    let scene = Scene::new("");
    fs::write(scene.sshd.home.join(".gitconfig"), "[user]\nname = Remy\n[core]\nexcludesFile = ~/rules\n").unwrap();
    fs::write(scene.sshd.home.join("rules"), "notes\n").unwrap();
    scene.sh(r"echo 2 > a; touch notes; echo '-----BEGIN OPENSSH PRIVATE KEY-----' > key
               dd if=/dev/null of=large bs=1048576 seek=17
               printf '#!/bin/sh\necho linked hook\n' > .git/check; chmod +x .git/check
               mkdir -p .git/hooks; ln -s ../check .git/hooks/pre-commit");
    assert_eq!(scene.git("status", json!({})).text(), "## main...origin/main\n M a\n?? key\n?? large\n");
    scene.git("add", json!({ "files": ["key"] })).expect("protected_path");
    scene.git("clean", json!({ "files": ["large"] })).expect("too_large");
    scene.git("add", json!({ "files": ["a", "notes"] })).text();
    assert_contains!(scene.git("commit", json!({ "message": "Second" })).text(), "linked hook");
    scene.git("push", json!({})).text();
    assert_eq!(scene.sh("git -C ../remote.git log -1 --format='%an %ae %s'"), "Remy olive@example.com Second");

    scene.sh("git clone -q ../remote.git ../other; cd ../other; head -c 9000000 /dev/urandom > noise
              git add noise; git commit -qm Noise; git push -q");
    scene.git("pull", json!({})).text();
    scene.sh("cmp noise ../other/noise; git rev-parse HEAD~ > .git/MERGE_HEAD");
    assert_contains!(scene.git("status", json!({})).text(), "A merge is in progress");

    scene.call("manage_worktrees", "create", json!({ "id": "w" })).text();
    let listed = scene.call("manage_worktrees", "list", json!({})).record()["worktrees"][0].take();
    assert_eq!((&listed["branch"], &listed["missing"]), (&json!("w"), &json!(false)));
    assert_eq!(scene.git("status", json!({ "projectId": "app--w" })).text(), "## w\nNothing to commit.\n");
    scene.call("manage_worktrees", "remove", json!({ "id": "w" })).text();
    assert_eq!(scene.sh("ls .worktrees; ls -A ~/far"), "");
    let stand_ins = scene.sshd.home.join(".cache/superagent/git");
    eventually(|| fs::read_dir(&stand_ins).unwrap().next().is_none().then_some(()));
}

#[test]
fn after_a_drop_a_look_is_repeated_and_a_change_is_not() {
    let scene = Scene::new("");
    scene.sh("mkfifo .git/shallow");
    std::thread::scope(|scope| {
        let call = scope.spawn(|| scene.git("log", json!({})).text());
        // This opens once Git does, and then keeps Git waiting.
        let path = scene.home.path.join("real/app/.git/shallow");
        let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::CLOEXEC;
        let _held = eventually(|| rustix::fs::open(&path, flags, rustix::fs::Mode::empty()).ok());
        fs::remove_file(&path).unwrap();
        scene.drop_connections();
        assert_contains!(call.join().unwrap(), "First");
    });

    scene.sh(r"echo 2 > a; git add a; mkdir -p .git/hooks; cd .git/hooks
               printf '#!/bin/sh\necho ran >> runs; exec sleep 60\n' > pre-commit; chmod +x pre-commit");
    std::thread::scope(|scope| {
        let call = scope.spawn(|| scene.git("commit", json!({ "message": "Second" })));
        eventually(|| (scene.sh("cat runs || true") == "ran").then_some(()));
        scene.drop_connections();
        call.join().unwrap().expect("outcome_unknown");
    });
    assert_eq!(scene.sh("cat runs; git log --format=%s"), "ran\nFirst");
}

#[test]
fn a_host_without_a_sandbox_refuses_even_to_look_until_the_owner_allows_it() {
    let scene = Scene::new("mount --bind /bin/false /usr/bin/bwrap;");
    let refusal = scene.git("status", json!({})).expect("sandbox_unavailable");
    assert_contains!(refusal, "even when it only looks");
    scene.home.ok(refusal.split_once("can run: superagent ").unwrap().1);
    assert_contains!(scene.git("status", json!({})).text(), "Nothing to commit");
}
