//! The kept shells that do file work, one script at a time.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use bstr::ByteSlice;
use superagent_core::gate::Patience;
use superagent_core::{Code, Result, ToolError, text};
use tokio::sync::OwnedSemaphorePermit;

use super::link::{Facts, Link, or_busy, within};
use super::session::{Session, Stream, dropped, is_drop};
use super::{MARK_FUNCTION, Piece, Script};

const ENTER: &str = include_str!("enter.sh");
const LIBRARY: &str = include_str!("library.sh");
const REPLY_BYTES: usize = 64 << 20;

/// What a script printed up to a mark.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Part {
    pub bytes: Vec<u8>,
    pub mark: String,
}

/// Goes back to its link when dropped, unless it is in the middle of a reply.
pub struct Shell {
    link: Arc<Link>,
    session: Option<Session>,
    is_replying: bool,
    /// It found the root replaced, and so ran nothing.
    was_stale: bool,
    _seat: OwnedSemaphorePermit,
}

impl Link {
    pub async fn facts(self: &Arc<Self>, patience: &Patience) -> Result<Arc<Facts>> {
        if self.facts.lock().is_none() || !self.is_connected() {
            self.shell(patience).await?;
        }
        self.facts.lock().clone().ok_or_else(dropped)
    }

    pub async fn shell(self: &Arc<Self>, patience: &Patience) -> Result<Shell> {
        let mut was_refused = false;
        let find = async {
            let seat = Arc::clone(&self.shell_seats).acquire_owned().await.map_err(ToolError::internal)?;
            let session = loop {
                let idle = self.idle_shells.lock().pop();
                if let Some(idle) = idle.filter(|idle| self.is_current(&idle.input.connection)) {
                    break idle;
                }
                if let Some(fresh) = self.try_session().await? {
                    was_refused = false;
                    break self.enter(fresh).await?;
                }
                was_refused = true;
                self.until_freed().await;
            };
            let link = Arc::clone(self);
            Ok(Shell { link, session: Some(session), is_replying: false, was_stale: false, _seat: seat })
        };
        within(patience, find).await.map_err(|error| if was_refused { or_busy(error) } else { error })
    }

    async fn enter(&self, mut session: Session) -> Result<Session> {
        let (root, marker) = (&self.target.root, session.output.marker.clone());
        let script = Script::new("set --").word(root).words(&self.target.allow).text("\n").text(ENTER);
        session.input.run_last(&script).await?;
        let mut said = Vec::new();
        let mark = loop {
            match session.output.next().await?.ok_or_else(dropped)? {
                (Stream::Out, Piece::Data(bytes)) if said.len() < 1 << 20 => said.extend(bytes),
                (Stream::Out, Piece::Mark(mark)) => break mark,
                _ => {}
            }
        };
        let ([home, path, umask, rg], "guarded" | "plain") = (&said.split_str("\0").collect::<Vec<_>>()[..], &*mark)
        else {
            return Err(Code::ProviderUnavailable.because(format!(
                "The root {} on {} is gone, unreadable or now a link. The owner can restore it, or register its real place.",
                text::quote(&root.to_string_lossy()),
                self.target.machine()
            )));
        };
        *self.facts.lock() = Some(Arc::new(Facts {
            home: std::ffi::OsStr::from_bytes(home).into(),
            path: path.to_str_lossy().into_owned(),
            umask: u32::from_str_radix(&umask.to_str_lossy(), 8).unwrap_or(0o022),
            has_rg: !rg.is_empty(),
            refuses_links: mark == "guarded",
        }));
        let preamble = Script::new(&format!("M={marker}; {MARK_FUNCTION}; set --")).word(root).text("\n").text(LIBRARY);
        session.input.write(preamble.into_bytes()).await?;
        Ok(session)
    }

