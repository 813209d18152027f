//! Patches over many files, in each form.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::PLACE;
use crate::assert_contains;
use crate::support::{Client, Home, Reply};

fn patch(client: &impl Client, patch: &str) -> Reply {
    client.call("apply_patch", json!({ "patch": patch }))
}

fn git(home: &Home, arguments: &str) -> String {
    let output = home.program("git").args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn what_git_diff_prints_turns_one_tree_into_the_other() {
    let home = Home::on(PLACE);
    let long: String = (0..30).map(|line| format!("line {line}\n")).collect();
    let tree = |files: &[(&str, &str)]| {
        git(&home, "rm -rfq --ignore-unmatch .");
        files.iter().for_each(|(path, content)| home.write(path, content));
        git(&home, "add -A");
        git(&home, "write-tree").trim().to_owned()
    };
    let after = tree(&[
        ("new/é \"q\".txt", "new\r\nno end"),
        ("new/empty file", ""),
        ("moved here.txt", &long.replace("line 7", "seven")),
        ("b/same", "only renamed\n"),
        ("with space.txt", "a\r\nB\nc\r\nd\n"),
        ("bom", "\u{feff}b\n"),
    ]);
    let before = tree(&[
        ("gone.txt", "bye\nnow"),
        ("old.txt", &long),
        ("a/same", "only renamed\n"),
        ("with space.txt", "a\r\nb\r\nc\r\nd"),
        ("bom", "\u{feff}a\n"),
    ]);
    let diff = git(&home, &format!("diff -M {before} {after}"));
    assert_contains!(diff, "rename to moved here.txt");
    patch(&home.stdio("--allow-dangerous"), &diff).text();
    git(&home, "add -A");
    assert_eq!(git(&home, "write-tree").trim(), after);
}

#[test]
fn the_begin_patch_form_adds_moves_and_deletes() {
    let home = Home::on(PLACE);
    home.write("run.sh", "echo a\r\n");
    fs::set_permissions(home.demo.join("run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    let text = "*** Begin Patch\n*** Add File: docs/a.md\n+one\n\n+two\n\n*** Delete File: README.md\n\
                *** Update File: run.sh\n*** Move to: bin/run.sh\n@@\n-echo a\n+echo b\n*** End Patch";
    patch(&home.stdio("--allow-dangerous"), text).text();
    assert_eq!([home.read("docs/a.md"), home.read("bin/run.sh")], ["one\n\ntwo\n", "echo b\r\n"]);
    assert_eq!(home.demo.join("bin/run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert!(!home.demo.join("run.sh").exists() && !home.demo.join("README.md").exists());
}

#[test]
fn blocks_name_their_files_or_take_them_from_the_arguments() {
    let home = Home::on(PLACE);
    home.write("latin.txt", b"caf\xe9\n");
    let client = home.stdio("--allow-dangerous");
    let block = |old: &str, new: &str| format!("<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n");
    let named = format!("README.md\n```md\n{}```\n\nsrc/new.rs\n{}", block("# Demo\n", "# App\n"), block("", "a\n"));
    assert_contains!(patch(&client, &named).text(), "-# Demo\n+# App\n");
    assert_contains!(patch(&client, &block("a\n", "b\n")).expect("invalid_arguments"), "`filePath`");

    let hash = client.read("src/new.rs").meta("hashes")["src/new.rs"].clone();
    let arguments = json!({ "encoding": "latin1", "patches": [
        { "filePath": "src/new.rs", "patchContent": block("a\n", "b\n"), "expectedHash": hash },
        { "filePath": "latin.txt", "patchContent": "--- original\n+++ modified\n@@ -1 +1 @@\n-café\n+thé\n" },
    ] });
    client.call("apply_patch", arguments.clone()).text();
    assert_eq!(
        (home.read("src/new.rs"), fs::read(home.demo.join("latin.txt")).unwrap()),
        ("b\n".into(), b"th\xe9\n".into())
    );
    client.call("apply_patch", arguments).expect("file_changed");
}

#[test]
fn a_patch_with_one_bad_part_changes_nothing() {
    let home = Home::on(PLACE);
    let file = "def f():\n\treturn 1\ndef g():\n\treturn 1\n";
    home.write("a.py", file);
    home.write("b.py", "b\n");
    let client = home.stdio("--allow-dangerous");
    for (part, code, detail) in [
        ("Update File: a.py\n-\treturn 1\n+\treturn 2", "ambiguous_match", "lines 2, 4"),
        ("Update File: a.py\n def g():\n-    return 1\n+    return 2", "no_match", "line 4: `\\treturn 1`"),
        ("Add File: a.py\n+new", "already_exists", "a.py"),
        ("Update File: b.py\n*** Move to: a.py", "already_exists", "a.py"),
        ("Update File: gone.py\n+new", "not_found", "gone.py"),
        ("Delete File: gone.py", "not_found", "gone.py"),
        ("Delete File: a.py\n-def f():", "no_match", "more lines"),
        ("Add File: ../outside\n+x", "outside_project", "outside"),
        ("Update File: b.py\n*** Move to: .git/hooks/pre-commit", "protected_path", "Git"),
    ] {
        let text = format!("*** Begin Patch\n*** Delete File: README.md\n*** {part}\n*** End Patch\n");
        assert_contains!(patch(&client, &text).expect(code), detail);
        assert_eq!(["README.md", "a.py", "b.py"].map(|path| home.read(path)), ["# Demo\n", file, "b\n"]);
    }
    patch(&client, "diff --git a/x b/x\nnew file mode 100644\nBinary files /dev/null and b/x differ\n")
        .expect("unsupported_operation");
}

#[test]
fn a_patch_that_would_be_applied_in_part_or_to_another_file_changes_nothing() {
    let home = Home::on(PLACE);
    home.write("a.py", "x = 1 \ny = 2\n");
    home.write("old.txt", "a\rb\r");
    let client = home.stdio("--allow-dangerous");
    let block = |old: &str| format!("<<<<<<< SEARCH\n{old}=======\nnew\n>>>>>>> REPLACE\n");
    let diff = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-# Demo\n+# App\n";
    for (text, code, detail) in [
        (format!("{diff}\na.py\n{}", block("y = 2\n")), "invalid_arguments", "Line 8 "),
        (format!("a.py\n{}In `b.py`, too:\n{}", block("y = 2\n"), block("new\n")), "invalid_arguments", "Line 7 "),
        (format!("Create new.py\n{}", block("")), "invalid_arguments", "`filePath`"),
        (format!("a.py\n{}", block("x = 1\ny = 2\n")), "no_match", "Only white space at the end of a line"),
        (format!("old.txt\n{}", block("a\nb\n")), "no_match", "lone CR"),
    ] {
        assert_contains!(patch(&client, &text).expect(code), detail);
        assert_eq!(["README.md", "a.py"].map(|path| home.read(path)), ["# Demo\n", "x = 1 \ny = 2\n"]);
    }
}

#[test]
fn deleting_a_link_leaves_its_target() {
    let home = Home::on(PLACE);
    symlink("README.md", home.demo.join("link")).unwrap();
    patch(&home.stdio("--allow-dangerous"), "*** Begin Patch\n*** Delete File: link\n*** End Patch").text();
    assert_eq!((home.read("README.md"), home.demo.join("link").is_symlink()), ("# Demo\n".into(), false));
}
