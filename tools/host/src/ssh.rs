//! A project on another host, reached through plain `sh` over one kept connection. Nothing is installed there.
//!
//! SFTP is not used: it follows every link, takes three round trips for a read, and is broken by a
//! shell profile that prints.

mod batch;
mod bulk;
pub mod connect;
mod files;
mod frames;
mod grep;
mod link;
mod script;
mod session;
mod shell;
mod sieve;
mod spawn;
mod tree;
mod view;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use superagent_core::boundary::Access;
use superagent_core::gate::Patience;
use superagent_core::{Call, Permit, Result, SshTarget, Standing};
use tokio_util::sync::CancellationToken;

pub use self::frames::{MARK_FUNCTION, Piece};
pub use self::link::{Facts, Link, within};
pub use self::script::Script;
pub use self::session::{Input, Output, Session, Stream, is_drop};
pub use self::shell::{Part, Shell, outcome_unknown};
pub(crate) use self::spawn::Relay;
pub use self::spawn::{Confinement, Tunnel};
use self::tree::RemoteTree;
use self::view::{Listed, View};
use crate::bulk::Bulk;
use crate::confined::{Confined, Top};
use crate::tree::Tree;
use crate::{Entry, Find, Grep, Hit, Host, Launch, Located, Opened, Page, Process, Sandbox, Window, blocking};

pub struct Remote {
    pub target: SshTarget,
    pub link: Arc<Link>,
    pub permit: Permit,
    pub standing: Arc<Standing>,
    pub patience: Patience,
    confined: Arc<Confined>,
}

impl Remote {
    pub(crate) fn new(target: SshTarget, call: &Call, permit: &Permit) -> Self {
        Self {
            confined: Confined::new(target.root.clone(), target.allow.clone(), call, permit),
            link: Link::to(&target),
            permit: permit.clone(),
            standing: Arc::clone(call.standing()),
            patience: call.patience().clone(),
            target,
        }
    }

    /// Does `work` on `path`, asking the host for whatever that looks at.
    async fn at<T: Send + 'static>(
        &self,
        path: &Path,
        work: impl for<'v> Fn(&Confined, Top<'_, Listed<'v>>, &Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (confined, path) = (Arc::clone(&self.confined), path.to_owned());
        let view = View::new(&self.link, self.patience.clone());
        blocking(move || view.settle(|| work(&confined, &|top| Ok(view.folder(top)), &path))?).await
    }
}

#[async_trait]
impl Host for Remote {
    fn root(&self) -> &Path {
        &self.target.root
    }

    fn remote(&self) -> Option<&Remote> {
        Some(self)
    }

    async fn locate(&self, path: &Path, access: Access) -> Result<Located> {
        self.at(path, move |host, top, path| host.resolve(top, path, access).map(Located::from)).await
    }

    async fn open(&self, path: &Path, access: Access) -> Result<Opened> {
        self.open_all(&[path.to_owned()], access).await?.remove(0)
    }

    async fn open_all(&self, paths: &[PathBuf], access: Access) -> Result<Vec<Result<Opened>>> {
        self.open_files(paths.to_vec(), access).await
    }

    async fn locate_entry(&self, path: &Path) -> Result<Located> {
        self.at(path, |host, top, path| host.locate_entry(top, path)).await
    }

    async fn tree(&self) -> Result<Arc<dyn Tree>> {
        let umask = self.link.facts(&self.patience).await?.umask;
        Ok(Arc::new(RemoteTree::new(&self.link, self.permit.boundary().clone(), umask)))
    }

    async fn bulk(&self, stop: CancellationToken) -> Result<Arc<dyn Bulk>> {
        Ok(Arc::new(bulk::RemoteBulk::new(self, stop)))
    }

    async fn list(&self, folder: &Path, window: Window) -> Result<Page<Entry>> {
        self.at(folder, move |host, top, folder| host.list(top, folder, window)).await
    }

    async fn find(&self, query: Find) -> Result<Page<PathBuf>> {
        self.at(&query.under.clone(), move |host, top, under| host.find(top, under, &query)).await
    }

    async fn grep(&self, query: Grep) -> Result<Page<Hit>> {
        self.search(query).await
    }

    async fn spawn(&self, _: &Sandbox, launch: Launch) -> Result<Process> {
        // The root is no link and is known to be there, so a command in it needs no look first.
        let folder = match self.permit.folder() {
            folder if folder == Path::new("") => PathBuf::new(),
            _ => self.at(Path::new(""), |host, top, here| Ok(host.resolve_folder(top, here)?.path)).await?,
        };
        self.start(self.root().join(folder).components().collect(), launch).await
    }
}
