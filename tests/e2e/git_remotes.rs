//! Fetch and push over HTTP, against `git http-backend` on a loopback port.

use std::fs;

use serde_json::json;

use super::PLACE;
use crate::assert_contains;
use crate::support::{Client, Home, Http, Place, Reply, Server, eventually};

/// Serves the repositories in the home to two accounts, and notes in `~/heard` what happens. While `~/hold`
/// exists it keeps a pack back, and with `~/broken` it then sends none.
const REMOTE: &str = r#"
import base64, http.server, json, os, select, subprocess
os.chdir(os.environ['HOME'])
def note(line):
    with open('heard', 'a') as heard: heard.write(line + '\n')
class Remote(http.server.BaseHTTPRequestHandler):
    def answer(self, status, headers=(), body=b''):
        self.send_response(status)
        for header in [*headers, ('Content-Length', len(body))]: self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)
    def do_GET(self):
        asked = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        user, _, password = base64.b64decode(self.headers.get('Authorization', '')[6:]).decode().partition(':')
        if (user, password) not in [('alice', 'apple'), ('bob', 'berry')]:
            return self.answer(401, [('WWW-Authenticate', 'Basic realm="git"')])
        path, _, query = self.path.partition('?')
        if path.endswith('receive-pack'): note(' '.join(['push by', user, *self.headers.get_all('X-Team', [])]))
        if b'want ' in asked:
            note('download')
            while os.path.exists('hold'):
                if select.select([self.connection], [], [], 0.02)[0]: return note('hung up')
            if os.path.exists('broken'): return self.answer(500)
        variables = dict(os.environ, GIT_PROJECT_ROOT=os.getcwd(), GIT_HTTP_EXPORT_ALL='1', REMOTE_USER=user,
            PATH_INFO=path, QUERY_STRING=query, REQUEST_METHOD=self.command,
            CONTENT_TYPE=self.headers.get('Content-Type', ''))
        said = subprocess.run(['git', 'http-backend'], input=asked, capture_output=True, env=variables).stdout
        head, _, body = said.partition(b'\r\n\r\n')
        self.answer(200, [line.split(': ', 1) for line in head.decode().split('\r\n')], body)
    do_POST = do_GET
    def log_message(*_): pass
server = http.server.ThreadingHTTPServer(('127.0.0.1', 0), Remote)
print(json.dumps({'ok': True, 'host': '127.0.0.1:%d' % server.server_port}), flush=True)
server.serve_forever()
"#;

/// `demo` has one commit and an empty remote. The owner's credential store has Alice first, then Bob.
struct Scene {
    client: Http,
    gateway: Server,
    remote: Server,
    home: Home,
}

