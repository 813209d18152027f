use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn task(prompt: &str) -> Task<'_> {
    let (root, safety) = (Path::new("/no/such/shop"), Safety::ReadOnly);
    Task {
        interactive: false,
        resumes: false,
        safety,
        skips_permissions: false,
        is_sandboxed: true,
        prompt,
        folder: root,
        root,
    }
}

fn owners(source: &str, name: &str) -> Result<Profile> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("profiles.toml"), source).unwrap();
    named(folder.path(), name)
}

fn install(file: &Path, content: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, content).unwrap();
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn permissions_are_skipped_only_when_asked() {
    let skips = |words: &[String]| {
        words.iter().any(|it| it.starts_with("--dangerously") || it.ends_with("yolo") || it == "--auto")
    };
    let profiles = all(Path::new("/no/such/folder")).unwrap();
    assert_eq!(
        profiles.iter().map(|it| &it.name).collect::<Vec<_>>(),
        ["agy", "claude", "codex", "gemini", "kimi", "opencode"]
    );
    for (profile, bits) in profiles.iter().flat_map(|profile| (0..16).map(move |bits| (profile, bits))) {
        let [interactive, resumes, is_sandboxed, writes] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
        let safety = if writes { Safety::WorkspaceWrite } else { Safety::ReadOnly };
        let task = Task { interactive, resumes, is_sandboxed, safety, ..task("") };
        let (_, words) = profile.arguments(&task).unwrap();
        assert!(!skips(&words), "{words:?}");
        assert_eq!(words.iter().any(|it| it == "danger-full-access"), is_sandboxed && profile.name == "codex");
        match profile.arguments(&Task { skips_permissions: true, ..task }) {
            Ok((_, words)) => assert!(skips(&words), "{words:?}"),
            Err(error) => assert_eq!((&*profile.name, error.code), ("kimi", Code::UnsupportedOperation)),
        }
    }
}

#[test]
fn the_owner_replaces_single_keys_and_is_told_the_line_of_a_fault() {
    let codex = owners("\u{feff}# Mine\r\n[Codex]\r\nsandboxed = ['-m', 'x']\r\n", " CODEX").unwrap();
    assert_eq!(codex.arguments(&task("hi")).unwrap().1, ["exec", "--json", "--skip-git-repo-check", "-m", "x", "-"]);
    for fault in ["progam = 'x'", "pass = 'sk-secret'", "remove = ['../up']", "['no name']", "[custom]", "= sk-secret"]
    {
        let message = owners(&format!("[mine]\n\n{fault}"), "mine").err().unwrap().message;
        assert!(message.contains("line 3") && !message.contains("sk-secret"), "{message}");
    }
    assert!(owners("", "codx").err().unwrap().message.contains("claude, codex"));
}

#[test]
fn a_prompt_that_is_no_argument_is_input_or_typed() {
    let source = "[mine]\nprogram = 'sh'\nheadless = {}\ninteractive = { resume = [], no_prompt_on = ['start'] }";
    let start = |task: Task| owners(source, "mine").unwrap().invocation(&task, Path::new("/home"));
    assert_eq!(start(task("hi")).unwrap().input, b"hi");
    assert_eq!(start(Task { interactive: true, resumes: true, ..task("hi") }).unwrap().typed.unwrap(), "hi");
    for unsupported in [Task { interactive: true, ..task("hi") }, Task { resumes: true, ..task("hi") }] {
        assert_eq!(start(unsupported).err().unwrap().code, Code::UnsupportedOperation);
    }
}

#[test]
fn a_program_comes_with_its_packages_and_never_from_the_project() {
    let scratch = tempfile::tempdir().unwrap();
    let base = scratch.path().canonicalize().unwrap();
    let at = |path: &str| base.join(path);
    install(&at("lib/node_modules/cli/main.js"), "#!/usr/bin/env node\n");
    for file in ["conda/bin/node", "conda/lib/libnode.so.1", "shop/bin/cli", "shop/bin/node", "other/cli", "bin/x"] {
        install(&at(file), "");
    }
    symlink("../lib/node_modules/cli/main.js", at("bin/cli")).unwrap();
    symlink(at("other"), at("shop/out")).unwrap();
    symlink(at("shop/out"), at("through")).unwrap();
    let path = ["shop/bin", "through", "bin", "conda/bin"].map(at);
    let found = Program::find("cli", &path, Some(&at("shop"))).unwrap();
    assert_eq!(found.argv, ["conda/bin/node", "lib/node_modules/cli/main.js"].map(|it| at(it).display().to_string()));
    assert_eq!(found.readable, ["conda/bin/node", "lib/node_modules", "conda/lib"].map(at));
    assert!(Program::find("cli", &path[..2], Some(&at("shop"))).is_none());
}

#[test]
fn a_login_is_put_and_removed_through_no_link() {
    let [owner, home, decoy] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let (login, home) = (owner.path().join("login"), home.path());
    fs::write(&login, "mine").unwrap();
    fs::write(decoy.path().join("a"), "decoy").unwrap();
    symlink(decoy.path(), home.join("folder")).unwrap();
    symlink(decoy.path().join("a"), home.join("link")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(home.join("pipe")).status().unwrap().success());
    let copies = ["folder/a", "link", "pipe"];
    let files = copies.map(|path| format!("[[mine.files]]\npath = '{path}'\nfrom = '{}'\n", login.display()));
    let profile = owners(&files.concat(), "mine").unwrap();

    profile.furnish(&task(""), home).unwrap();
    assert_eq!(copies.map(|path| fs::read_to_string(home.join(path)).unwrap()), ["mine"; 3]);
    fs::remove_dir_all(home.join("folder")).unwrap();
    symlink(decoy.path(), home.join("folder")).unwrap();
    profile.remove_login(home);
    assert_eq!(home.read_dir().unwrap().count(), 1);
    assert_eq!(fs::read_to_string(decoy.path().join("a")).unwrap(), "decoy");

    let root = owner.path().canonicalize().unwrap();
    assert!(
        profile.furnish(&Task { root: &root, ..task("") }, home).unwrap_err().message.contains("inside this project")
    );
}

#[test]
fn only_the_named_settings_are_kept() {
    let source = "\u{feff}{ // Mine\r\n'model': 'a', env: { MY_URL: 'b', TOKEN: 'c' }, servers: { x: 1 }, }";
    let all = settings::parse(Path::new("settings.json"), source.as_bytes()).unwrap();
    let kept = settings::select(&all, &["model*", "env.MY_*", "servers.y", "model.deeper"]);
    assert_eq!(kept, json!({ "model": "a", "env": { "MY_URL": "b" } }));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_prompt_stays_one_argument_and_is_no_flag(prompt in r"(-|--yolo|\{options\}|\{root\}|\{prompt\}|\PC| ){1,6}") {
        let profile = owners("[mine]\nheadless.prompt = ['{prompt}']", "mine").unwrap();
        let (_, words) = profile.arguments(&task(&prompt)).unwrap();
        prop_assert!(matches!(&words[..], [word] if !word.starts_with('-') && word.trim_start() == prompt.trim_start()));
    }

    #[test]
    fn a_folders_name_stays_one_key(root in r#"["'\\.\]\n/a é]{1,12}"#) {
        let (mut fixed, file) = (json!({}), Path::new("config.toml"));
        settings::overlay(&mut fixed, json!({ "{root}": { "trusted": true } }).as_object().unwrap(), &|key| key.replace("{root}", &root));
        let read_back = settings::parse(file, &settings::write(file, &fixed).unwrap());
        prop_assert_eq!(read_back, Some(json!({ root: { "trusted": true } })));
    }
}
