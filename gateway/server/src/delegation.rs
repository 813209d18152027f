//! The gateway as the surroundings of jobs and terminal sessions.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use superagent_core::{Call, Code, Object, Output, Result, Scope, Standing, ToolError};
use superagent_delegate::{Keeper, Surroundings};

use crate::dispatch::Ask;
use crate::web::Outlook;
use crate::{Caller, Gateway};

impl Gateway {
    /// Runs a terminal session on this process's standard input and output, until its program ends.
    pub async fn keep_terminal(&self, id: &str) -> Result<()> {
        self.delegates.keep_terminal(id, &self.stopping).await
    }
}

impl Outlook {
    fn gateway(&self) -> Result<Arc<Gateway>> {
        self.gateway.upgrade().ok_or_else(|| Code::Cancelled.because("The gateway is stopping."))
    }
}

#[async_trait]
impl Surroundings for Outlook {
    async fn standing(&self, connection: &str) -> Result<Arc<Standing>> {
        self.gateway()?.standing(&Caller::new(connection.to_owned(), Scope::Admin)).await
    }

    async fn create_worktree(&self, call: &Call, name: &str) -> Result<String> {
        let project = call.permit()?.project().id.to_string();
        let arguments = [("action", "create"), ("id", name), ("projectId", &project)];
        let arguments = Object::from_iter(arguments.map(|(key, value)| (key.to_owned(), json!(value))));
        let ask = Ask::tool("superagent_manage_worktrees", arguments);
        let Output::Record(record) = self.gateway()?.call_within(call, ask, "job").await? else {
            return Err(ToolError::internal("a worktree came without its record"));
        };
        Ok(record.pointer("/created/projectId").and_then(Value::as_str).unwrap_or_default().to_owned())
    }

    fn is_lasting(&self) -> bool {
        self.gateway.upgrade().is_some_and(|gateway| gateway.launch.get().is_some() || gateway.console.get().is_some())
    }

    fn keeper(&self, id: &str) -> Result<Keeper> {
        let gateway = self.gateway()?;
        let program = std::env::current_exe().map_err(ToolError::internal)?;
        // Linux marks the path of a file that an upgrade has replaced.
        let program = program.to_string_lossy().trim_end_matches(" (deleted)").to_owned();
        let mode = gateway.options.allow_dangerous.then_some("--allow-dangerous");
        Ok(Keeper {
            argv: [&program, "detached", "terminal", id].into_iter().chain(mode).map(str::to_owned).collect(),
            // Its log would be on the screen that the client reads.
            environment: vec![("SUPERAGENT_CONFIG_DIR", gateway.state.path().into()), ("SUPERAGENT_LOG", "off".into())],
        })
    }
}
