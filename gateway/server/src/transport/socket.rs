//! The owner's socket. It is in the state folder, so reaching it is the proof of being the owner.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::{UnixListener, UnixStream};

use super::serve_stream;
use crate::{Caller, Error, Gateway, StateDir};

pub(crate) const FOLDER: &str = "run";

/// One for each running server, named after its port. Dropping it removes the file.
pub(super) struct OwnerSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl OwnerSocket {
    /// The caller holds `port`, so a socket of that name was left by a server that died.
    pub fn bind(state: &StateDir, port: u16) -> Result<Self, Error> {
        let path = state.folder(FOLDER)?.join(format!("{port}.sock"));
        let _ = std::fs::remove_file(&path);
        let bind = || {
            let listener = UnixListener::bind(Address::of(&path)?.path)?;
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600))?;
            Ok(listener)
        };
        let listener = bind().map_err(Error::at(&path))?;
        Ok(Self { listener, path })
    }

    pub async fn serve(&self, gateway: &Arc<Gateway>) {
        while let Some(accepted) = gateway.stopping.run_until_cancelled(self.listener.accept()).await {
            match accepted {
                Ok((stream, _)) => {
                    let (input, output) = stream.into_split();
                    gateway.calls.spawn(serve_stream(Arc::clone(gateway), Caller::owner(), input, output));
                }
                Err(error) => super::http::pause_after(&error).await,
            }
        }
    }
}

impl Drop for OwnerSocket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Those of the running servers, and of any that died.
pub(crate) fn ports(state: &StateDir) -> Result<Vec<u16>, Error> {
    let folder = state.folder(FOLDER)?;
    let entries = folder.read_dir().map_err(Error::at(&folder))?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".sock")?.parse().ok()).collect())
}

/// A stream to each running server, with its port, lowest first.
pub async fn connect_owner(state: &StateDir) -> Result<Vec<(u16, UnixStream)>, Error> {
    let folder = state.folder(FOLDER)?;
    let mut servers = Vec::new();
    for port in ports(state)? {
        let address = Address::of(&folder.join(format!("{port}.sock"))).map_err(Error::at(&folder))?;
        if let Ok(stream) = UnixStream::connect(&address.path).await {
            servers.push((port, stream));
        }
    }
    servers.sort_by_key(|(port, _)| *port);
    Ok(servers)
}

/// A path to a socket that fits the hundred or so bytes of a socket address, however deep its folder is.
struct Address {
    path: PathBuf,
    _folder: Option<File>,
}

impl Address {
    fn of(socket: &Path) -> std::io::Result<Self> {
        use std::os::fd::AsRawFd;
        match socket.parent().zip(socket.file_name()) {
            Some((folder, name)) if cfg!(target_os = "linux") && socket.as_os_str().len() > 100 => {
                let folder = File::open(folder)?;
                Ok(Self {
                    path: Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name),
                    _folder: Some(folder),
                })
            }
            _ => Ok(Self { path: socket.to_owned(), _folder: None }),
        }
    }
}
