//! Two replicas, each with a state folder of its own, behind one URL and in front of an SSH project.

use std::net::TcpListener;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::scope;

use serde_json::{Value, json};

use super::haproxy::Haproxy;
use crate::assert_contains;
use crate::support::{Client, Home, Http, Postgres, Reply, Server, SignIn, Tokens, column, eventually, http};
use crate::upstreams::menu::{Menu, facts, outcome};

struct Replicas {
    origin: String,
    _haproxy: Haproxy,
    servers: [Server; 2],
    homes: [Home; 2],
    postgres: Postgres,
}

impl Replicas {
    fn start() -> Self {
        let (postgres, homes) = (Postgres::start(), [Home::new(), Home::new()]);
        let [first, second] = &homes;
        let store = postgres.database();
        first.ok(&format!("--store {store} yolo scoped"));
        first.add_ssh_project("demo", &first.demo);
        for file in [".superagent-r/secret.key", ".ssh/known_hosts"] {
            second.write(second.path.join(file), std::fs::read(first.path.join(file)).unwrap());
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let servers = homes.each_ref().map(|home| {
            let mut serve =
                home.command(&format!("serve --json --port 0 -w demo --rate-limit 0 --public-url {origin}"));
            serve.env("SUPERAGENT_STORE", &store);
            Server::start(serve)
        });
        let haproxy = Haproxy::start(&first.path, listener, servers.each_ref().map(Server::port));
        Self { origin, _haproxy: haproxy, servers, homes, postgres }
    }

    fn client(&self, token: &str) -> Http {
        Http { url: format!("{}/mcp", self.origin), token: token.to_owned() }
    }

    fn statuses(&self, token: &str) -> [u16; 2] {
        self.servers.each_ref().map(|server| server.client(token).status())
    }

    /// The same client, at one replica.
    fn at(&self, replica: usize, sign_in: &SignIn) -> SignIn {
        SignIn { origin: self.servers[replica].at(""), query: sign_in.query.clone() }
    }

    /// Four times at each replica, all at once.
    fn race(&self, sign_in: &SignIn, ask: impl Fn(&SignIn) -> Tokens + Sync) -> Vec<Tokens> {
        let (start, clients) = (Barrier::new(8), [0, 1].map(|replica| self.at(replica, sign_in)));
        let run = |client| {
            start.wait();
            ask(client)
        };
        scope(|threads| {
            let racers: Vec<_> = clients.iter().cycle().take(8).map(|client| threads.spawn(|| run(client))).collect();
            racers.into_iter().map(|racer| racer.join().unwrap()).collect()
        })
    }
}

#[test]
fn oauth_holds_across_replicas() {
    let replicas = Replicas::start();
    let [first, second] = &replicas.homes;
    let sign_in = SignIn::new(&replicas.servers[0]);

    // Each step goes to the other replica than the one before.
    let approval_code = first.ok("mcp code")["approvalCode"].as_str().unwrap().to_owned();
    let mut page = replicas.at(1, &sign_in).open();
    page.origin = replicas.servers[0].at("");
    let mut page = page.submit(&[("bootstrap_code", &approval_code)]);
    page.origin = replicas.servers[1].at("");
    let tokens = replicas.at(0, &sign_in).redeem(&page.approve(), SignIn::VERIFIER);
    let tokens = replicas.at(1, &sign_in).refresh(&tokens);
    assert_contains!(replicas.servers[0].client(tokens.access()).read("README.md").text(), "# Demo");

    // A raced refresh token never forks its session.
    let renewed = replicas.race(&sign_in, |client| client.refresh(&tokens));
    assert!(renewed.iter().all(|it| it.field("refresh_token") == renewed[0].field("refresh_token")));
    assert_ne!(renewed[0].field("refresh_token"), tokens.field("refresh_token"));
    assert_eq!(replicas.statuses(renewed[7].access()), [200, 200]);

    // A raced code is redeemed once, and its reuse ends what came of it.
    let code = sign_in.code(second);
    let (won, lost): (Vec<_>, Vec<_>) = (replicas.race(&sign_in, |client| client.redeem(&code, SignIn::VERIFIER)))
        .into_iter()
        .partition(|tokens| tokens.0["access_token"].is_string());
    assert!(won.len() == 1 && lost.iter().all(|tokens| tokens.0["error"] == "invalid_grant"), "{won:?} {lost:?}");
    assert_eq!(replicas.statuses(won[0].access()), [401, 401]);

    // Through the proxy, which picks any replica while there is no token, and then keeps to the connection.
    let proxied = SignIn::at(&replicas.origin, &sign_in.query["client_id"]).with("scope", "mcp:tools mcp:tools:write");
    let mut proxied_tokens = proxied.complete(second);
    let started = replicas.client(proxied_tokens.access()).exec("echo kept");
    for _ in 0..6 {
        proxied_tokens = proxied.refresh(&proxied_tokens);
        assert_contains!(read_output(&replicas.client(proxied_tokens.access()), &started).text(), "kept");
    }

    // An upstream that was added at one is served by the other.
    let _menu = Menu::added(first, "sky", "", &["rain"]);
    second.ok(&format!("mcp grant {} upstream:sky", proxied_tokens.connection()));
    let at_second = replicas.servers[1].client(proxied_tokens.access());
    assert_eq!(facts(&at_second, "sky_rain")["tool"], "rain");
    first.ok(&format!("mcp revoke {} upstream:sky", proxied_tokens.connection()));
    assert_eq!(outcome(&at_second, "sky_rain"), "grant_missing");

    // A revocation at one holds at the other from the very next call.
    first.ok(&format!("mcp revoke {} demo", tokens.connection()));
    assert_ne!(replicas.servers[1].client(tokens.access()).read("README.md").code(), "ok");
    assert_eq!(replicas.statuses(tokens.access()), [200, 200]);
    second.ok(&format!("mcp connections revoke {}", tokens.connection()));
    assert_eq!(replicas.statuses(tokens.access()), [401, 401]);
}

fn read_output(client: &Http, started: &Reply) -> Reply {
    client.call("process", json!({ "action": "read", "commandId": started.meta("commandId"), "offsetBytes": 0 }))
}

/// Whether a write was acknowledged.
fn try_write(client: &Http, path: &str) -> bool {
    let arguments = json!({ "files": [{ "filePath": path, "content": "x" }] });
    let params = json!({ "name": "superagent_write_files", "arguments": arguments });
    let sent =
        client.post().json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })).send();
    sent.and_then(|response| response.json::<Value>())
        .is_ok_and(|it| it["result"].is_object() && it["result"]["isError"] != true)
}

