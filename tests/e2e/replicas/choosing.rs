//! `--store`, `store copy`, and the databases that are refused.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::assert_contains;
use crate::support::{Client, Home, Postgres, Server, column};

/// The message of a command that has to fail with `code`.
#[track_caller]
fn refusal(home: &Home, arguments: &str, code: &str) -> String {
    let (_, line) = home.json(arguments);
    assert_eq!(line["code"], code, "{line}");
    assert!(!line.to_string().contains("sesame"), "{line}");
    line["error"].as_str().unwrap().to_owned()
}

#[test]
fn a_store_moves_to_postgres_and_back() {
    let (postgres, home) = (Postgres::start(), Home::new());
    let url = postgres.database();
    let (server, client) = home.serve_open();
    client.write("a.txt", "one").text();
    let token = home.token("bot", "read", "demo");
    assert_contains!(refusal(&home, &format!("--store {url} status"), "store_in_use"), "superagent stop");
    drop(server);
    let listed = || ["mcp connections list", "mcp project list"].map(|verb| home.ok(verb));
    let before = listed();

    assert_contains!(refusal(&home, &format!("store copy {url} sqlite --replace"), "invalid_arguments"), "is empty");
    refusal(&home, "store copy sqlite SQLite", "invalid_arguments");
    let mut copy = home.command("store copy sqlite -").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    write!(copy.stdin.take().unwrap(), "\u{feff}{url}\r\n").unwrap();
    assert_contains!(String::from_utf8(copy.wait_with_output().unwrap().stdout).unwrap(), "to postgres://gateway@127");
    refusal(&home, &format!("store copy sqlite {url}"), "already_exists");
    let alias = url.replace("127.0.0.1", "localhost");
    assert_contains!(refusal(&home, &format!("store copy {url} {alias} --replace"), "invalid_arguments"), "one store");
    assert_eq!(home.ok("store status")["store"], "sqlite");

    // Named once, it holds for every process of the folder.
    assert_contains!(home.ok(&format!("--store {url} store status"))["store"], "postgres://gateway@127");
    assert_eq!(listed(), before);
    let log = home.path.join("log");
    let mut serve = home.command("serve --json --port 0 --allow-dangerous");
    serve.env("SUPERAGENT_LOG", "trace").env("SUPERAGENT_STORE", &url).stderr(std::fs::File::create(&log).unwrap());
    let server = Server::start(serve);
    assert_contains!(server.client(&token).read("a.txt").text(), "one");
    assert!(!server.client(&client.token).exec("env").text().contains("sesame"));
    home.ok("mcp connections revoke bot");
    assert_eq!(Postgres::sql(&url, "SELECT name FROM connections WHERE revoked_at IS NOT NULL"), "bot");
    let help = home.command("--help").env("SUPERAGENT_STORE", &url).output().unwrap().stdout;
    let audit = home.ok("mcp audit");
    let files = [log, home.state.join("store.url")].map(|file| std::fs::read(file).unwrap());
    for written in files.into_iter().chain([help, audit.to_string().into(), home.json("doctor").1.to_string().into()]) {
        assert!(!String::from_utf8_lossy(&written).contains("sesame"));
    }
    assert!(column(&audit["audit"], "subject").contains(&"a.txt".into()));
    drop(server);

    assert_eq!(home.ok(&format!("store copy {url} sqlite --replace"))["rows"]["projects"], 1);
    postgres.stop();
    refusal(&home, "mcp project list", "store_unavailable");
    let server = home.serve("--store sqlite");
    assert_eq!([&token, &client.token].map(|token| server.client(token).status()), [401, 200]);
}

#[test]
fn a_database_that_cant_be_trusted_is_refused_with_the_reason() {
    let ((postgres, certificate), home, other) = (Postgres::with_tls(), Home::new(), Home::new());
    let (url, trusting) = (postgres.database(), format!("?sslrootcert={}", certificate.display()));
    let by_name = url.replace("127.0.0.1", "localhost");
    for (store, code, why) in [
        (url.replace("open-", "shut-"), "store_unavailable", "password authentication failed"),
        (url.replace("open-", "open@"), "usage", "%40"),
        (url.replace("postgres:", "mysql:"), "usage", "postgres://"),
        (format!("{url}x"), "store_unavailable", "does not exist"),
        (format!("{by_name}?sslmode=require"), "store_unavailable", "certificate"),
        (format!("{url}{trusting}"), "store_unavailable", "not valid for name"),
        (format!("{url}?options=-cdefault_transaction_read_only%3Don"), "store_unavailable", "does not allow writes"),
    ] {
        assert_contains!(refusal(&home, &format!("--store '{store}' status"), code), why);
    }
    assert_eq!(home.ok("store status")["store"], "sqlite");
    home.ok(&format!("--store '{by_name}{trusting}' yolo scoped"));

    // With no key, and then with one of its own.
    assert_contains!(refusal(&other, &format!("--store {url} status"), "store_key_mismatch"), "secret.key");
    assert!(!other.state.join("secret.key").exists());
    other.ok("status");
    refusal(&other, &format!("--store {url} status"), "store_key_mismatch");

    let server = home.serve(&format!("--store {url} --mcp-auth static-bearer"));
    let client = server.client(server.field("token"));
    client.read("README.md").text();

    // A session that stops answering costs its call, and no more.
    let mut psql = Postgres::psql(&url).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(psql.stdin.as_ref().unwrap(), "BEGIN; LOCK connections; SELECT 1;").unwrap();
    BufReader::new(psql.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert_eq!(client.status(), 503);
    psql.wait().unwrap();
    client.read("README.md").text();

    // What a newer release's migration does, under a running replica.
    Postgres::sql(&url, "UPDATE superagent_format SET format = 999; UPDATE policy SET revision = revision + 1");
    client.read("README.md").expect("internal_error");
    drop(server);
    assert_contains!(refusal(&home, "status", "store_too_new"), "format 999");
    assert_eq!(Postgres::sql(&url, "SELECT format FROM superagent_format"), "999");
}
