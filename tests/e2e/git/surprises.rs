//! Where Git alone would lose work, or give a false reply.

use serde_json::json;

use super::{ALL, PLACE, Scene};
use crate::assert_contains;
use crate::support::Place;

#[test]
fn a_merge_in_progress_is_shown_and_can_be_aborted() {
    let scene = Scene::new(ALL);
    scene.git("pull", json!({ "op": "abort" })).expect("invalid_arguments");
    scene.sh("cd ~/other; echo theirs | tee new > README.md; git add .; git commit -qm Theirs; git push -q");
    scene.commit("README.md", "ours\n").text();
    assert_contains!(scene.git("pull", json!({})).expect("command_failed"), "`op`: abort");
    scene.sh("echo work > .envrc; git add .envrc");
    assert_contains!(scene.approve(&scene.git("pull", json!({ "op": "abort" }))), "-work");
    scene.git("pull", json!({ "op": "abort" })).text();
    assert_eq!(scene.sh("git status --short; cat README.md; test ! -e .git/MERGE_HEAD"), "ours");

    scene.git("pull", json!({})).expect("command_failed");
    scene.sh("git reset -q -- .; git checkout -q .; rm new");
    assert_contains!(scene.git("status", json!({})).text(), "A merge is in progress");
    scene.home.ok("mcp grant bot demo --capabilities read --ask git");
    let commit = || scene.git("commit", json!({ "message": "Unrelated" }));
    assert_contains!(scene.approve(&commit()), "concludes a merge");
    assert_contains!(commit().text(), "concludes a merge");
}

