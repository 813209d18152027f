//! Where paths really lead on a host. This comes before there is a project, and so before there is a link.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use superagent_core::{Code, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Connection, TIME_LIMIT};

const MAX_REPLY: u64 = 4 << 20;

/// Prints a mark that no profile would, the kind of thing at `$1`, and its path.
const LOOK: &str = r#"say() { printf '\000superagent-path\000%s\000%s\000' "$1" "$2"; }
look() {
  (cd -P "$1" && say folder "$PWD") ||
  ([ -e "$1" ] && [ ! -d "$1" ] && cd -P "${1%/*}/" && say file "${PWD%/}/${1##*/}") || say none ''
} 2>/dev/null
"#;

pub struct Found {
    pub path: PathBuf,
    pub is_folder: bool,
}

impl Connection {
    /// For each path, absolute or starting with `~`, what is there. Names that aren't UTF-8 count as missing.
    pub async fn survey(&self, paths: &[&Path]) -> Result<Vec<Option<Found>>> {
        let mut script = LOOK.to_owned();
        for path in paths {
            let (start, rest) = path.strip_prefix("~").map_or(("", *path), |rest| ("\"$HOME\"/", rest));
            script += &format!("look {start}'{}'\n", rest.to_string_lossy().replace('\'', r"'\''"));
        }
        let exchange = async {
            let channel = self.handle.channel_open_session().await.ok()?;
            channel.exec(false, "exec sh").await.ok()?;
            let (mut stream, mut reply) = (channel.into_stream(), Vec::new());
            stream.write_all(format!("{script}exit\n").as_bytes()).await.ok()?;
            stream.take(MAX_REPLY).read_to_end(&mut reply).await.ok().map(|_| reply)
        };
        let reply = tokio::time::timeout(TIME_LIMIT, exchange).await.ok().flatten().unwrap_or_default();
        let found: Vec<_> = reply.split_str("\0superagent-path\0").skip(1).map(found).collect();
        if found.len() != paths.len() {
            return Err(Code::ProviderUnavailable
                .because("The login worked, but `sh` didn't answer. The account needs a shell that runs commands."));
        }
        Ok(found)
    }
}

fn found(record: &[u8]) -> Option<Found> {
    let mut fields = record.split_str("\0");
    let kind = fields.next().filter(|kind| *kind != b"none")?;
    let path = Path::new(fields.next()?.to_str().ok()?);
    path.is_absolute().then(|| Found { path: path.components().collect(), is_folder: kind == b"folder" })
}
