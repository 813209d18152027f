//! Terminal sessions. Each has a tmux server of its own, whose one pane runs the session's keeper.
//!
//! The keeper is a gateway without transports. It starts the program in the sandbox, on a terminal that is
//! made in there, and passes bytes both ways. So the program has no way to tmux, and outlives its gateway.

mod activity;
mod input;
mod keeper;
mod tmux;

use std::fs::File;
use std::time::Duration;

use serde_json::{Value, json};
use superagent_core::{Call, Code, Result, ToolError, text};
use superagent_host::blocking;

pub use self::activity::{Activity, Until};
pub use self::input::Input;
use self::tmux::Tmux;
use crate::order::{Order, Safety};
use crate::runs::{Kind, Run, Seat, Status, redact};
use crate::{Delegates, invalid, now, transcript};

const COLUMNS: u16 = 120;
const ROWS: u16 = 40;
const MOST_AT_ONCE: usize = 8;
const LONGEST_LIMIT: Duration = Duration::from_hours(24);
pub const USUAL_IDLE_MS: u64 = 30 * 60 * 1000;

pub fn quoted(argv: &[String]) -> Result<String> {
    shlex::try_join(argv.iter().map(String::as_str)).map_err(|_| invalid("An argument has a NUL character."))
}

/// `script` makes the terminal wherever the sandbox is, also on an SSH host.
pub fn in_a_terminal(argv: &[String]) -> Result<Vec<String>> {
    let inside = format!("stty rows {ROWS} cols {COLUMNS}; unset CI; exec {}", quoted(argv)?);
    let outside = r#"SHELL=/bin/sh TERM=xterm-256color LANG=${LANG:-C.UTF-8} exec script -qefc "$1" /dev/null"#;
    Ok(["/bin/sh", "-c", outside, "sh", &inside].map(String::from).into())
}

pub struct SessionRequest {
    pub name: Option<String>,
    pub order: Order,
    /// 0 for none.
    pub idle_timeout_ms: Option<u64>,
}

impl SessionRequest {
    pub fn draft(self, call: &Call) -> Result<Run> {
        self.order.check(LONGEST_LIMIT)?;
        if self.order.interactive {
            Input::Message(self.order.prompt.clone()).check(&self.order)?;
        }
        let mut run = Run::new(Kind::Session, self.order, call)?;
        let name = self.name.map_or_else(|| run.id.clone(), |name| name.trim().to_owned());
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.len() > 64 || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            let name = text::quote(&name);
            return Err(invalid(format!(
                "{name} can't be a name. Use 1 to 64 letters, digits, dots, hyphens and underscores."
            )));
        }
        (run.name, run.idle_timeout_ms) =
            (Some(name), Some(self.idle_timeout_ms.unwrap_or(USUAL_IDLE_MS)).filter(|ms| *ms > 0));
        Ok(run)
    }
}

impl Run {
    /// The gate's decision on all that this session runs under, for a call that steers it.
    pub fn clear_to_steer(&self, call: &Call) -> Result<Call> {
        let needs = (self.order.capabilities(), self.order.needs());
        let call = self.clear(call.standing(), needs, call.is_approved(), call.patience().clone())?;
        if call.permit()?.project().location() != self.location {
            return Err(Code::NotFound
                .because(format!("The project {} has moved since. Start a new session.", self.project_id)));
        }
        Ok(call)
    }

    /// An ended session, as it would be started again by its CLI's resume flag.
    pub fn resumed(self, prompt: String, safety: Option<Safety>, call: &Call) -> Result<Self> {
        if self.order.profile.is_none() {
            return Err(Code::UnsupportedOperation.because("A command has no conversation to resume. Start it anew."));
        }
        let order = Order { prompt, safety: safety.unwrap_or(self.order.safety), ..self.order };
        order.check(LONGEST_LIMIT)?;
        let (status, is_approved) = (Status::Starting, call.is_approved());
        Ok(Self {
            order,
            status,
            is_approved,
            resumes: true,
            reason: None,
            exit_code: None,
            started_at: now(),
            ended_at: None,
            ..self
        })
    }

