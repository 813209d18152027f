//! Starting a program on an SSH host. `docs/threat-model.md` has the promises.
//!
//! One session serves one program. It first takes a `survey` of the host, from which comes the `view`
//! that the program gets, and then runs the `supervisor`, whose output the `relay` brings to local pipes.

mod loopback;
mod mounts;
mod relay;
mod setup;
mod supervisor;
mod survey;
mod view;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use superagent_core::{Code, Result, ToolError, text};

pub use self::loopback::Tunnel;
use self::loopback::{Loopbacks, Member};
pub(crate) use self::relay::Relay;
use self::setup::Setup;
use self::supervisor::Net;
use self::survey::Survey;
use self::view::View;
use super::link::within;
use super::session::is_drop;
use super::{MARK_FUNCTION, Output, Piece, Remote, Script, Session, Stream};
use crate::{Launch, Loopback, Process, sandbox};

/// Never the user's own PATH, which may lead into a project.
const SYSTEM_PATH: &str = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin:/usr/sbin:/sbin";
/// Under the remote home folder.
const OWN_FOLDER: &str = ".cache/superagent";
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// How a project's programs run on its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confinement {
    Bubblewrap,
    /// The owner has allowed `no-sandbox`.
    UserRights,
    /// Bubblewrap is missing, or doesn't work.
    Refused,
}

/// What a link remembers from one program to the next.
#[derive(Default)]
pub(super) struct Kept {
    setup: setup::Cache,
    loopbacks: Loopbacks,
}

/// One program to start, and for whom.
struct Request<'a> {
    remote: &'a Remote,
    setup: Arc<Setup>,
    folder: PathBuf,
    launch: Launch,
}

impl Request<'_> {
    fn is_confined(&self) -> bool {
        !self.remote.permit.project().allowances.no_sandbox
    }

    fn root(&self) -> &Path {
        &self.remote.target.root
    }

    /// The root and the `allow` folders, but for those inside another.
    fn trees(&self) -> Vec<PathBuf> {
        outermost(self.remote.target.allow.iter().cloned().chain([self.root().to_owned()]))
    }

    fn key(&self) -> String {
        sandbox::key(&self.remote.standing.connection, self.remote.permit.project(), self.root())
    }

    /// Holds this connection's temp folder and build cache.
    fn keep(&self) -> PathBuf {
        self.setup.own.join("projects").join(self.key())
    }
}

fn outermost(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

fn unavailable(why: &str) -> ToolError {
    let why = text::one_line(&text::abridge(why.trim().trim_end_matches('.'), 300));
    Code::SandboxUnavailable.because(format!("The command could not be started on its host: {why}."))
}

fn system_script() -> Script {
    Script::new("export PATH=").text(SYSTEM_PATH).text("\n")
}

struct Reply {
    bytes: Vec<u8>,
    errors: Vec<u8>,
    /// The words after the mark's name.
    words: String,
}

/// What a session prints up to the mark `name` on standard output.
async fn reply(output: &mut Output, name: &str) -> Result<Reply> {
    let (mut bytes, mut errors) = (Vec::new(), Vec::new());
    while let Some(piece) = output.next().await? {
        match piece {
            (Stream::Out, Piece::Data(data)) if bytes.len() < MAX_REPLY_BYTES => bytes.extend_from_slice(&data),
            (Stream::Out, Piece::Data(_)) => return Err(unavailable("the project has too many protected files")),
            (Stream::Out, Piece::Mark(mark)) => {
                if let Some(words) = mark.strip_prefix(name) {
                    return Ok(Reply { bytes, errors, words: words.trim().to_owned() });
                }
            }
            (Stream::Err, Piece::Data(data)) if errors.len() < MAX_ERROR_BYTES => errors.extend_from_slice(&data),
            (Stream::Err, _) => {}
        }
    }
    let said = String::from_utf8_lossy(&errors);
    Err(unavailable(if said.trim().is_empty() { "its shell ended" } else { &said }))
}

impl Remote {
    pub async fn confinement(&self) -> Result<Confinement> {
        if self.permit.project().allowances.no_sandbox {
            return Ok(Confinement::UserRights);
        }
        Ok(if self.setup().await?.lacks.is_none() { Confinement::Bubblewrap } else { Confinement::Refused })
    }

    /// Refuses where a program could be neither confined nor, by the owner's choice, left unconfined.
    pub async fn check_confinement(&self) -> Result<()> {
        self.usable_setup().await.map(drop)
    }

    async fn usable_setup(&self) -> Result<Arc<Setup>> {
        let (setup, project) = (self.setup().await?, self.permit.project());
        match &setup.lacks {
            Some(why) if !project.allowances.no_sandbox => Err(Code::SandboxUnavailable.because(format!(
                "The host of {0} has no sandbox ({why}), so nothing was run. Install bubblewrap there. To run commands with the \
                 remote user's rights instead, the owner can run: superagent mcp project allow {0} no-sandbox",
                project.id
            ))),
            _ => Ok(setup),
        }
    }

    /// Starts a program in `folder`, which is absolute.
    pub async fn start(&self, folder: PathBuf, launch: Launch) -> Result<Process> {
        let request = Request { remote: self, setup: self.usable_setup().await?, folder, launch };
        // Nothing runs until it is told to, so it is safe to try again.
        let prepared = match self.prepare(&request).await {
            Err(error) if is_drop(&error) => self.prepare(&request).await,
            prepared => prepared,
        };
        let (session, member) = prepared?;
        let network = Loopback::Remote(Tunnel::new(Arc::clone(&self.link), member.as_deref().cloned()));
        let network = (!request.launch.is_privileged()).then_some(network);
        relay::start(session, member, network).map_err(ToolError::internal)
    }

    /// Gives a session in which the program waits for the word to go.
    async fn prepare(&self, request: &Request<'_>) -> Result<(Session, Option<Arc<Member>>)> {
        let mut session = self.link.session(&self.patience).await?;
        let member = within(&self.patience, async {
            // Taken here, not in a kept shell, so that a wait in the queue can't make it stale.
            session.input.run_last(&survey::script(request).text("\nm surveyed; export M; exec sh\n")).await?;
            let surveyed = reply(&mut session.output, "surveyed").await?;
            let view = View::of(request, &Survey::parse(&surveyed)?)?;

            let launch = &request.launch;
            let shares = request.is_confined() && !launch.network && !launch.is_privileged();
            let mut members = if shares { Some(self.link.programs.loopbacks.lock(request.key()).await) } else { None };
            let net = match &members {
                Some(members) => Net::Shared(members.living()),
                None if launch.network => Net::Hosts,
                None => Net::Own,
            };
            let script = supervisor::script(system_script().text(MARK_FUNCTION).text("\n"), request, &view, &net);
            session.input.run_last(&script).await?;
            let mut member = None;
            if let Some(members) = &mut members {
                member = Some(members.admit(&reply(&mut session.output, "net").await?.words)?);
            }
            drop(members);
            let ready = reply(&mut session.output, "ready").await?;
            mounts::verify(&ready.bytes, &view.covers)?;
            Ok(member)
        });
        let member = member.await?;
        Ok((session, member))
    }
}
