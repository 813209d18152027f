//! One owner at a time, and the credentials that say who is who.

use serde_json::json;

use super::{Brain, as_agent, serve, with};
use crate::support::{Home, column};

#[test]
fn a_task_passes_from_agent_to_agent_with_its_checkpoint() {
    let home = Home::new();
    let (_server, client) = serve(&home);
    client.brain("task.create", json!({ "title": "t", "agentIds": ["a", "A"] })).expect("invalid_arguments");
    let task = client.does("task.create", json!({ "title": "Fix it", "agentIds": ["a", "b", "c"] }));
    let [a, b, c] = ["a", "b", "c"].map(|agent| as_agent(&task, agent));
    let checkpoint = json!({ "note": "Half done", "nextStep": "Test", "artifactPaths": ["evidence/log"] });
    client.brain("task.claim", json!({ "taskId": task["taskId"] })).expect("invalid_arguments");
    client.brain("task.claim", with(&a, json!({ "agentId": "b" }))).expect("capability_denied");
    client.brain("task.checkpoint", with(&a, checkpoint.clone())).expect("capability_denied");
    client.does("task.claim", a.clone());
    client.brain("task.claim", b.clone()).expect("already_exists");
    client.brain("task.status", with(&b, json!({ "status": "completed" }))).expect("capability_denied");
    client.brain("task.checkpoint", with(&a, checkpoint.clone())).expect("not_found");
    client.store("evidence/log", "1");
    assert_eq!(client.does("task.checkpoint", with(&a, checkpoint))["checkpoint"]["artifacts"][0]["intact"], true);

    client.brain("task.handoff", with(&a, json!({ "toAgent": "d" }))).expect("not_found");
    assert_eq!(client.does("task.handoff", with(&a, json!({ "toAgent": "b" })))["status"], "pending");
    client.brain("task.resume", c.clone()).expect("already_exists");
    client.store("evidence/log", "2");
    let resumed = client.does("task.resume", b.clone())["checkpoint"].take();
    assert_eq!((&resumed["nextStep"], &resumed["artifacts"][0]["intact"]), (&json!("Test"), &json!(false)));
    client.does("task.transfer", with(&b, json!({ "toAgent": "c" })));
    client.brain("task.handoff", b).expect("capability_denied");
    let asked = client.does("task.cancel.request", a.clone());
    assert_eq!((&asked["status"], &asked["cancelRequested"]), (&json!("running"), &json!(true)));
    let done = client.does("task.status", with(&c, json!({ "status": "completed" })));
    assert_eq!(column(&done["history"], "agentId"), ["c", "a", "b", "b", "a", "a", "a", ""]);
    client.brain("task.claim", c).expect("invalid_arguments");
    let listed = |status: &str| client.does("task.list", json!({ "status": status }))["total"].take();
    assert_eq!([listed("completed"), listed("running")], [1, 0]);
}

#[test]
fn of_claims_at_once_in_two_processes_one_wins() {
    let home = Home::new();
    let (_first, client) = serve(&home);
    let second = home.serve("--allow-dangerous --rate-limit 0");
    let clients = [second.client(&client.token), client];
    let agents: Vec<_> = (0..12).map(|number| format!("agent-{number}")).collect();
    let task = clients[0].does("task.create", json!({ "title": "t", "agentIds": agents }));
    let replies = std::thread::scope(|scope| {
        let claims = agents.iter().zip(clients.iter().cycle()).map(|(agent, client)| (client, as_agent(&task, agent)));
        let claims: Vec<_> = claims.map(|(client, claim)| scope.spawn(|| client.brain("task.claim", claim))).collect();
        claims.into_iter().map(|claim| claim.join().unwrap()).collect::<Vec<_>>()
    });
    let won: Vec<_> = replies
        .iter()
        .filter(|reply| reply.code() != "already_exists")
        .map(|reply| reply.record()["owner"].take())
        .collect();
    assert_eq!(won, [clients[1].does("task.get", json!({ "taskId": task["taskId"] }))["owner"].take()]);
}

#[test]
fn credentials_are_rotated_revoked_and_recovered_and_never_stored() {
    let home = Home::new();
    let (server, client) = serve(&home);
    let task = client.does("task.create", json!({ "title": "t" }));
    let (id, first) = (json!({ "taskId": task["taskId"] }), as_agent(&task, "main"));
    let recovery = with(&id, json!({ "ownerRecoveryCredential": task["ownerRecoveryCredential"] }));
    let renew = |action: &str, arguments| {
        with(&id, json!({ "agentCredential": client.does(action, arguments)["agentCredential"] }))
    };
    let second = renew("task.credential.rotate", first.clone());
    client.brain("task.claim", first.clone()).expect("capability_denied");
    client.does("task.claim", second.clone());
    client.does("task.credential.revoke", recovery.clone());
    client.brain("task.claim", second.clone()).expect("capability_denied");
    assert_eq!(client.does("task.credential.status", id.clone())["agents"][0]["state"], "revoked");
    assert_eq!(client.does("task.status", id.clone())["owner"], json!(null));

    client.brain("task.credential.recover", recovery.clone()).expect("invalid_arguments");
    let recovery = with(&recovery, json!({ "confirm": true }));
    let third = renew("task.credential.recover", recovery.clone());
    let rotated = client.does("task.credential.rotate", recovery.clone());
    client.brain("task.credential.recover", recovery.clone()).expect("capability_denied");
    assert_eq!(client.does("task.credential.audit", id.clone())["events"].as_array().unwrap().len(), 5);
    client.brain("task.get", json!({ "taskId": third["agentCredential"] })).expect("not_found");
    home.ok("mcp grant bot brain --ask");
    client.brain("task.claim", third.clone()).expect("approval_required");

    let audit = home.ok("mcp audit --connection bot").to_string();
    assert!(audit.contains(&format!("task.claim {}", task["taskId"].as_str().unwrap())), "{audit}");
    drop(server);
    let folders = [home.state.clone(), home.state.join("brain")];
    let files = folders
        .iter()
        .flat_map(|folder| folder.read_dir().unwrap())
        .flat_map(|entry| std::fs::read(entry.unwrap().path()));
    let stored = files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect::<String>() + &audit;
    let agents = [first, second, third].map(|mut arguments| arguments["agentCredential"].take());
    let recoveries = [recovery, rotated].map(|mut arguments| arguments["ownerRecoveryCredential"].take());
    assert!(agents.iter().chain(&recoveries).all(|credential| !stored.contains(credential.as_str().unwrap())));
}
