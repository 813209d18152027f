//! `push` and `pull`, with no server running.

use serde_json::json;

use super::{counts, noise, tree};
use crate::assert_contains;
use crate::support::Home;

#[test]
fn push_and_pull_take_any_folder_of_the_owners() {
    let home = Home::new();
    let (far, site) = (home.repository("far"), home.path.join("loose/site"));
    home.add_ssh_project("far", &far);
    home.write(site.join("index.html"), "<p>");
    home.write(site.join("film"), noise(17 << 20));
    let expected = tree(&site);
    home.write(site.join(".env"), "A=1");

    assert_contains!(home.text("push ~/loose/site --project far --dry-run"), "Created: site/index.html");
    assert!(!far.join("site").exists());
    let pushed = home.ok("push ../../loose/site --project far");
    assert_eq!((counts(&pushed), &pushed["beyondUndo"]), ([3, 0, 0, 0], &json!(["site/film"])));
    assert_eq!(tree(&far.join("site")), expected);

    home.write(home.path.join("copy/stale"), "x");
    assert_contains!(home.text("pull site ~/copy --project far --delete"), "It can't be undone");
    assert_eq!(tree(&home.path.join("copy")), expected);

    assert_eq!(home.json("pull absent --project far").0, 4);
    assert_eq!(home.json("pull site --project nowhere").0, 4);
    assert_eq!(home.json("push ~/loose/site/.env --project far").0, 3);
    assert_eq!(home.json("push ~/.superagent-r --project far").0, 3);
    assert_eq!(home.json("push ~/loose").0, 2);
}

#[test]
fn a_pull_into_a_project_can_be_undone() {
    let home = Home::new();
    let far = home.repository("far");
    home.ok("mcp project add demo .");
    home.add_ssh_project("far", &far);
    home.write(far.join("docs/README.md"), "far\n");

    home.ok("pull docs/README.md --project far");
    assert_eq!(home.read("README.md"), "far\n");
    home.ok("pull docs/README.md new/ --project far");
    assert_eq!(home.read("new/README.md"), "far\n");
    home.ok("undo");
    home.ok("undo");
    assert_eq!((home.read("README.md").as_str(), home.demo.join("new").exists()), ("# Demo\n", false));
}

#[test]
fn the_verbs_take_paths_and_globs_as_a_shell_user_means_them() {
    let home = Home::new();
    home.ok("mcp project add demo .");
    for name in ["a,b", "a", ".env"] {
        home.write(home.path.join("loose").join(name), "x");
    }
    assert_eq!(
        home.ok("push ~/loose --project demo --exclude a,b")["changes"],
        json!(["Created: loose/", "Created: loose/a"])
    );
    assert_contains!(home.json("push ~/loose/.env --project demo").1["error"], "register its folder");
    assert_contains!(home.json("rg '('").1["error"], "pass -F");

    home.write("patch", "diff --git a/loose/a b/loose/b\nrename from loose/a\nrename to loose/b\n");
    let patch = std::fs::File::open(home.demo.join("patch")).unwrap();
    let output = home.command("patch --stdin").current_dir(home.demo.join("loose")).stdin(patch).output().unwrap();
    assert!(home.demo.join("loose/b").exists(), "{output:?}");
}
