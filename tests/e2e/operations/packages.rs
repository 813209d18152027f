//! The tarball and the .deb, made from the test build. `tests/install` covers `cargo install`.

use std::path::Path;

use super::{built_binary, output};
use crate::assert_contains;
use crate::support::{Client, Home, Server};

fn check_installed(home: &Home, prefix: &Path, zsh_folder: &str) {
    let mut serve = home.program(prefix.join("bin/superagent"));
    serve.args(["serve", "--json", "--port", "0", "--mcp-auth", "static-bearer", "--allow-dangerous"]);
    let server = Server::start(serve);
    let client = server.client(server.field("token"));
    assert_contains!(client.read("README.md").text(), "# Demo");
    assert_contains!(client.exec("echo $((6 * 7))").text(), "42");

    let share = prefix.join("share");
    let zsh = format!("zsh/{zsh_folder}/_superagent");
    for script in ["bash-completion/completions/superagent", "fish/vendor_completions.d/superagent.fish", &zsh] {
        assert_contains!(home.read(share.join(script)), "allow-dangerous");
    }
    for (page, said) in [("superagent", "MCP endpoint"), ("superagent-core-restart", "--force")] {
        assert_contains!(
            output(home.program("man").arg("-M").arg(share.join("man")).arg(page).env("MANWIDTH", "200")),
            said
        );
    }
}

#[test]
fn each_package_serves_a_repository_outside_the_checkout() {
    let home = Home::new();
    let mut package = home.program(concat!(env!("CARGO_MANIFEST_DIR"), "/../gateway/cli/package"));
    let made = output(package.args(["--fast", "--out", "../../the packages", "--binary"]).arg(built_binary(&home)));
    let [tarball, deb] = made.lines().collect::<Vec<_>>()[..] else { panic!("{made}") };

    let (local, root) = (home.path.join(".local"), home.path.join("root"));
    std::fs::create_dir(&local).unwrap();
    output(home.program("tar").args(["--strip-components=1", "-xzf", tarball]).current_dir(&local));
    check_installed(&home, &local, "site-functions");

    assert_contains!(output(home.program("dpkg-deb").args(["--field", deb, "Depends"])), "libc6 (>= ");
    output(home.program("dpkg-deb").args(["--extract", deb]).arg(&root));
    check_installed(&home, &root.join("usr"), "vendor-completions");
}
