//! Brain: a connection's own files and tasks.

mod files;
mod jobs;
mod owner;
mod publish;
mod tasks;

use serde_json::{Value, json};

use crate::support::{Client, Home, Http, Reply, Server};

/// Of `abc`, from FIPS 180-2.
const ABC_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

trait Brain: Client {
    #[track_caller]
    fn brain(&self, action: &str, arguments: Value) -> Reply {
        self.call("brain", with(&arguments, json!({ "action": action })))
    }

    #[track_caller]
    fn does(&self, action: &str, arguments: Value) -> Value {
        self.brain(action, arguments).record()
    }

    #[track_caller]
    fn store(&self, path: &str, content: &str) -> Value {
        self.does("write", json!({ "filePath": path, "content": content, "overwrite": true }))
    }
}

impl<T: Client> Brain for T {}

fn with(base: &Value, more: Value) -> Value {
    [base, &more].into_iter().flat_map(|part| part.as_object().unwrap().clone()).collect()
}

fn as_agent(task: &Value, agent: &str) -> Value {
    json!({ "taskId": task["taskId"], "agentId": agent, "agentCredential": task["credentials"][agent] })
}

/// A connection with a Brain, that may do all that a job needs in `demo`.
fn connect(home: &Home, server: &Server, name: &str) -> Http {
    let client = server.client(&home.token(name, "write", "demo --capabilities read,write,execute"));
    home.ok(&format!("mcp grant {name} brain"));
    client
}

fn serve(home: &Home) -> (Server, Http) {
    let server = home.serve("--allow-dangerous --rate-limit 0");
    let client = connect(home, &server, "bot");
    (server, client)
}
