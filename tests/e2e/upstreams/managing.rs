//! Who may use an upstream, and what is kept of it.

use std::path::Path;

use serde_json::json;

use super::menu::{Menu, call, facts, is_shown, outcome};
use crate::assert_contains;
use crate::support::{Client, Home, SignIn, column, eventually, is_running};

#[test]
fn without_its_grant_an_upstream_is_hidden_and_refused() {
    let home = Home::new();
    let (menu, _other) = (Menu::added(&home, "sky", "", &["rain"]), Menu::added(&home, "sea", "", &["tide"]));
    home.ok("mcp use full");
    let server = home.serve("--allow-dangerous");
    let client = server.client(&home.token("bot", "write", "upstream:sea"));
    let is_kept_out = || {
        let wrapped = json!({ "name": "sky_rain", "arguments": {} });
        assert_eq!(client.call("tool_preflight", wrapped.clone()).record()["code"], "grant_missing");
        client.call("tool_execute", wrapped).expect("grant_missing");
        !is_shown(&client, "sky_rain") && outcome(&client, "sky_rain") == "grant_missing"
    };
    assert!(is_kept_out() && is_shown(&client, "sea_tide"));

    home.ok(call(&client, "sky_rain").any_text().split_once("can run: superagent ").unwrap().1);
    assert!(is_shown(&client, "sky_rain"));
    assert_eq!(facts(&client, "sky_rain")["tool"], "rain");
    let access = client.call("list_project_access", json!({})).record();
    assert_eq!(column(&access["services"], "service"), ["upstream:sea", "upstream:sky"]);

    assert_eq!(home.ok("mcp revoke bot upstream:sky")["revoked"], true);
    assert!(is_kept_out());
    home.ok("mcp grant bot Upstream:Sky --expires 0s");
    assert!(is_kept_out());
    assert!(!home.text("mcp connections list").contains("upstream:sky"));
    assert_eq!(menu.calls(), ["rain"]);

    let audit = home.ok("mcp audit --connection bot")["audit"].as_array().unwrap().clone();
    let recorded = |decision: fn(&str) -> bool| {
        audit.iter().any(|row| row["tool"] == "sky_rain" && decision(row["reason"].as_str().unwrap_or_default()))
    };
    assert!(recorded(|reason| reason == "grant_missing") && recorded(|reason| reason != "grant_missing"));
}

#[test]
fn a_tool_is_dangerous_unless_its_annotations_are_trusted() {
    let home = Home::new();
    let menu = Menu::added(&home, "sky", "", &["get", "seed"]);
    home.ok("mcp use full");
    let server = home.serve("");
    let [reader, writer] = ["read", "write"].map(|scope| server.client(&home.token(scope, scope, "upstream:sky")));
    let outcomes = |client| ["sky_get", "sky_seed"].map(|tool| outcome(client, tool));
    assert_eq!(outcomes(&writer), ["yolo_off", "yolo_off"]);
    assert!(!is_shown(&writer, "sky_get"));

    home.ok("mcp configure sky --trust-annotations");
    assert_eq!(outcomes(&reader), ["ok", "yolo_off"]);
    home.ok("yolo scoped");
    assert_eq!(outcomes(&reader), ["ok", "insufficient_oauth_scope"]);
    home.ok("mcp configure sky --no-trust-annotations");
    assert_eq!(outcomes(&reader), ["insufficient_oauth_scope", "insufficient_oauth_scope"]);
    assert_eq!(outcomes(&writer), ["ok", "ok"]);
    assert_eq!(menu.calls(), ["get", "get", "get", "seed"]);
}

#[test]
fn with_ask_each_call_waits_for_the_owner() {
    let home = Home::new();
    let menu = Menu::added(&home, "sky", "", &["rain"]);
    let server = home.serve("--allow-dangerous");
    let client = server.client(&home.token("bot", "write", "upstream:sky --ask --expires 2h"));
    assert_contains!(home.text("mcp connections list"), "upstream:sky(ask) until ");
    let params = json!({ "name": "sky_rain", "arguments": { "city": "Oslo" } });
    let id = client.request("tools/call", params.clone())["result"]["_meta"]["superagent"]["approvalId"].clone();
    assert_contains!(home.text("mcp approvals"), "Oslo");
    assert!(menu.calls().is_empty());

    home.ok(&format!("mcp approvals approve {id}"));
    assert_eq!(outcome(&client, "sky_rain"), "approval_required", "other arguments");
    client.request("tools/call", params.clone());
    client.request("tools/call", params);
    assert_eq!(menu.calls(), ["rain"]);

    for (wrong, code) in [
        ("upstream:sky --ask read", 2),
        ("upstream:sky --capabilities read", 2),
        ("demo --ask", 2),
        ("upstream:ski", 4),
    ] {
        assert_eq!(home.json(&format!("mcp grant bot {wrong}")).0, code, "{wrong}");
    }
}

