//! `mcp add`, `remove`, `reconnect` and `stats`.

use serde_json::json;

use super::menu::{Menu, facts, outcome};
use crate::assert_contains;
use crate::support::{Home, column, eventually, is_running};

#[test]
fn a_command_means_what_it_meant_where_it_was_typed() {
    let home = Home::new();
    let server = home.serve("");
    let (tools, menu) = (home.path.join("tools"), Menu::new(&home, "sky", &["rain"]));
    std::fs::create_dir_all(tools.join("bin")).unwrap();
    std::os::unix::fs::symlink(Menu::program(), tools.join("bin/menu")).unwrap();
    let path = format!("bin:{}", std::env::var("PATH").unwrap());
    for verb in
        ["Near ./bin/menu ../sky.json --json --env x", "found -- menu ../sky.json", "moved --cwd .. bin/menu sky.json"]
    {
        let output = home.command(&format!("mcp add {verb}")).current_dir(&tools).env("PATH", &path).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert!(!String::from_utf8_lossy(&output.stdout).contains("from the project"));
    }
    let owner = home.owner(&server);
    let near = facts(&owner, "near_rain");
    assert_eq!((&near["cwd"], &near["args"]), (&json!(tools), &json!(["--json", "--env", "x"])));
    assert_contains!(facts(&owner, "found_rain")["env"]["PATH"], tools.join("bin").display());
    assert_eq!(facts(&owner, "moved_rain")["cwd"], json!(home.path));
    assert_contains!(
        home.text(&format!("mcp add inside {} {}", Menu::program().display(), menu.file.display())),
        "from the project demo"
    );
}

#[test]
fn a_server_that_cannot_be_added_leaves_nothing() {
    let home = Home::new();
    let _menu = Menu::added(&home, "sky", "", &["rain"]);
    for (verb, advice) in [
        ("add x no-such-program", "no executable `no-such-program` on PATH"),
        ("add x 'sh -c true'", "each argument separately"),
        ("add x --cwd nowhere true", "is no folder"),
        ("add x --env UNSET true", "UNSET is not set"),
        ("add x http://127.0.0.1:1/mcp", "add-http"),
        ("add x true", "x"),
        ("add 9x true", "can't be a name"),
        ("add sky true", "is taken"),
        ("add-http sky http://127.0.0.1:1/mcp --oauth", "already"),
        ("add-http x http://127.0.0.1:1/mcp --header nocolon", "no colon"),
        ("remove x", "x"),
        ("stats x", "no upstream `x`"),
    ] {
        let (code, line) = home.json(&format!("mcp {verb}"));
        assert_ne!(code, 0, "{verb}");
        assert_contains!(line["error"], advice);
    }
    assert_eq!(column(&home.ok("mcp list")["upstreams"], "id"), ["sky"]);
}

#[test]
fn reconnect_stats_and_remove_reach_every_running_server() {
    let home = Home::new();
    let menu = Menu::added(&home, "sky", "", &["rain"]);
    let token = home.token("bot", "write", "upstream:sky");
    let servers = [home.serve("--allow-dangerous"), home.serve("--allow-dangerous")];
    let outcomes = || servers.each_ref().map(|server| outcome(&server.client(&token), "sky_rain"));
    let running = || menu.starts().into_iter().filter(is_running).collect::<Vec<_>>();
    assert_eq!(outcomes(), ["ok", "ok"]);
    assert_eq!(column(&home.ok("mcp stats")["upstreams"], "id"), ["sky", "sky"]);

    let before = running();
    assert_eq!(home.ok("mcp reconnect sky")["ports"].as_array().unwrap().len(), 2);
    eventually(|| (!before.iter().any(is_running)).then_some(()));
    assert_eq!(running().len(), 2);

    home.ok("mcp rm sky");
    eventually(|| running().is_empty().then_some(()));
    assert_eq!(outcomes(), ["unknown_tool", "unknown_tool"]);
    Menu::added(&home, "sky", "", &["rain"]);
    assert_eq!(outcomes(), ["grant_missing", "grant_missing"]);
}