#[test]
fn a_connection_keeps_to_its_replica_and_outlives_it() {
    let mut replicas = Replicas::start();
    let token = replicas.homes[0].token("bot", "write", "demo --capabilities read,write,execute");
    let client = replicas.client(&token);
    let (started, edit) = (client.exec("echo kept"), client.replace("README.md", "Demo", "Mine"));
    let restore = json!({ "action": "restore", "id": edit.meta("checkpointId") });
    let has_it = |server: &Server| read_output(&server.client(&token), &started).code() == "ok";
    let own = replicas.servers.iter().position(has_it).unwrap();
    let elsewhere = replicas.servers[1 - own].client(&token);
    assert_contains!(read_output(&elsewhere, &started).expect("not_found"), "another replica");
    assert_contains!(elsewhere.call("checkpoints", restore.clone()).expect("not_found"), "You have no checkpoint");
    client.call("checkpoints", restore).text();
    assert_eq!(replicas.homes[0].read("README.md"), "# Demo\n");

    let (done, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = |worker: usize| {
        let paths = (0..500).map(|turn| format!("w{worker}-{turn}.txt")).take_while(|_| !is_over.load(SeqCst));
        let acknowledged = paths.filter(|path| try_write(&client, path));
        acknowledged.inspect(|_| _ = done.fetch_add(1, SeqCst)).collect::<Vec<_>>()
    };
    let acknowledged: Vec<_> = scope(|threads| {
        let workers = [0, 1, 2, 3].map(|worker| threads.spawn(move || work(worker)));
        eventually(|| (done.load(SeqCst) >= 8).then_some(()));
        replicas.servers[own].process.kill().unwrap();
        let before = done.load(SeqCst);
        eventually(|| (done.load(SeqCst) >= before + 12).then_some(()));
        is_over.store(true, SeqCst);
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let recorded = column(&replicas.homes[1 - own].ok("mcp audit --connection bot --limit 5000")["audit"], "subject");
    for path in &acknowledged {
        assert!(recorded.contains(path) && replicas.homes[0].read(path) == "x", "{path}");
    }
    read_output(&client, &started).expect("not_found");
}

#[test]
fn with_the_database_down_calls_are_refused_and_then_recover() {
    let replicas = Replicas::start();
    let home = &replicas.homes[0];
    let token = home.token("bot", "write", "demo --capabilities read,write");
    let (client, stdio) = (replicas.client(&token), replicas.homes[1].stdio("-w demo"));
    assert!(try_write(&client, "before.txt"));
    assert_contains!(stdio.read("before.txt").text(), "x");

    replicas.postgres.stop();
    // Not 401, which would make a client throw its token away.
    assert_eq!(replicas.statuses(&token), [503, 503]);
    assert!(!try_write(&client, "during.txt") && !home.demo.join("during.txt").exists());
    let refused = stdio.request("tools/call", json!({ "name": "superagent_list_projects", "arguments": {} }));
    assert!(refused["result"]["isError"] == true || refused["error"].is_object(), "{refused}");
    let registration = json!({ "redirect_uris": [SignIn::REDIRECT] });
    let registered = http().post(format!("{}/oauth/register", replicas.origin)).json(&registration).send().unwrap();
    assert_eq!(registered.status(), 503);

    replicas.postgres.restart();
    assert_eq!(replicas.statuses(&token), [200, 200]);
    assert!(try_write(&client, "after.txt"));
    assert_contains!(stdio.read("after.txt").text(), "x");
    let recorded = column(&home.ok("mcp audit --connection bot")["audit"], "subject");
    assert!(recorded.contains(&"before.txt".into()) && recorded.contains(&"after.txt".into()), "{recorded:?}");
}
