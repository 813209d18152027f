//! `browser_gateway`: claiming and sharing tabs as a connection, with no token to carry.

mod attach;
mod survey;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strum::IntoStaticStr;
use superagent_core::{Call, Code, Effect, Need, Object, Output, Result, Service, Spec, Tool};

use super::seat::{Role, agent_of};
use super::sharing::Status;
use super::store::Desk;
use super::{Bearer, COMMANDS, Use, Visit, commands, required};
use crate::cdp_tool::{self, Command};
use crate::{Browsers, Window};

const PAYLOAD_BYTES: usize = 32_000;
/// They reach beyond the one tab that a seat is for.
const BROWSER_COMMANDS: [&str; 4] = ["list_targets", "new_tab", "close_tab", "get_cookies"];

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Action {
    Identity,
    Managed,
    Discover,
    Claim,
    Share,
    RequestAttach,
    Pending,
    ApproveAttach,
    DenyAttach,
    PollAttach,
    Execute,
    Events,
    WaitEvents,
    Heartbeat,
    Leave,
    Release,
    Policy,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BrowserGateway {
    action: Action,
    /// The debug port of the owner's Chrome. Default: this connection's own browser.
    port: Option<u16>,
    target_id: Option<String>,
    /// For request_attach (default observer). approve_attach can lower it.
    role: Option<Role>,
    request_id: Option<String>,
    /// For share: false removes all members. For policy: whether others may ask to attach.
    enabled: Option<bool>,
    /// For execute: a command of superagent_chrome_cdp.
    command: Option<String>,
    /// That command's arguments.
    payload: Option<Object>,
    /// For execute: refuse if someone has acted on the tab since this revision.
    expected_revision: Option<u64>,
    /// For events: only those after this one.
    cursor: Option<u64>,
    /// For wait_events. Default and most: 10000.
    wait_ms: Option<u64>,
    /// Only for a tab claimed with superagent_chrome_cdp's claim_target.
    session_token: Option<String>,
}

impl Tool for BrowserGateway {
    type Context = Browsers;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_browser_gateway",
        "Claim a browser tab and share it with other agents.\n\
         discover lists tabs and their owners. claim keeps others off a tab for 5 minutes after your last command or \
         heartbeat. Another agent sends request_attach and poll_attach; the owner sees it in pending, and answers with \
         approve_attach or deny_attach. An observer can read the tab and a contributor can act, by execute or with the \
         other browser tools. managed lists the ports that you may use.",
    )
    .keywords("chrome lease lock session collaborate multi-agent permission")
    .example(r#"{"action":"identity"}"#);

    fn needs(&self) -> Vec<Need> {
        let command = (self.action == Action::Execute).then(|| self.command().ok()).flatten();
        let mut needs = command.map(|command| command.needs()).unwrap_or_default();
        if !needs.contains(&Need::Service(Service::Browser)) {
            needs.push(Need::Service(Service::Browser));
        }
        needs
    }

    fn subject(&self) -> String {
        match (self.action, self.command()) {
            (Action::Execute, Ok(command)) => format!("execute {}", command.subject()),
            (action, _) => <&str>::from(action).to_owned(),
        }
    }

    async fn rehearse(&self, _: &Browsers, _: &Call) -> Result<Option<String>> {
        if self.action == Action::Execute { self.command().map(|_| None) } else { Ok(None) }
    }

    async fn run(self, browsers: &Browsers, call: &Call) -> Result<Output> {
        let open = async || -> Result<_> {
            let window = browsers.window(call, self.port).await?;
            let desk = browsers.leases.desk(&window, &self.bearer())?;
            Ok((window, desk))
        };
        let desk = async || open().await.map(|(_, desk)| desk);
        let target = required(self.target_id.clone(), "targetId");
        let request = required(self.request_id.clone(), "requestId");
        let record = match self.action {
            Action::Identity => json!({ "agentId": agent_of(&call.standing().connection) }),
            Action::Managed => survey::managed(browsers, call),
            Action::Discover => {
                let (window, desk) = open().await?;
                survey::discover(&desk, &window).await?
            }
            Action::Claim => {
                let (target, (window, desk)) = (target?, open().await?);
                claim(&desk, &window, target).await?
            }
            Action::Execute => {
                let (target, command, (window, desk)) = (target?, self.command()?, open().await?);
                return self.execute(browsers, call, &window, &desk, target, command).await;
            }
            Action::Share => attach::share(&desk().await?, target?, self.enabled.unwrap_or(true)).await?,
            Action::Policy => attach::policy(&desk().await?, target?, self.enabled).await?,
            Action::RequestAttach => attach::ask(&desk().await?, target?, self.role.unwrap_or(Role::Observer)).await?,
            Action::Pending => attach::pending(&desk().await?, self.target_id.clone()).await?,
            Action::ApproveAttach => attach::answer(&desk().await?, request?, Status::Approved, self.role).await?,
            Action::DenyAttach => attach::answer(&desk().await?, request?, Status::Denied, None).await?,
            Action::PollAttach => attach::poll(&desk().await?, request?).await?,
            Action::Leave => attach::leave(&desk().await?, target?).await?,
            Action::Events => survey::events(call, &desk().await?, target?, self.cursor, Some(0)).await?,
            Action::WaitEvents => survey::events(call, &desk().await?, target?, self.cursor, self.wait_ms).await?,
            Action::Heartbeat => {
                json!({ "status": "renewed", "session": commands::heartbeat(&desk().await?, target?).await? })
            }
            Action::Release => commands::release(&desk().await?, target?).await?,
        };
        Ok(record.into())
    }
}

impl BrowserGateway {
    fn bearer(&self) -> Bearer {
        Bearer { session_token: self.session_token.clone(), ..Bearer::default() }
    }

    fn command(&self) -> Result<Command> {
        let name = required(self.command.as_deref(), "command")?.trim().to_ascii_lowercase();
        if BROWSER_COMMANDS.iter().chain(COMMANDS).any(|other| *other == name) {
            return Err(Code::InvalidArguments
                .because(format!("execute runs commands within one page. Send {name} to superagent_chrome_cdp.")));
        }
        let mut payload = self.payload.clone().unwrap_or_default();
        if json!(payload).to_string().len() > PAYLOAD_BYTES {
            return Err(
                Code::TooLarge.because(format!("`payload` is over {PAYLOAD_BYTES} bytes. Send less at a time."))
            );
        }
        if payload.shift_remove("targetId").is_some_and(|other| other.as_str() != self.target_id.as_deref()) {
            return Err(Code::InvalidArguments.because("`payload` names another tab. Give `targetId` beside it only."));
        }
        Command::parse(if name == "shared_snapshot" { "snapshot" } else { &name }, payload)
    }

    async fn execute(
        &self,
        browsers: &Browsers,
        call: &Call,
        window: &Window,
        desk: &Desk,
        target: String,
        command: Command,
    ) -> Result<Output> {
        let purpose = if command.is_observation() { Use::Observe } else { Use::Act };
        let visit =
            Visit { target: target.clone(), purpose, needs_seat: true, expected_revision: self.expected_revision };
        let turn = browsers.leases.line_up(call, desk, &self.bearer(), visit).await?;
        let tab = window.tab(Some(&target)).await?;
        let mut output = cdp_tool::run_on(browsers, call, window, &tab, command).await?;
        let revision = turn.revision.unwrap_or_default();
        if let Output::Content { text, .. } = &mut output {
            *text = format!("{}\nRevision: {revision}", text.trim_end());
        }
        Ok(output.with("revision", revision))
    }
}

async fn claim(desk: &Desk, window: &Window, target: String) -> Result<Value> {
    let (url_hash, port) = (commands::url_hash(window, &target).await?, desk.port);
    // From here on the connection is the proof, even if a token was until now.
    desk.update(move |ledger, caller| {
        let claim = ledger.claim(&target, url_hash, caller, None)?;
        claim.owner.agent = caller.agent();
        Ok(json!({ "status": "owner", "session": claim.view(port) }))
    })
    .await
}