    /// What the terminal shows, or showed last.
    pub async fn screen(&self) -> String {
        let live = if self.status.is_live() { Tmux::of(self).screen().await.ok() } else { None };
        live.or_else(|| std::fs::read_to_string(self.folder.join("screen")).ok()).unwrap_or_default()
    }

    /// Its record, with what its program is doing.
    pub async fn observe(&self, is_raw: bool) -> Value {
        let screen = self.screen().await;
        let screen = if is_raw { screen } else { redact(&screen) };
        let (mut record, activity) = (self.describe(), Activity::of(self, &screen));
        (record["activity"], record["prompt"]) = (json!(activity.name()), json!(activity.prompt()));
        // A cell can hold a pile of combining marks.
        record["screenText"] = text::clip(&screen, 12_000).into();
        record
    }
}

impl Delegates {
    /// `call` is cleared for the session's order.
    pub(crate) async fn open_session(&self, draft: Run, call: &Call) -> Result<Run> {
        let typed = self.plan(&draft, call).await?.invocation.typed;
        let (run, held) = match self.runs.seat(draft, MOST_AT_ONCE).await? {
            Seat::Taken(run, held) => (run, held),
            Seat::Occupied(other) => return Err(name_taken(&other)),
        };
        let run = match self.start_keeper(&run, held, call).await {
            Ok(run) => run,
            Err(error) => {
                if !run.resumes {
                    self.runs.delete(vec![run.id]).await?;
                }
                return Err(error);
            }
        };
        let Some(message) = typed else { return Ok(run) };
        let delivered = Input::Message(message).deliver(&run).await;
        // A program may well have ended without waiting for it.
        let run = self.runs.get(&run.id).await?;
        if run.status.is_live() { delivered.map(|()| run) } else { Ok(run) }
    }

    async fn start_keeper(&self, run: &Run, held: File, call: &Call) -> Result<Run> {
        let tmux = Tmux::of(run);
        tmux.start(self.surroundings.keeper(&run.id)?).await?;
        loop {
            let is_there = tmux.is_running().await;
            let run =
                self.wait(call, &run.id, Some(Duration::from_secs(1)), |run| run.status != Status::Starting).await?;
            match run.status {
                Status::Failed if run.exit_code.is_none() => {
                    return Err(Code::SandboxUnavailable.because(run.reason.unwrap_or_default()));
                }
                Status::Starting if !is_there => return Err(ToolError::internal("a session's keeper ended at once")),
                Status::Starting if std::time::Instant::now() < call.patience().deadline => {}
                _ => {
                    drop(held);
                    return Ok(run);
                }
            }
        }
    }

    /// Turns, tool calls and to-dos, for a CLI whose transcript is understood.
    pub(crate) async fn events(&self, run: &Run, after: u64) -> Result<Option<Value>> {
        let Some(name) = &run.order.profile else { return Ok(None) };
        let (format, home) = (self.profile(name)?.format, run.home());
        let Some(page) = blocking(move || transcript::read(format, &home, after)).await? else { return Ok(None) };
        let mut events = Value::from(page.events);
        redact_all(&mut events);
        Ok(Some(json!({ "events": events, "eventsCursor": page.next, "hasMoreEvents": page.more })))
    }
}

fn redact_all(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => items.iter_mut().for_each(redact_all),
        Value::Object(fields) => fields.values_mut().for_each(redact_all),
        _ => {}
    }
}

pub fn name_taken(other: &Run) -> ToolError {
    let (name, status) = (other.name.as_deref().unwrap_or_default(), other.status);
    Code::AlreadyExists
        .because(format!("You have a session `{name}`, which is {status}. Choose another name, or delete it."))
}