    /// Runs a script that changes nothing, and once more if the connection drops.
    pub async fn ask(self: &Arc<Self>, script: &Script, patience: &Patience) -> Result<Vec<Part>> {
        let attempt = async || self.exchange(script, patience, &mut false).await;
        match attempt().await {
            Err(error) if is_drop(&error) => attempt().await,
            answered => answered,
        }
    }

    /// Runs a script at most once.
    pub async fn change(self: &Arc<Self>, script: &Script, patience: &Patience) -> Result<Vec<Part>> {
        let mut may_have_run = false;
        let outcome = self.exchange(script, patience, &mut may_have_run).await;
        outcome.map_err(|error| if may_have_run { outcome_unknown() } else { error })
    }

    async fn exchange(
        self: &Arc<Self>,
        script: &Script,
        patience: &Patience,
        may_have_run: &mut bool,
    ) -> Result<Vec<Part>> {
        loop {
            let mut shell = self.shell(patience).await?;
            *may_have_run = true;
            let reply = within(patience, shell.reply_to(script)).await;
            if !shell.was_stale {
                return reply;
            }
            *may_have_run = false;
        }
    }
}

pub fn outcome_unknown() -> ToolError {
    Code::OutcomeUnknown.because(
        "The host stopped answering in the middle of a change, which may or may not have been made. \
         It was not repeated. Look before you try again.",
    )
}

impl Shell {
    fn session(&mut self) -> Result<&mut Session> {
        self.session.as_mut().ok_or_else(dropped)
    }

    /// The shell reads the whole script before it runs any, so one that is cut short does nothing.
    pub async fn send(&mut self, script: &Script) -> Result<()> {
        self.is_replying = true;
        let request =
            Script::new("{ check_root; (cd /\n").then(script).text("\n) </dev/null 2>/dev/null; m \"$M\"; }\n");
        let link = Arc::clone(&self.link);
        let input = &self.session()?.input;
        link.watching(&input.connection, input.write(request.into_bytes())).await
    }

    /// `None` at the end of the reply.
    pub async fn next(&mut self) -> Result<Option<Piece>> {
        let link = Arc::clone(&self.link);
        while self.is_replying {
            let Session { input, output } = self.session()?;
            match link.watching(&input.connection, output.next()).await?.ok_or_else(dropped)? {
                (Stream::Out, Piece::Mark(mark)) if mark == output.marker => self.is_replying = false,
                (Stream::Out, piece) => return Ok(Some(piece)),
                (Stream::Err, Piece::Mark(_)) => {
                    self.was_stale = true;
                    link.idle_shells.lock().clear();
                    return Err(dropped());
                }
                (Stream::Err, Piece::Data(_)) => {}
            }
        }
        Ok(None)
    }

    async fn reply_to(&mut self, script: &Script) -> Result<Vec<Part>> {
        self.send(script).await?;
        let (mut parts, mut bytes, mut total) = (Vec::new(), Vec::new(), 0);
        while let Some(piece) = self.next().await? {
            match piece {
                Piece::Data(data) => {
                    total += data.len();
                    bytes.extend_from_slice(&data);
                }
                Piece::Mark(mark) => {
                    total += mark.len() + size_of::<Part>();
                    parts.push(Part { bytes: std::mem::take(&mut bytes), mark });
                }
            }
            if total > REPLY_BYTES {
                return Err(Code::TooLarge
                    .because(format!("The host's answer is over {} MiB. Ask for less at once.", REPLY_BYTES >> 20)));
            }
        }
        parts.extend((!bytes.is_empty()).then(|| Part { bytes, mark: String::new() }));
        Ok(parts)
    }

    /// Gives the shell up, for a last script that takes raw input.
    pub fn into_session(mut self) -> Session {
        self.session.take().unwrap_or_else(|| unreachable!("only this and dropping take the session"))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let reusable = |session: &Session| !self.is_replying && self.link.is_current(&session.input.connection);
        self.link.idle_shells.lock().extend(self.session.take().filter(reusable));
    }
}