#[track_caller]
fn shell(home: &Home, remote: &Server, script: &str) -> String {
    let output = home.program("sh").args(["-ec", script]).env("HOST", remote.field("host")).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

impl Scene {
    /// `user` is what the remote's URL has before the host.
    fn new(user: &str) -> Self {
        let home = Home::on(PLACE);
        let mut python = home.program("python3");
        python.args(["-c", REMOTE]);
        let remote = Server::start(python);
        let setup = format!(
            "git config --global user.name Olive; git config --global user.email olive@example.com
             git config --global credential.helper store; touch ~/heard
             printf 'http://%s@%s\\n' alice:apple $HOST bob:berry $HOST > ~/.git-credentials
             git init -qb main --bare ~/remote.git; git remote add origin http://{user}$HOST/remote.git
             git add .; git commit -qm First"
        );
        shell(&home, &remote, &setup);
        if PLACE == Place::Ssh {
            home.ok("mcp project pin demo");
        }
        let mut serve = home.command("serve --json --port 0 --allow-dangerous --rate-limit 0");
        serve.env("GIT_CONFIG_SYSTEM", home.path.join("system"));
        let gateway = Server::start(serve);
        let client = gateway.client(&home.token("bot", "write", "demo --capabilities read,write,git,push"));
        Self { client, gateway, remote, home }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        shell(&self.home, &self.remote, script)
    }

    #[track_caller]
    fn git(&self, action: &str) -> Reply {
        self.client.call("git_action", json!({ "action": action }))
    }

    fn heard(&self) -> String {
        self.home.read(self.home.path.join("heard"))
    }

    /// Leaves the remote holding back a pack, with no call waiting for it.
    fn abandon_a_fetch(&self) {
        self.sh("git init -qb main ~/other; cd ~/other; git commit -q --allow-empty -m Theirs
                 git push -q ~/remote.git main; touch ~/hold");
        let fetch = json!({ "name": "superagent_git_action", "arguments": { "action": "fetch" } });
        let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
        std::thread::scope(|scope| {
            let call = scope.spawn(|| self.client.request("tools/call", fetch));
            eventually(|| self.heard().contains("download").then_some(()));
            self.client.post().json(&cancel).send().unwrap();
            assert_eq!(call.join().unwrap()["error"]["code"], -32800);
        });
    }
}

#[test]
fn a_download_outlives_its_call_and_the_next_call_joins_it() {
    let scene = Scene::new("");
    scene.abandon_a_fetch();
    let calls = || {
        let entries = fs::read_dir(scene.home.state.join("workspace/git")).unwrap().flatten();
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("call-")).count()
    };
    eventually(|| (calls() == 0).then_some(()));
    std::thread::scope(|scope| {
        let call = scope.spawn(|| scene.git("fetch").text());
        eventually(|| (calls() > 0).then_some(()));
        scene.sh("rm ~/hold");
        assert_contains!(call.join().unwrap(), "origin/main is at");
    });
    assert_eq!(scene.sh("git log --format=%s origin/main"), "Theirs");
    assert_eq!(scene.heard(), "download\n");
}

#[test]
fn a_failure_in_the_background_is_reported_once() {
    let scene = Scene::new("");
    scene.abandon_a_fetch();
    scene.sh("touch ~/broken; rm ~/hold");
    assert_contains!(scene.git("fetch").expect("command_failed"), "in the background failed");
    scene.sh("rm ~/broken");
    assert_contains!(scene.git("fetch").text(), "origin/main is at");
}

#[test]
fn a_download_ends_with_a_gateway_that_is_killed() {
    let mut scene = Scene::new("");
    scene.abandon_a_fetch();
    scene.gateway.process.kill().unwrap();
    eventually(|| scene.heard().contains("hung up").then_some(()));
}

#[test]
fn a_push_goes_out_as_the_user_that_the_url_names() {
    for (user, pinned, account) in [("bob@", "bob@", "bob"), ("bob:wrong@", "bob@", "bob"), ("ghp_abc@", "", "alice")] {
        let scene = Scene::new(user);
        assert_contains!(scene.git("push").text(), format!("to http://{pinned}127.0.0.1:"));
        assert_eq!(scene.heard(), format!("push by {account}\n"));
    }
}

#[test]
fn the_owners_settings_for_the_projects_folder_count_once_and_the_repositorys_never() {
    let scene = Scene::new("");
    scene.sh(r#"git config -f ~/system credential.helper '!echo system >> ~/helped; :'
        git config --global credential.helper '!echo global >> ~/helped; :'
        git config --global http.extraHeader 'X-Team: all'
        git config -f ~/work credential.helper store
        git config -f ~/work credential.http://$HOST.username bob
        git config -f ~/work http.extraHeader 'X-Team: work'
        git config -f ~/work url.http://$HOST/moved.git.insteadOf http://$HOST/remote.git
        mv ~/remote.git ~/moved.git
        git config credential.helper '!echo repository >> ~/helped; :'
        git config http.extraHeader 'X-Team: repository'"#);
    // An SSH project has no folder on this machine for a rule to match.
    let rule = if PLACE == Place::Ssh { "include" } else { "includeIf.gitdir:~/code/" };
    scene.sh(&format!("git config --global '{rule}.path' ~/work"));
    scene.git("push").text();
    assert_eq!(scene.heard(), "push by bob all work\n");
    // Each is asked for a password, and then told that it worked.
    assert_eq!(scene.sh("cat ~/helped"), "system\nglobal\nsystem\nglobal");
    assert_contains!(scene.git("fetch").text(), "Nothing is new");
}
