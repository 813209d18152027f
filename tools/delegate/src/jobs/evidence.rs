//! The files that a job is expected to make or change.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use superagent_core::boundary::{Access, fold};
use superagent_core::gate::Patience;
use superagent_core::{Call, Code, Result, text};
use superagent_host::{Body, Kind, Opened, blocking, io_error};

use crate::invalid;

const HASHING_TIME: Duration = Duration::from_secs(30);
const PATH_BYTES: usize = 500;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Evidence {
    /// From the project's root.
    pub path: String,
    /// The same for one file, whichever project or letter case it is named by.
    pub claim: String,
    /// The SHA-256 of its content, if it was there.
    pub before: Option<String>,
    pub after: Option<String>,
    /// It is there, and new or different.
    pub changed: bool,
}

pub async fn claims(call: &Call, paths: &[String]) -> Result<Vec<Evidence>> {
    let (host, mut claims) = (superagent_host::open(call)?, Vec::<Evidence>::new());
    let machine = call.permit()?.project().ssh().map(|target| format!("{}:", target.machine())).unwrap_or_default();
    for given in paths {
        let located = host.locate(Path::new(given), Access::Write).await?;
        let path = located.path.to_string_lossy().into_owned();
        if located.kind.is_some_and(|kind| kind != Kind::File) || path.len() > PATH_BYTES {
            let given = text::quote(given);
            return Err(invalid(format!("{given} can't be an artifact. Name a file, in at most {PATH_BYTES} bytes.")));
        }
        let claim = machine.clone() + &fold(&host.root().join(&located.path));
        if claims.iter().all(|earlier| earlier.claim != claim) {
            claims.push(Evidence { path, claim, ..Evidence::default() });
        }
    }
    Ok(claims)
}

/// Once the job has ended, which may be long after its call.
pub async fn complete(artifacts: &mut [Evidence], call: &Call) {
    let call = call.with_patience(Patience { deadline: Instant::now() + HASHING_TIME, cancelled: Default::default() });
    for artifact in artifacts {
        artifact.after = artifact.hash(&call).await.ok().flatten();
        artifact.changed = artifact.after.is_some() && artifact.after != artifact.before;
    }
}

impl Evidence {
    /// `None` if it isn't there, or has become a link to another file.
    pub(super) async fn hash(&self, call: &Call) -> Result<Option<String>> {
        let host = superagent_host::open(call)?;
        let Opened { path, body, .. } = match host.open(&host.root().join(&self.path), Access::Read).await {
            Ok(opened) if opened.path == Path::new(&self.path) => opened,
            Err(error) if error.code != Code::NotFound => return Err(error),
            _ => return Ok(None),
        };
        let mut content: Box<dyn Read + Send> = match body {
            Body::Whole(bytes) => Box::new(std::io::Cursor::new(bytes)),
            Body::Stream(stream) => stream,
        };
        blocking(move || {
            let (mut hash, mut chunk) = (Context::new(&SHA256), vec![0; 64 << 10]);
            while let length @ 1.. = content.read(&mut chunk).map_err(|error| io_error(&path, &error))? {
                hash.update(&chunk[..length]);
            }
            Ok(Some(data_encoding::HEXLOWER.encode(hash.finish().as_ref())))
        })
        .await
    }
}