#[test]
fn an_ignored_file_is_never_overwritten() {
    let scene = Scene::new(ALL);
    scene.sh("echo local > .git/info/exclude; echo old > local; git add -f local; git stash -q
              git switch -qc folder; mkdir local; echo old > local/a; git add -f local; git commit -qm Folder
              git switch -q main; git commit -q --allow-empty -m Ours; echo precious > local
              cd ~/other; echo theirs > local; git add .; git commit -qm Theirs; git push -q");
    for (action, arguments) in [
        ("pull", json!({})),
        ("restore", json!({ "ref": "origin/main", "files": ["local"] })),
        ("restore", json!({ "ref": "folder", "files": ["."] })),
        ("switch", json!({ "branch": "folder" })),
        ("stash", json!({ "op": "pop" })),
    ] {
        assert_contains!(scene.git(action, arguments).expect("file_changed"), "  local");
        assert_eq!(scene.home.read("local"), "precious\n");
    }
    scene.sh("rm local; mkdir local; echo precious > local/b");
    assert_contains!(scene.git("pull", json!({})).expect("file_changed"), "local/b");
    scene.git("switch", json!({ "branch": "folder" })).text();
}

#[test]
fn discarding_a_file_too_large_for_undo_needs_force() {
    let scene = Scene::new(ALL);
    scene.sh("for file in data README.md; do dd if=/dev/null of=$file bs=1048576 seek=17; done");
    for action in ["clean", "restore"] {
        assert_contains!(scene.git(action, json!({ "files": ["."] })).expect("too_large"), "can't be undone");
        assert_contains!(scene.git(action, json!({ "files": ["."], "force": true })).text(), "can't be undone");
    }
    assert_eq!(scene.sh("git status --short"), "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_secret_that_a_hook_stages_is_not_committed() {
    let Scene { client, _server: first, home } = Scene::new(ALL);
    drop(first);
    let mut serve = home.command("serve --json --port 0 --allow-dangerous");
    serve.env("SUPERAGENT_SANDBOX", "landlock");
    let server = crate::support::Server::start(serve);
    let scene = Scene { client: server.client(&client.token), _server: server, home };
    scene.script(".git/hooks/pre-commit", "git update-index --add --cacheinfo 100644,$(git rev-parse :a),.env");
    // On an SSH host the hook itself fails, since it can't write to the index.
    scene.commit("a", "a").expect(if PLACE == Place::Ssh { "command_failed" } else { "protected_path" });
    assert_eq!(scene.sh("git log --format=%s"), "First");
}

#[test]
fn removing_a_worktree_keeps_stray_commits_and_nested_repositories() {
    let scene = Scene::new(ALL);
    scene.worktrees("create", json!({ "id": "a" })).text();
    scene.sh("cd .worktrees/a; git switch -q --detach; git commit -q --allow-empty -m Stray");
    assert_contains!(scene.worktrees("remove", json!({ "id": "a" })).expect("file_changed"), "on no branch");
    scene.sh("cd .worktrees/a; git branch kept; git init -q deep/nested");
    let refusal = scene.worktrees("remove", json!({ "id": "a", "force": true })).expect("protected_path");
    assert_contains!(refusal, "deep/nested");
    scene.sh("rm -rf .worktrees/a/deep");
    scene.worktrees("remove", json!({ "id": "a" })).text();
}

#[test]
fn a_filtered_file_is_not_stashed() {
    let scene = Scene::new(ALL);
    scene.sh("echo 'README.md filter=crypt' > .git/info/attributes; echo plain > README.md");
    scene.git("stash", json!({})).expect("unsupported_operation");
    assert_eq!(scene.sh("git stash list; cat README.md"), "plain");
}

#[test]
fn a_file_renamed_on_both_sides_is_resolved_by_adding() {
    let scene = Scene::new(ALL);
    scene.sh("git mv README.md ours; git commit -qm Ours
              cd ~/other; git mv README.md theirs; git commit -qm Theirs; git push -q");
    scene.git("pull", json!({})).expect("command_failed");
    scene.sh("rm theirs");
    assert_eq!(scene.git("add", json!({ "files": ["."] })).text(), "Staged:\n  README.md\n  ours\n  theirs\n");
    scene.git("commit", json!({ "message": "Merge" })).text();
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf8_is_said_to_be_left_out() {
    let scene = Scene::new(ALL);
    scene.sh(r#"e=$(printf '\351'); echo 1 > caf$e; git add .; echo 2 > caf$e; touch new$e plain"#);
    assert_contains!(scene.git("diff", json!({})).text(), "left out:\n  caf");
    let reply = scene.git("clean", json!({ "files": ["."] })).text();
    assert_contains!(reply, "Removed:\n  plain\nFiles whose names are not UTF-8 are left out:\n  new");
}

#[test]
fn a_worktree_of_a_fetched_branch_starts_there() {
    let scene = Scene::new(ALL);
    scene.sh("(cd ~/other; git commit -q --allow-empty -m Feature; git push -q origin main:feat); git fetch -q");
    scene.worktrees("create", json!({ "id": "a", "branch": "feat" })).text();
    assert_eq!(
        scene.sh("cd .worktrees/a; git log -1 --format=%s; git rev-parse --abbrev-ref @{u}"),
        "Feature\norigin/feat"
    );
}

#[test]
fn no_argument_is_passed_over() {
    let scene = Scene::new(ALL);
    scene.sh("git branch old");
    scene.commit("a", "new\n").text();
    assert_contains!(scene.git("diff", json!({ "branch": "old" })).text(), "+new");
    assert_contains!(scene.git("show", json!({ "branch": "old" })).text(), "First");
    for (action, arguments, named) in [
        ("diff", json!({ "branch": "old", "ref": "main" }), "not both"),
        ("switch", json!({ "branch": "old", "ref": "main" }), "`ref`"),
        ("switch", json!({ "branch": "old", "op": "delete" }), "`op`"),
        ("stash", json!({ "op": "pop", "files": ["a"] }), "`files`"),
        ("commit", json!({ "message": "A", "files": ["a"] }), "`files`"),
        ("push", json!({ "op": "delete" }), "`op`"),
        ("push", json!({ "ref": "old" }), "`ref`"),
    ] {
        assert_contains!(scene.git(action, arguments).expect("invalid_arguments"), named);
    }
}

#[test]
fn clean_keeps_what_the_repositorys_excludes_file_ignores() {
    let scene = Scene::new(ALL);
    scene.sh("echo notes | tee ~/rules > .git/rules; git config core.excludesFile .git/rules; touch notes junk");
    assert_eq!(scene.git("clean", json!({ "files": ["."] })).text(), "Removed:\n  junk\n");
    scene.sh("git config core.excludesFile ~/rules");
    scene.git("clean", json!({ "files": ["."] })).expect("protected_path");
    assert!(scene.home.demo.join("notes").exists());
}
