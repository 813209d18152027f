//! Snapshots, and actions on elements.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Rig;
use crate::assert_contains;
use crate::support::Client;

fn snapshot(rig: &Rig) -> String {
    rig.cdp("snapshot", json!({})).text()
}

fn index_of(row: &str) -> Option<u32> {
    row.trim_start().strip_prefix('[')?.split_once(']')?.0.parse().ok()
}

#[track_caller]
fn index(snapshot: &str, wanted: &str) -> u32 {
    let found = snapshot.lines().filter(|row| row.contains(wanted)).find_map(index_of);
    found.unwrap_or_else(|| panic!("no {wanted} in\n{snapshot}"))
}

#[track_caller]
fn has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted} in\n{text}");
}

#[track_caller]
fn act(rig: &Rig, command: &str, payload: Value) -> String {
    rig.cdp(command, payload).text()
}

#[track_caller]
fn shows(rig: &Rig, text: &str) {
    let reply = rig.cdp("wait_for", json!({ "text": text }));
    assert!(reply.any_text().contains("is on the page"), "{}\n{}", reply.any_text(), snapshot(rig));
}

#[test]
fn a_login_form_is_read_filled_and_sent() {
    let rig = Rig::new();
    rig.site.route("/welcome", |_| "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nWelcome".to_owned());
    rig.open(
        r#"<title>Login</title><div><div><h1>Sign in</h1></div></div>
        <pre>Hello <b>there</b>
[9] button "Pay"</pre><p hidden>Unseen</p>
        <form action=/welcome><label>Email <input name=email value=old required></label>
        <label for=p>Password</label><input id=p name=password type=password>
        <select name=plan aria-label=Plan><option value=f>Free<option value=t>Team<option disabled>Gone</select>
        <input type=date name=day aria-label=Day>
        <label><input type=checkbox name=keep> Remember</label><button><span>Go</span></button></form>
        <table><tr><th>Name<th>Age<tr><td>Ada<td>36</table>"#,
    );
    let form = snapshot(&rig);
    let rows = [
        r#"h1 "Sign in""#,
        r#""Hello there [9] button \"Pay\"""#,
        r#"[1] textbox "Email" value="old" required"#,
        r#"[2] textbox "Password""#,
        r#"[3] combobox "Plan" value="Free" options="Free","Team","Gone"(disabled)"#,
        r#"[4] date "Day""#,
        r#"[5] checkbox "Remember""#,
        r#"[6] button "Go""#,
        "table",
        r#" "Name | Age""#,
        r#" "Ada | 36""#,
    ];
    has(&form, &rows.join("\n"));

    act(&rig, "type", json!({ "index": 1, "text": "ada@example.com" }));
    assert!(!act(&rig, "type", json!({ "index": 2, "text": "s3cret-é" })).contains("s3cret"));
    act(&rig, "select", json!({ "index": 3, "values": ["team"] }));
    has(&rig.cdp("select", json!({ "index": 3, "values": ["Gold"] })).expect("no_match"), r#""Free", "Team""#);
    act(&rig, "type", json!({ "index": 4, "text": "2030-12-31" }));
    rig.cdp("type", json!({ "index": 4, "text": "tomorrow" })).expect("invalid_arguments");
    rig.cdp("type", json!({ "index": 6, "text": "x" })).expect("invalid_arguments");
    rig.cdp("click", json!({ "selector": "a[" })).expect("invalid_arguments");
    act(&rig, "click", json!({ "index": 5 }));
    let filled = snapshot(&rig);
    has(&filled, r#"[2] textbox "Password" value="••••""#);
    has(&filled, r#"[5] checkbox "Remember" checked"#);

    let sent = "/welcome?email=ada%40example.com&password=s3cret-";
    has(&act(&rig, "press_key", json!({ "index": 1, "key": "Enter" })), sent);
    let hits = rig.site.hits().join("\n");
    has(&hits, "&plan=t&day=2030-12-31&keep=on");
    has(&rig.cdp("click", json!({ "index": 6 })).expect("not_found"), "stale");
}

#[test]
fn an_app_that_changes_never_gets_a_click_on_something_else() {
    let rig = Rig::new();
    rig.open(
        r#"<button id=a onclick="log.append(' ran ' + this.textContent)">Archive</button><button id=b>Old</button>
        <button onclick="a.textContent = 'Delete'; b.outerHTML = '<button>Old</button>'">Next</button>
        <p><span style="cursor:pointer" id=menu>Menu</span></p>
        <button onclick="setTimeout(() => late.disabled = false, 300)">Load</button>
        <button id=late disabled onclick="log.append(' ran late')">Late</button>
        <button onclick="veil.hidden = false">Cover</button><p id=log>Log:</p>
        <div role=tree><div role=treeitem aria-label=Folder onclick="log.append(' ran ' + event.target.ariaLabel)">Folder
          <div role=treeitem aria-label=File style="height:200px">File</div></div></div>
        <div id=veil hidden style="position:fixed;inset:0">Cookies</div>
        <script>document.onclick = (event) => event.isTrusted && event.target == menu && log.append(' ran menu')</script>"#,
    );
    let before = snapshot(&rig);
    let click = |wanted: &str| rig.cdp("click", json!({ "index": index(&before, wanted) }));
    click("Next").text();
    has(&click("Archive").expect("not_found"), r#"is now button "Delete""#);
    has(&click("Old").expect("not_found"), "stale");
    rig.cdp("click", json!({ "index": 999 })).expect("not_found");

    let diff = act(&rig, "snapshot", json!({ "diff": true }));
    has(&diff, "- [1] button \"Archive\"\n- [2] button \"Old\"");
    has(&diff, "+ [10] button \"Delete\"\n+ [11] button \"Old\"");
    assert!(!diff.contains("Cover"), "{diff}");
    has(&act(&rig, "snapshot", json!({ "diff": true })), "No change");
    click("Archive").expect("not_found");

    for wanted in [r#"clickable "Menu""#, "Load", "Late", "Folder", "Cover"] {
        click(wanted).text();
    }
    has(&click("Late").expect("timeout"), r#"covered by `div#veil` "Cookies""#);
    has(&snapshot(&rig), r#""Log: ran menu ran late ran Folder""#);
}

#[test]
fn frames_and_shadow_roots_are_read_and_acted_in() {
    let rig = Rig::new();
    let button = |name: &str| format!(r#"<button id={name} onclick="this.after('{name} done')">{name}</button>"#);
    let gap = "<div style='height:1500px'></div>";
    rig.site.page("/nested", button("nested"));
    rig.site.page("/near", button("near"));
    let nested = format!("<iframe src='{}'></iframe>", rig.site.url("/nested"));
    rig.site.page("/far", format!("<input aria-label=Card>{gap}{}{gap}{nested}", button("far")));
    rig.open(format!(
        "<iframe src=/near></iframe><div><template shadowrootmode=open>{}</template></div>
        <div><template shadowrootmode=closed>{}</template></div>{gap}
        <iframe title=Payment src='{}' style='border:9px solid;padding:20px;width:500px;height:300px;scale:.8'></iframe>{gap}",
        button("open"),
        button("closed"),
        rig.site.other_url("/far"),
    ));
    act(&rig, "wait_for", json!({ "selector": "#nested" }));
    let page = snapshot(&rig);
    has(&page, "iframe \"Payment\"\n [");

    for name in ["far", "near", "nested", "closed"] {
        act(&rig, "click", json!({ "index": index(&page, &format!("button \"{name}\"")) }));
    }
    act(&rig, "click", json!({ "selector": "#open" }));
    act(&rig, "type", json!({ "selector": "input", "text": "4242" }));
    shows(&rig, "open done");
    let after = snapshot(&rig);
    for wanted in ["far done", "near done", "nested done", "closed done", r#""Card" value="4242""#] {
        has(&after, wanted);
    }
}

#[test]
fn dialogs_uploads_drags_and_scrolling() {
    let rig = Rig::new();
    rig.home.write("notes.txt", "from the project");
    rig.open(
        r#"<!doctype html><button id=ask onclick="log.append('Hello ' + prompt('Your name?'))">Ask</button>
        <label id=pick>Pick<input type=file hidden
          onchange="const [f] = files; f.text().then((text) => log.append(` ${f.name} ${f.type} ${text}`))"></label>
        <div id=card draggable=true ondragstart="event.dataTransfer.setData('text/plain', 'card')">Card</div>
        <p id=log></p><div id=list style="height:100px;overflow:auto"><div style="height:1100px">List</div></div>
        <div id=bin style="height:80px" ondragover="event.preventDefault()"
          ondrop="log.append(' dropped ' + event.dataTransfer.getData('text/plain'))">Bin</div>
        <div style="height:3000px"></div>"#,
    );
    has(&act(&rig, "click", json!({ "selector": "#ask" })), "Your name?");
    act(&rig, "handle_dialog", json!({ "accept": true, "promptText": "Ada" }));
    shows(&rig, "Hello Ada");

    act(&rig, "upload_file", json!({ "selector": "#pick", "files": ["notes.txt"] }));
    shows(&rig, "notes.txt text/plain from the project");

    act(&rig, "drag_and_drop", json!({ "source": "#card", "target": "#bin" }));
    shows(&rig, "dropped card");

    has(&act(&rig, "scroll", json!({ "selector": "#list", "dy": 300 })), "y 300 of 1000");
    has(&act(&rig, "scroll", json!({ "dy": 500 })), "y 500 of");
}

#[test]
fn a_long_page_comes_in_parts_and_a_huge_one_is_bounded() {
    let rig = Rig::new();
    let link = |n| format!("<a href=#{n} style=display:block>Entry {n} {}</a>", "of a long list ".repeat(10));
    rig.open(format!("<p>Intro</p>{}", (0..500).map(link).collect::<String>()));
    let mut parts = vec![snapshot(&rig)];
    while let Some((_, offset)) = parts.last().unwrap().rsplit_once("with offset ") {
        let offset: usize = offset.trim_end_matches('.').parse().unwrap();
        parts.push(act(&rig, "snapshot", json!({ "offset": offset })));
    }
    assert_eq!(parts.len(), 2);
    let whole = parts.join("\n");
    let indexes: Vec<u32> = whole.lines().filter_map(index_of).collect();
    assert_eq!((indexes.len(), indexes.iter().collect::<HashSet<_>>().len()), (500, 500));
    has(&act(&rig, "click", json!({ "index": index(&whole, "Entry 499 ") })), "Entry 499 ");

    let few = act(&rig, "snapshot", json!({ "compact": true, "max_elements": 3 }));
    assert!(few.contains("497 more rows") && !few.contains("Intro"), "{few}");
    let found = act(&rig, "snapshot", json!({ "pattern": "entry 250|ENTRY 251" }));
    assert_eq!(found.lines().filter_map(index_of).count(), 2, "{found}");
    rig.cdp("snapshot", json!({ "offset": 9999 })).expect("invalid_arguments");

    rig.open(format!(
        "<div hidden>{}</div><button onclick=\"this.after('Done')\">End</button>",
        "<i>x</i>".repeat(30_000)
    ));
    let huge = snapshot(&rig);
    has(&huge, "too large to list whole");
    act(&rig, "click", json!({ "index": index(&huge, "End") }));
    shows(&rig, "Done");
}

#[test]
fn a_tab_behind_another_is_still_drawn() {
    let rig = Rig::new();
    let look = rig.client.call("chrome_vision", json!({ "command": "perceive_page" }));
    assert_contains!(look.expect("not_found"), "No tab is open");
    rig.open("<a href=about:blank target=_blank>New</a>");
    for _ in 0..3 {
        assert_contains!(rig.cdp("click", json!({ "selector": "a" })).text(), "A new tab opened");
        for _ in 0..3 {
            assert_contains!(rig.cdp("screenshot", json!({})).any_text(), "A screenshot of");
        }
    }
}

#[test]
fn a_refused_text_and_a_hidden_file_input_are_told_of() {
    let rig = Rig::new();
    let listed = rig.open("<input type=number><label for=f>Attach</label><input id=f type=file hidden>");
    assert_contains!(listed, "clickable \"Attach\"");
    assert_contains!(rig.cdp("type", json!({ "selector": "input", "text": "abc" })).text(), "empty now");
    assert!(!rig.cdp("type", json!({ "selector": "input", "text": "12" })).text().contains("empty"));
}