#[test]
fn consent_offers_upstreams_unticked_and_carries_their_grants_over() {
    let home = Home::new();
    let _menus = ["sea", "sky"].map(|name| Menu::added(&home, name, "", &["rain"]));
    let server = home.serve("--allow-dangerous");
    let approve = |ticked: &[(&str, &str)]| {
        let sign_in = SignIn::new(&server);
        assert!(!sign_in.open().html.contains("upstream:"));
        let page = sign_in.unlock(&home);
        assert_contains!(page.html, "It runs with your rights");
        assert!(page.values("service").is_empty());
        let answer = page.submit(&[ticked, &[("decision", "approve")]].concat());
        let tokens = sign_in.redeem(&answer.redirect_query()["code"], SignIn::VERIFIER);
        (tokens.connection(), ["sea_rain", "sky_rain"].map(|tool| outcome(&server.client(tokens.access()), tool)))
    };
    assert_eq!(approve(&[]).1, ["grant_missing", "grant_missing"]);
    let (first, outcomes) =
        approve(&[("service", "upstream:sky"), ("ask_service", "upstream:sky"), ("service", "upstream:gone")]);
    assert_eq!(outcomes, ["grant_missing", "approval_required"]);
    let again = [("carry_over", &*first), ("service", "upstream:sky"), ("service", "upstream:sea")];
    assert_eq!(approve(&again).1, ["ok", "approval_required"]);
}

#[test]
fn revoking_a_connection_ends_its_own_process() {
    let home = Home::new();
    let menu = Menu::added(&home, "sky", "--interactive", &["rain"]);
    let server = home.serve("--allow-dangerous");
    let [kept, revoked] = ["kept", "revoked"].map(|name| {
        call(&server.client(&home.token(name, "write", "upstream:sky")), "sky_rain").text();
        menu.starts().pop().unwrap()
    });
    home.ok("mcp connections revoke revoked");
    eventually(|| (!is_running(&revoked)).then_some(()));
    assert!(is_running(&kept));
}

#[test]
fn listing_starts_nothing_and_the_gateway_list_stays_as_it_was() {
    let home = Home::new();
    let server = home.serve("--allow-dangerous");
    let client = server.client(&home.token("bot", "write", "demo"));
    let list = || client.send("tools/list", json!({})).bytes().unwrap();
    let before = list();
    let menu = Menu::added(&home, "sky", "", &["rain"]);
    let starts = menu.starts();
    home.ok("mcp grant bot upstream:sky");
    assert_eq!(list(), before);

    home.ok("mcp use full");
    assert!(is_shown(&client, "sky_rain") && is_shown(&home.owner(&home.serve("")), "sky_rain"));
    for method in ["resources/list", "resources/templates/list", "prompts/list"] {
        assert!(client.request(method, json!({}))["result"].is_object());
    }
    assert_eq!(column(&home.ok("mcp ls")["upstreams"], "id"), ["sky"]);
    home.ok("mcp stats sky");
    assert_eq!(menu.starts(), starts);
}

fn files_with(folder: &Path, secret: &str) -> Vec<String> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let found = entries.flat_map(|path| match std::fs::read(&path) {
        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(secret) => vec![path.display().to_string()],
        Err(_) if path.is_dir() => files_with(&path, secret),
        _ => Vec::new(),
    });
    found.collect()
}

#[test]
fn variables_and_headers_reach_the_upstream_and_no_file_or_listing() {
    let (home, far) = (Home::new(), Home::new());
    let (_far_server, far_client) = far.serve_open();
    let menu = Menu::new(&home, "sky", &["rain"]);
    let server = home.serve("--allow-dangerous");
    let secrets = ["typed-secret", "inherited-secret", "argument-secret", &far_client.token];
    let mut printed = String::new();
    for verb in [
        format!(
            "mcp add sky --env A=typed-secret --env B {} {} argument-secret",
            Menu::program().display(),
            menu.file.display()
        ),
        format!("mcp add-http far {} --header 'Authorization: Bearer ${{env:C}}'", far_client.url),
    ] {
        let output = home.command(&verb).env("B", secrets[1]).env("C", secrets[3]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        printed += &format!("{output:?}");
    }
    let owner = home.owner(&server);
    let env = &facts(&owner, "sky_rain")["env"];
    assert_eq!((&env["A"], &env["B"], &env["C"]), (&json!(secrets[0]), &json!(secrets[1]), &json!(null)));
    assert_contains!(call(&owner, "far_superagent_list_projects").text(), far.demo.display());

    printed.extend(
        ["mcp list", "mcp stats", "mcp audit", "mcp refresh"].map(|verb| home.text(verb) + &home.ok(verb).to_string()),
    );
    for secret in secrets {
        assert!(!printed.contains(secret), "{printed}");
        assert_eq!(files_with(&home.state, secret), [""; 0]);
    }
}
