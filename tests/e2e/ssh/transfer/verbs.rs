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
