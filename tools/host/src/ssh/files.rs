//! Reading files. Small ones come along with the answer on where their paths lead.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use superagent_core::boundary::{Access, HEAD_BYTES};
use superagent_core::{Code, Result, ToolError};
use tokio::runtime::Handle;

use super::view::View;
use super::{Link, Piece, Remote, Script, Shell, is_drop, within};
use crate::confined::{Confined, SMALL_BYTES};
use crate::{Body, Opened, blocking, io_error};

/// Their heads have to fit in one answer.
const FILES_AT_ONCE: usize = 200;

impl Remote {
    pub(super) async fn open_files(&self, paths: Vec<PathBuf>, access: Access) -> Result<Vec<Result<Opened>>> {
        let (host, link) = (Arc::clone(&self.confined), Arc::clone(&self.link));
        blocking(move || {
            let mut opened = Vec::new();
            for paths in paths.chunks(FILES_AT_ONCE) {
                let view = View::new(&link, host.patience.clone());
                let open_each = || paths.iter().map(|path| open(&host, &link, &view, path, access)).collect::<Vec<_>>();
                opened.extend(view.settle(open_each)?);
            }
            Ok(opened)
        })
        .await
    }
}

fn open(host: &Arc<Confined>, link: &Arc<Link>, view: &View, path: &Path, access: Access) -> Result<Opened> {
    let place = host.resolve(&|top| Ok(view.folder(top)), path, access)?;
    let (file, failed) = (host.root.join(&place.path), |error| io_error(&place.path, &error));
    let head = view.head(&file, SMALL_BYTES + 1);
    place.file_name()?;
    let head = head.map_err(failed)?;
    host.permit.boundary().judge_head(&place.path, &head[..head.len().min(HEAD_BYTES)])?;
    if head.len() as u64 <= SMALL_BYTES {
        return Ok(Opened { path: place.path, size: head.len() as u64, body: Body::Whole(head) });
    }
    let size = view.status(&file).map_err(failed)?.size;
    let rest = Download {
        host: Arc::clone(host),
        link: Arc::clone(link),
        runtime: Handle::current(),
        file,
        received: head.len() as u64,
        unread: head.into(),
        shell: None,
        has_ended: false,
        may_resume: true,
    };
    Ok(Opened { path: place.path, size, body: Body::Stream(Box::new(rest)) })
}

/// A large file. What follows its head is asked for only once that has been read.
struct Download {
    host: Arc<Confined>,
    link: Arc<Link>,
    runtime: Handle,
    file: PathBuf,
    received: u64,
    unread: Bytes,
    shell: Option<Shell>,
    has_ended: bool,
    may_resume: bool,
}

impl Download {
    async fn receive(&mut self) -> Result<()> {
        let shell = match &mut self.shell {
            Some(shell) => shell,
            none => {
                let shell = none.insert(self.link.shell(&self.host.patience).await?);
                let rest = format!(" && [ $k = f ] && tail -c +{} \"$f\"; m $?", self.received + 1);
                shell.send(&Script::new("beside").word(&self.file).text(&rest)).await?;
                shell
            }
        };
        match shell.next().await? {
            Some(Piece::Data(bytes)) => (self.received, self.unread) = (self.received + bytes.len() as u64, bytes),
            Some(Piece::Mark(code)) if code == "0" => {}
            Some(Piece::Mark(_)) => return Err(Code::IoError.because("it could not be read to its end")),
            None => (self.shell, self.has_ended) = (None, true),
        }
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.has_ended {
            let (runtime, host) = (self.runtime.clone(), Arc::clone(&self.host));
            match runtime.block_on(within(&host.patience, self.receive())) {
                Err(error) if is_drop(&error) && std::mem::take(&mut self.may_resume) => self.shell = None,
                Err(ToolError { code: Code::Timeout, .. }) => return Err(ErrorKind::TimedOut.into()),
                received => received.map_err(|error| io::Error::other(error.message.trim_end_matches('.')))?,
            }
        }
        let length = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
