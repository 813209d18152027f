//! The two ends of a transfer, resolved.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use superagent_core::boundary::{Access, Boundary, fold};
use superagent_core::{Call, Capability, Code, Permit, Result};
use superagent_host::bulk::Bulk;
use superagent_host::{Host, Kind, Located, io_error};
use tokio_util::sync::CancellationToken;

use super::Place;
use crate::edit::step::{line, quoted};

pub(super) struct Ends {
    pub from: End,
    pub to: End,
    /// The folders above the destination that are yet to be made, outermost first.
    pub missing: Vec<PathBuf>,
}

pub(super) struct End {
    pub permit: Permit,
    pub bulk: Arc<dyn Bulk>,
    pub top: PathBuf,
    pub exists: bool,
    /// `None` for this one.
    pub machine: Option<String>,
    /// Otherwise it is the owner's own folder.
    pub is_project: bool,
    absolute: PathBuf,
}

impl Ends {
    pub async fn find(call: &Call, from: Place<'_>, to: Place<'_>, stop: &CancellationToken) -> Result<Self> {
        let (giver, taker) = (superagent_host::open_with(call, from.0)?, superagent_host::open_with(call, to.0)?);
        let (source, mut target) = tokio::try_join!(
            follow(&*giver, Path::new(from.1), Access::Read),
            follow(&*taker, Path::new(to.1), Access::Write)
        )?;
        if source.kind.is_none() {
            return Err(io_error(Path::new(from.1), &ErrorKind::NotFound.into()));
        }
        if fold(&source.path).split('/').any(|part| part == ".git") {
            return Err(Code::ProtectedPath.because(format!("{} is Git's own. Use Git.", quoted(&source.path))));
        }
        if source.kind != Some(Kind::Folder)
            && (target.kind == Some(Kind::Folder) || to.1.ends_with('/'))
            && let Some(name) = Path::new(from.1).file_name()
        {
            target = follow(&*taker, &Path::new(to.1).join(name), Access::Write).await?;
        }
        let missing = missing_above(&*taker, &target).await?;
        let from = End::new(call, from.0, &*giver, source, stop).await?;
        let to = End::new(call, to.0, &*taker, target, stop).await?;
        if from.machine == to.machine
            && (from.absolute.starts_with(&to.absolute) || to.absolute.starts_with(&from.absolute))
        {
            return Err(Code::InvalidArguments.because(
                "The source and the destination are the same, or one is inside the other. Name another place.",
            ));
        }
        Ok(Self { from, to, missing })
    }

    pub fn heading(&self) -> String {
        format!("{} to {}", self.from.label(), self.to.label())
    }
}

/// A link that is named stands for what it leads to.
async fn follow(host: &dyn Host, path: &Path, access: Access) -> Result<Located> {
    let entry = host.locate_entry(path).await?;
    if entry.kind != Some(Kind::Link) {
        return Ok(entry);
    }
    let real = host.locate(path, access).await?;
    host.locate_entry(&host.root().join(real.path)).await
}

async fn missing_above(host: &dyn Host, target: &Located) -> Result<Vec<PathBuf>> {
    let mut missing = Vec::new();
    let above = target.path.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
    for folder in above.filter(|_| target.kind.is_none()) {
        if host.locate_entry(&host.root().join(folder)).await?.kind.is_some() {
            break;
        }
        missing.insert(0, folder.to_owned());
    }
    Ok(missing)
}

impl End {
    async fn new(call: &Call, permit: &Permit, host: &dyn Host, at: Located, stop: &CancellationToken) -> Result<Self> {
        Ok(Self {
            permit: permit.clone(),
            bulk: host.bulk(stop.clone()).await?,
            exists: at.kind.is_some(),
            machine: host.remote().map(|remote| remote.target.machine()),
            is_project: call.standing().projects.contains_key(&permit.project().id),
            absolute: host.root().join(&at.path),
            top: at.path,
        })
    }

    pub fn is_readable(&self) -> bool {
        self.permit.capabilities().contains(Capability::Read)
    }

    pub fn boundary(&self) -> &Boundary {
        self.permit.boundary()
    }

    /// Where an entry of a scan is in the project.
    pub fn path(&self, name: &Path) -> PathBuf {
        self.top.iter().chain(name).collect()
    }

    pub fn show(&self, path: &Path) -> String {
        match self.permit.project().folder() {
            Some(root) if !self.is_project => line(&root.join(path)),
            _ if path.as_os_str().is_empty() => ".".to_owned(),
            _ => line(path),
        }
    }

    pub fn label(&self) -> String {
        let path = self.show(&self.top);
        if self.is_project { format!("{}:{path}", self.permit.project().id) } else { path }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.permit.project() == other.permit.project() && self.top == other.top
    }
}
