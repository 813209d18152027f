//! The Git tools, against real Git and a bare repository in the scratch home.

mod surprises;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::PLACE;
use crate::assert_contains;
use crate::support::{Client, Home, Http, Place, Reply, Server, column};

const ALL: &str = "read,write,execute,git,push,worktree";
const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n";

/// `demo`, with one commit that is pushed to `~/remote.git`, and the owner's second clone in `~/other`.
struct Scene {
    client: Http,
    _server: Server,
    home: Home,
}

#[track_caller]
fn shell(home: &Home, script: &str) -> String {
    let output = home.program("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

impl Scene {
    fn new(capabilities: &str) -> Self {
        let home = Home::on(PLACE);
        shell(
            &home,
            "git config --global user.name 'Olive Owner'; git config --global user.email olive@example.com
             git init -qb main --bare ~/remote.git; git remote add origin ~/remote.git
             git add .; git commit -qm First; git push -qu origin main; git clone -q ~/remote.git ~/other",
        );
        if PLACE == Place::Ssh {
            home.ok("mcp project pin demo");
        }
        let server = home.serve("--allow-dangerous --rate-limit 0");
        let client = server.client(&home.token("bot", "write", &format!("demo --capabilities {capabilities}")));
        Self { client, _server: server, home }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        shell(&self.home, script)
    }

    #[track_caller]
    fn git(&self, action: &str, mut arguments: Value) -> Reply {
        arguments["action"] = json!(action);
        self.client.call("git_action", arguments)
    }

    #[track_caller]
    fn worktrees(&self, action: &str, mut arguments: Value) -> Reply {
        arguments["action"] = json!(action);
        self.client.call("manage_worktrees", arguments)
    }

    #[track_caller]
    fn commit(&self, path: &str, content: &str) -> Reply {
        self.home.write(path, content);
        self.git("add", json!({ "files": [path] })).text();
        self.git("commit", json!({ "message": format!("Change {path}") }))
    }

    fn script(&self, path: &str, body: &str) -> PathBuf {
        let path = self.home.demo.join(path);
        self.home.write(&path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Returns what the owner saw.
    #[track_caller]
    fn approve(&self, held: &Reply) -> String {
        held.expect("approval_required");
        let preview = column(&self.home.ok("mcp approvals list")["approvals"], "preview").concat();
        self.home.ok(&format!("mcp approvals approve {}", held.meta("approvalId").as_str().unwrap()));
        preview
    }

    fn remote_subject(&self) -> String {
        self.sh("git -C ~/remote.git log -1 --format=%s main")
    }
}

#[test]
fn a_change_is_seen_staged_committed_and_found_again() {
    let scene = Scene::new(ALL);
    scene.home.write("README.md", "# Demo\r\nMore\r\n");
    scene.home.write("src/new file.rs", "new\n");
    assert_eq!(scene.git("status", json!({})).text(), "## main...origin/main\n M README.md\n?? src/\n");
    assert_contains!(scene.git("diff", json!({})).text(), "+More\r\n");
    scene.git("commit", json!({ "message": "Nothing" })).expect("invalid_arguments");
    scene.git("add", json!({ "files": ["typo"] })).expect("not_found");
    assert_eq!(scene.git("add", json!({ "files": ["."], "cwd": "src" })).text(), "Staged:\n  src/new file.rs\n");
    assert_contains!(scene.git("diff", json!({ "staged": true })).text(), "+new");
    scene.git("commit", json!({ "message": "--amend" })).text();
    assert_eq!(scene.sh("git log -1 --format='%an %ce %s'"), "Olive Owner olive@example.com --amend");
    assert_eq!(scene.git("log", json!({})).text().lines().count(), 2);
    assert_contains!(scene.git("log", json!({ "limit": 1, "offset": 1 })).text(), "First");
    assert_contains!(scene.git("show", json!({})).text(), "+new");
    assert_contains!(scene.git("diff", json!({ "ref": "origin/main..HEAD" })).text(), "+new");
    assert_eq!(scene.git("show", json!({ "ref": "HEAD~1:README.md" })).text(), "# Demo\n");
    assert_contains!(scene.git("blame", json!({ "files": ["src/new file.rs"] })).text(), "Olive Owner");

    scene.sh("seq 30000 > README.md; git config --global --unset user.name");
    let first = scene.git("diff", json!({}));
    let rest = scene.git("diff", json!({ "offset": first.meta("nextOffset") })).text();
    assert!(first.text().ends_with("for the rest.]") && !first.text().contains(&rest[..20]));
    assert_contains!(scene.commit("a", "a").expect("command_failed"), "git config --global user.name");
}

#[test]
fn restore_and_clean_discard_only_what_is_named_and_can_be_undone() {
    let scene = Scene::new(ALL);
    let account = if PLACE == Place::Ssh { &scene.home.sshd().home } else { &scene.home.path };
    scene.home.write(account.join(".config/git/ignore"), "notes\n");
    scene.sh("mkdir junk; touch notes junk/a junk/.env");
    scene.home.write("README.md", "work\n");
    scene.git("restore", json!({})).expect("invalid_arguments");
    scene.git("add", json!({ "files": ["README.md"] })).text();
    scene.git("restore", json!({ "files": ["README.md"], "staged": true })).text();
    scene.git("restore", json!({ "files": ["README.md"] })).text();
    assert_eq!(scene.home.read("README.md"), "# Demo\n");
    scene.home.ok("undo");
    assert_eq!(scene.home.read("README.md"), "work\n");
    scene.git("clean", json!({ "files": ["."] })).text();
    assert_eq!(scene.sh("ls -A junk notes"), "notes\n\njunk:\n.env");
}

#[test]
fn branches_and_stashes_carry_work() {
    let scene = Scene::new(ALL);
    scene.git("switch", json!({ "branch": "fix/a" })).expect("not_found");
    scene.git("switch", json!({ "branch": "fix/a", "op": "create" })).text();
    scene.commit("a", "a\n").text();
    scene.home.write("README.md", "half done\n");
    scene.git("stash", json!({ "message": "Half" })).text();
    assert_eq!(scene.home.read("README.md"), "# Demo\n");
    scene.git("switch", json!({ "branch": "main" })).text();
    assert!(!scene.home.demo.join("a").exists());
    assert_contains!(scene.git("stash", json!({ "op": "list" })).text(), "Half");
    scene.git("stash", json!({ "op": "pop" })).text();
    assert_eq!(scene.home.read("README.md"), "half done\n");
    scene.git("stash", json!({ "files": ["README.md"] })).text();
    scene.git("stash", json!({ "op": "delete" })).text();
    scene.git("stash", json!({ "op": "pop" })).expect("not_found");

    scene.git("branch", json!({ "branch": "spare" })).text();
    scene.git("branch", json!({ "branch": "main", "op": "delete" })).expect("command_failed");
    scene.git("branch", json!({ "branch": "fix/a", "op": "delete" })).expect("invalid_arguments");
    scene.git("branch", json!({ "branch": "fix/a", "op": "delete", "force": true })).text();
    let listed = scene.git("branch", json!({})).text();
    assert!(listed.starts_with("* main ") && listed.contains("spare") && !listed.contains("fix/a"), "{listed}");
}

#[test]
fn fetch_pull_and_push_exchange_commits_and_force_has_a_lease() {
    let scene = Scene::new(ALL);
    scene.sh(
        "cd ~/other; echo b > b; git add b; git commit -qm Theirs; git tag v1; git push -q origin main main:side v1",
    );
    scene.commit("a", "a\n").text();
    scene.git("push", json!({})).expect("command_failed");
    scene.git("push", json!({ "force": true })).expect("command_failed");
    assert_eq!(scene.remote_subject(), "Theirs");
    assert_contains!(scene.git("fetch", json!({})).text(), "origin/side is at");
    assert_eq!(scene.sh("git tag"), "v1");
    scene.git("pull", json!({})).text();
    assert_eq!(scene.home.read("b"), "b\n");
    scene.git("push", json!({})).text();
    assert_eq!(scene.remote_subject(), "Merge origin/main into main");
    assert_contains!(scene.git("pull", json!({})).text(), "up to date");

    scene.sh("git reset -q --hard HEAD~");
    scene.git("push", json!({ "force": true })).text();
    assert_eq!(scene.remote_subject(), "Change a");
    scene.git("switch", json!({ "branch": "side" })).text();
    assert_eq!(scene.sh("git fsck --no-dangling; git rev-parse --abbrev-ref @{u}"), "origin/side");
    scene.sh("git -C ~/remote.git branch -qD side");
    assert_contains!(scene.git("fetch", json!({})).text(), "origin/side is gone");
}

#[test]
fn a_conflict_is_resolved_by_editing_adding_and_committing() {
    let scene = Scene::new(ALL);
    scene.sh("cd ~/other; echo theirs > README.md; git commit -qam Theirs; git push -q");
    scene.commit("README.md", "ours\n").text();
    assert_contains!(scene.git("pull", json!({})).expect("command_failed"), "CONFLICT");
    assert_contains!(scene.git("diff", json!({})).text(), "<<<<<<<");
    scene.commit("README.md", "both\n").text();
    assert_eq!(scene.sh("git status --short; git rev-list --merges --count HEAD"), "1");
}

#[test]
fn a_repository_with_no_commit_gets_its_first() {
    let scene = Scene::new(ALL);
    scene.sh("rm -rf .git; git init -qb main");
    assert_eq!(scene.git("log", json!({})).text(), "No commits yet.\n");
    scene.git("switch", json!({ "branch": "start", "op": "create" })).text();
    scene.git("add", json!({ "files": ["."] })).text();
    scene.git("restore", json!({ "files": ["."], "staged": true })).text();
    scene.commit("a", "a\n").text();
    assert_contains!(scene.git("show", json!({})).text(), "+a");
    assert_eq!(scene.sh("git ls-tree --name-only start"), "a");
    scene.sh("rm -rf .git");
    scene.git("status", json!({})).expect("not_found");
}

#[test]
fn each_action_needs_its_own_capability() {
    let scene = Scene::new("read,write,execute");
    let reader = Http { token: scene.home.token("reader", "read", "demo"), ..scene.client.clone() };
    for action in ["status", "diff", "log", "show", "blame"] {
        reader.call("git_action", json!({ "action": action, "files": ["README.md"] })).text();
    }
    for action in ["add", "commit", "restore", "clean", "branch", "switch", "stash", "fetch", "pull"] {
        reader.call("git_action", json!({ "action": action })).expect("insufficient_oauth_scope");
        assert_contains!(scene.git(action, json!({})).expect("capability_denied"), "lacks `git`");
    }
    scene.worktrees("list", json!({})).expect("capability_denied");
    scene.home.ok("mcp grant bot demo --capabilities read,git");
    scene.commit("a", "a").text();
    assert_contains!(scene.git("push", json!({})).expect("capability_denied"), "lacks `push`");

    scene.home.ok("mcp grant bot demo --capabilities read,git --ask push");
    let preview = scene.approve(&scene.git("push", json!({})));
    for part in ["branch main", "remote.git", "(1 in all)", "Change a"] {
        assert_contains!(preview, part);
    }
    scene.commit("b", "b").text();
    let held = scene.git("push", json!({}));
    assert_eq!(scene.remote_subject(), "First");
    scene.approve(&held);
    scene.git("push", json!({})).text();
    assert_eq!(scene.remote_subject(), "Change b");
}

#[test]
fn no_program_that_the_repository_names_is_run() {
    let scene = Scene::new("read,git,push,worktree");
    let decoy = scene.home.path.join("decoy");
    let body =
        format!("touch {0} {1}/.git/ran {1}/ran; echo IT-RAN; exit 1", decoy.display(), scene.home.demo.display());
    let program = scene.script(".git/program", &body);
    for hook in ["pre-commit", "post-checkout", "post-merge", "post-index-change", "reference-transaction", "pre-push"]
    {
        scene.script(&format!(".git/{hook}"), &body);
    }
    scene.sh(&format!(
        "git init -q sub; echo 1 > sub/f; git -C sub add f; git -C sub commit -qm Sub
         printf '[submodule \"sub\"]\\npath = sub\\nurl = ./sub\\nignore = none\\n' > .gitmodules
         printf '* diff=x merge=x\\nkept filter=x\\n' > .gitattributes; echo 1 > kept
         git add . 2>&1; git commit -qm Setup; git push -q; echo 2 > sub/f; echo '* filter=x' > sub/.gitattributes
         (cd ~/other; git pull -q; printf '# Top\\n# Demo\\n' > README.md; git commit -qam Theirs; git push -q)
         touch -t 200001010000 kept
         for key in core.fsmonitor core.pager core.editor core.sshCommand core.askPass core.alternateRefsCommand \
             filter.x.clean filter.x.smudge diff.external diff.x.command diff.x.textconv merge.x.driver gpg.program \
             credential.helper remote.origin.uploadpack remote.origin.receivepack alias.status; do
           git config -f .git/included $key {0}; git config -f sub/.git/config $key {0}
         done
         for key in commit.gpgSign log.showSignature submodule.recurse status.submoduleSummary; do git config $key true; done
         git config core.hooksPath .git; git config include.path included",
        program.display()
    ));
    scene.home.write("README.md", "# Demo\nBottom\n");
    assert!(!scene.git("status", json!({})).text().contains("sub"), "Git entered the submodule");
    for (action, arguments) in [
        ("status", json!({})),
        ("diff", json!({})),
        ("blame", json!({ "files": ["README.md"] })),
        ("stash", json!({})),
        ("stash", json!({ "op": "pop" })),
        ("add", json!({ "files": ["README.md", "sub"] })),
        ("commit", json!({ "message": "Ours" })),
        ("log", json!({})),
        ("show", json!({})),
        ("restore", json!({ "files": ["kept"] })),
        ("clean", json!({ "files": ["."] })),
        ("switch", json!({ "branch": "next", "op": "create" })),
        ("pull", json!({ "branch": "main" })),
        ("push", json!({})),
    ] {
        assert!(!scene.git(action, arguments).text().contains("IT-RAN"), "{action}");
    }
    scene.worktrees("create", json!({ "id": "a" })).text();
    assert_eq!(scene.home.read("README.md"), "# Top\n# Demo\nBottom\n");
    assert!(!decoy.exists() && !scene.home.demo.join("ran").exists() && !scene.home.demo.join(".git/ran").exists());
    scene.home.write("kept", "2\n");
    scene.git("add", json!({ "files": ["kept"] })).expect("unsupported_operation");
}

#[test]
fn an_argument_is_never_an_option_or_a_pattern() {
    let scene = Scene::new(ALL);
    for action in ["diff", "log", "show", "blame", "restore"] {
        scene.git(action, json!({ "ref": "--output=out", "files": ["README.md"] })).expect("invalid_arguments");
        scene.git(action, json!({ "files": ["../../other/README.md"] })).expect("outside_project");
    }
    for action in ["branch", "switch", "pull", "push"] {
        for branch in ["--force", "+main", "main:other", "@{-1}"] {
            scene.git(action, json!({ "branch": branch })).expect("invalid_arguments");
        }
    }
    scene.git("fetch", json!({ "remote": "--upload-pack=true" })).expect("not_found");
    scene.sh("touch ./--all '*' ':!x' plain");
    scene.git("add", json!({ "files": ["--all", "*", ":!x"] })).text();
    assert_eq!(scene.sh("git ls-files --others"), "plain");
}

#[test]
fn secret_and_blocked_files_are_neither_shown_nor_staged_nor_overwritten() {
    let scene = Scene::new(ALL);
    for (path, content) in [(".env", "hunter2\n"), ("deploy", KEY), ("private/plan", "hunter2\n"), ("open", "fine\n")] {
        scene.home.write(path, content);
    }
    scene.sh("git branch before; git add .; git commit -qm Secrets; for f in .env deploy private/plan open; do echo hunter2 >> $f; done
              git checkout open; git stash -q; git stash apply -q; git rm -qf deploy");
    scene.home.ok("security block add private");
    for (action, revision) in [("diff", "before"), ("show", "HEAD"), ("show", "stash@{0}"), ("diff", "before..stash")] {
        let shown = scene.git(action, json!({ "ref": revision })).text();
        assert!(shown.contains(".env") && !shown.contains("hunter2") && !shown.contains("private"), "{shown}");
    }
    assert!(!scene.git("status", json!({})).text().contains("private"));
    for (path, refusal) in [(".env", "protected_path"), ("deploy", "protected_path"), ("private/plan", "blocked_path")]
    {
        scene.git("show", json!({ "ref": format!("HEAD:{path}") })).expect(refusal);
        scene.git("blame", json!({ "ref": "HEAD", "files": [path] })).expect(refusal);
        scene.git("restore", json!({ "ref": "HEAD", "files": [path] })).expect(refusal);
        scene.git("show", json!({ "ref": scene.sh(&format!("git rev-parse HEAD:{path}")) })).expect("not_found");
    }
    scene.git("commit", json!({ "message": "No" })).expect("protected_path");
    scene.git("switch", json!({ "branch": "before" })).expect("protected_path");
    scene.git("stash", json!({})).expect("protected_path");
    scene.git("stash", json!({ "op": "pop" })).expect("protected_path");
    scene.home.write("new-key", KEY);
    for action in ["add", "clean", "blame"] {
        scene.git(action, json!({ "files": ["new-key"] })).expect("protected_path");
    }
    assert_contains!(scene.git("add", json!({ "files": ["."] })).text(), "Staged:\n  nothing");

    scene.worktrees("create", json!({ "id": "a" })).text();
    assert_eq!(scene.sh("ls -A .worktrees/a | grep -c -e .env -e private || true"), "0");
    scene.git("show", json!({ "projectId": "demo--a", "ref": "HEAD:private/plan" })).expect("blocked_path");
}

#[test]
fn writing_what_the_owners_tools_run_asks_and_shows_the_diff() {
    let scene = Scene::new(ALL);
    let publish =
        |line| scene.sh(&format!("cd ~/other; echo {line} > .envrc; git add .; git commit -qm Rc; git push -q"));
    publish("seen");
    assert_contains!(scene.approve(&scene.git("pull", json!({}))), "+seen");
    publish("next");
    assert_contains!(scene.approve(&scene.git("pull", json!({}))), "+next");
    publish("unseen");
    scene.home.ok("mcp grant bot demo --capabilities read --ask git");
    scene.git("pull", json!({})).expect("file_changed");
    assert!(!scene.home.demo.join(".envrc").exists());
    assert_contains!(scene.approve(&scene.git("pull", json!({}))), "+unseen");
    scene.git("pull", json!({})).text();
    scene.home.ok("mcp grant bot demo --capabilities read,git");

    scene.git("restore", json!({ "files": ["."], "ref": "HEAD~" })).expect("approval_required");
    scene.git("switch", json!({ "branch": "old", "op": "create", "ref": "HEAD~" })).expect("approval_required");
    scene.sh("echo stashed > .envrc; git stash -q");
    scene.git("stash", json!({ "op": "pop" })).expect("approval_required");
    assert_eq!(scene.home.read(".envrc"), "unseen\n");
}

#[test]
fn hooks_run_only_with_execute_and_only_in_the_sandbox() {
    let scene = Scene::new("read,write,git,push");
    scene.home.write(".env", "hunter2");
    let home = scene.home.path.display();
    let tries = format!("cat .env {home}/.gitconfig; touch .git/ran {home}/other/ran; echo checked; test ! -e bad");
    scene.script(".git/hooks/pre-commit", &tries);
    scene.script(".git/hooks/commit-msg", r#"printf '\nChecked: yes\n' >> "$1""#);
    scene.script(".git/hooks/pre-push", "cat; exit 1");
    assert_contains!(scene.commit("a", "a").text(), "pre-commit hook was skipped");

    scene.home.ok(&format!("mcp grant bot demo --capabilities {ALL}"));
    let reply = scene.commit("b", "b").text();
    assert!(reply.contains("checked") && !reply.contains("hunter2") && !reply.contains("olive@"), "{reply}");
    assert!(!scene.home.demo.join(".git/ran").exists() && !scene.home.path.join("other/ran").exists());
    assert_contains!(scene.commit("bad", "").expect("command_failed"), "pre-commit hook failed");
    assert_eq!(scene.sh("git log -1 --format=%B"), "Change b\n\nChecked: yes");
    assert_contains!(scene.git("push", json!({})).expect("command_failed"), "refs/heads/main");
    assert_eq!(scene.remote_subject(), "First");
}

#[test]
fn a_changed_url_counts_only_once_the_owner_pins_it() {
    let scene = Scene::new(ALL);
    scene.sh("git init -q --bare ~/second.git; git remote set-url origin ~/second.git; git init -q --bare inner.git
              git remote add inner inner.git; git remote add odd 'ext::true'; git remote add web https://me:hunter2@git.example/a");
    scene.commit("a", "a").text();
    scene.git("push", json!({})).text();
    assert_eq!((scene.remote_subject(), scene.sh("git -C ~/second.git branch")), ("Change a".into(), String::new()));
    let refusal = scene.git("push", json!({ "remote": "inner" })).expect("not_found");
    let pinned = scene.home.ok(refusal.split_once("can run: superagent ").unwrap().1);
    assert_eq!(
        (&pinned["remotes"]["web"]["url"], pinned["remotes"].get("odd")),
        (&json!("https://me@git.example/a"), None)
    );
    scene.git("push", json!({ "remote": "inner" })).expect("protected_path");
    scene.git("push", json!({})).text();
    assert_eq!(scene.sh("git -C ~/second.git log -1 --format=%s main"), "Change a");
}

#[test]
fn a_worktree_is_a_project_under_its_parents_grant() {
    let scene = Scene::new(ALL);
    scene.worktrees("create", json!({ "id": "../x" })).expect("invalid_arguments");
    scene.worktrees("create", json!({ "id": "x", "branch": "main" })).expect("already_exists");
    let made = scene.worktrees("create", json!({ "id": "fix" })).record()["created"].take();
    assert_eq!((&made["projectId"], &made["branch"]), (&json!("demo--fix"), &json!("fix")));
    let there = |action, mut arguments: Value| {
        arguments["projectId"] = made["projectId"].clone();
        scene.git(action, arguments)
    };
    let (by, value, launch) = match PLACE {
        Place::Local => ("cwd", &made["path"], "-w .worktrees/fix"),
        Place::Ssh => ("projectId", &made["projectId"], "-w demo--fix"),
    };
    scene.client.call("exec_command", json!({ by: value, "command": "echo a > a; git status" })).text();
    assert_eq!(scene.sh("git status --short; git -C .worktrees/fix status --short"), "?? a");
    scene.worktrees("remove", json!({ "id": "fix" })).expect("file_changed");
    there("add", json!({ "files": ["a"] })).text();
    there("commit", json!({ "message": "There" })).text();
    there("push", json!({})).text();
    there("switch", json!({ "branch": "main" })).expect("command_failed");
    assert_eq!(scene.sh("git -C ~/remote.git log -1 --format=%s fix"), "There");

    assert_contains!(scene.home.stdio(launch).call("get_workspace", json!({})).text(), "demo--fix");

    scene.home.ok("mcp revoke bot demo");
    assert_contains!(there("status", json!({})).expect("grant_missing"), " demo --capabilities");
    scene.home.ok(&format!("mcp grant bot demo --capabilities {ALL}"));
    scene.sh("touch .worktrees/fix/.env .worktrees/fix/work");
    scene.worktrees("remove", json!({ "id": "fix", "force": true })).expect("protected_path");
    scene.sh("rm .worktrees/fix/.env");
    scene.worktrees("remove", json!({ "id": "fix", "force": true })).text();
    there("status", json!({})).expect("unknown_project");

    for id in ["fix", "kept"] {
        scene.worktrees("create", json!({ "id": id })).text();
    }
    scene.sh("git worktree add -q ~/owners; rm -r .worktrees/fix");
    assert_eq!(column(&scene.worktrees("prune", json!({})).record()["pruned"], "id"), ["fix"]);
    assert_eq!(column(&scene.worktrees("list", json!({})).record()["worktrees"], "id"), ["kept"]);
    assert_eq!(scene.sh("git worktree list").lines().count(), 3);
    scene.home.ok("mcp project remove demo");
    assert_eq!(scene.home.ok("mcp project list")["projects"], json!([]));
}
