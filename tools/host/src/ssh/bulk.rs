//! Another host's end of a transfer. Small files go many to a script, and a large one has a channel of its own.

mod listing;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use superagent_core::boundary::{Access, Boundary, HEAD_BYTES};
use superagent_core::gate::Patience;
use superagent_core::{Code, Result, ToolError, text};
use tokio_util::sync::CancellationToken;

use super::{Link, Output, Piece, Remote, Script, Session, Shell};
use crate::Globs;
use crate::bulk::{self, Action, Bulk, Change, Chunk, Flow, MAX_ENTRIES, Placing, Probe, Shape, Source};

const FUNCTIONS: &str = include_str!("bulk/functions.sh");
/// For one batch of changes, or a rename.
const CHANGE_TIME: Duration = Duration::from_mins(10);
/// For reading files of any size. A dead host is noticed by its keepalive.
const READ_TIME: Duration = Duration::from_hours(24);
const CLEANUP_TIME: Duration = Duration::from_secs(5);
const MESSAGE_BYTES: usize = 300;

pub(super) struct RemoteBulk {
    link: Arc<Link>,
    root: PathBuf,
    boundary: Boundary,
    stop: CancellationToken,
}

struct Download {
    shell: Shell,
    path: PathBuf,
}

impl RemoteBulk {
    pub(super) fn new(remote: &Remote, stop: CancellationToken) -> Self {
        let (root, boundary) = (remote.target.root.clone(), remote.permit.boundary().clone());
        Self { link: Arc::clone(&remote.link), root, boundary, stop }
    }

    fn patience(&self) -> Patience {
        Patience { deadline: Instant::now() + READ_TIME, cancelled: self.stop.clone() }
    }

    fn split(&self, path: &Path) -> (PathBuf, PathBuf) {
        let full: PathBuf = self.root.join(path).components().collect();
        match full.parent().zip(full.file_name()) {
            Some((folder, name)) => (folder.to_owned(), Path::new(".").join(name)),
            None => (full, ".".into()),
        }
    }

    /// Adds a line that calls `function` with the folder and name of `path`.
    fn call(&self, script: Script, function: &str, path: &Path) -> Script {
        let (folder, name) = self.split(path);
        script.text("\n").text(function).word(&folder).word(&name)
    }

    fn changing(&self) -> Result<Script> {
        Ok(Script::new(FUNCTIONS).text("changing").word(format!("./{}", bulk::scratch_name()?)))
    }

    fn change(&self, script: Script, Change { path, action }: &Change) -> Script {
        match action {
            // Its files are yet to be written.
            Action::MakeFolder { mode } => self.call(script, "make_folder", path).word(octal(mode | 0o700)),
            Action::RemoveFolder => self.call(script, "remove_folder", path),
            Action::Remove => self.call(script, "remove", path),
            Action::Link(target) => self.call(script, "make_link", path).word(target),
            Action::SetMode(mode) => self.call(script, "set_mode", path).word(octal(*mode)),
            Action::Write { content, hash, placing } => {
                let script = self.call(script, "enter", path).text(" || fail changed\n{\n").printing(content);
                let script = self.call(script.text("\n} >\"$t\" || fail failed"), "place", path);
                script.words(terms(*placing)).text(" \"$(checksum <\"$t\")\"").word(hash)
            }
        }
    }
}

fn octal(mode: u32) -> String {
    format!("{mode:o}")
}

fn terms(Placing { mode, replaces }: Placing) -> [String; 2] {
    [if replaces { "plain" } else { "vacant" }.to_owned(), octal(mode)]
}

/// The error for a mark that tells of one. `said` is what the utilities printed.
fn failure(path: &Path, mark: &str, said: &[u8]) -> ToolError {
    let said = text::one_line(&text::abridge(String::from_utf8_lossy(said).trim(), MESSAGE_BYTES));
    match mark {
        "changed" if said.is_empty() => bulk::changed(path),
        "damaged" if said.is_empty() => bulk::damaged(path),
        _ => Code::IoError.because(format!(
            "The host failed at {}{}. Check the rights and the free space there.",
            text::quote(&path.to_string_lossy()),
            if said.is_empty() { said } else { format!(": {said}") }
        )),
    }
}

/// The next mark, and what was printed before it. `None` if the channel closes first.
async fn next_mark(output: &mut Output, said: &mut Vec<u8>) -> Result<Option<String>> {
    while let Some((_, piece)) = output.next().await? {
        match piece {
            Piece::Mark(mark) => return Ok(Some(mark)),
            Piece::Data(bytes) => said.extend(bytes.iter().take(MESSAGE_BYTES.saturating_sub(said.len()))),
        }
    }
    Ok(None)
}

async fn expect(output: &mut Output, wanted: &str, path: &Path, said: &mut Vec<u8>) -> Result<()> {
    match next_mark(output, said).await? {
        Some(mark) if mark == wanted => Ok(()),
        Some(mark) => Err(failure(path, &mark, said)),
        None => Err(Code::ProviderUnavailable.because("The host ended the session. Try again.")),
    }
}

#[async_trait]
impl Bulk for RemoteBulk {
    async fn scan(&self, top: &Path, _: Option<Arc<Globs>>) -> Result<BTreeMap<PathBuf, Shape>> {
        let parts = self.link.ask(&self.call(Script::new(FUNCTIONS), "scan", top), &self.patience()).await?;
        let part = parts.first().filter(|part| part.mark == "ok");
        let found = part.and_then(|part| listing::parse(&part.bytes, &self.split(top).1));
        let found = found.ok_or_else(|| failure(&Path::new(".").join(top), "failed", b"it can't be listed"))?;
        if found.len() > MAX_ENTRIES { Err(bulk::too_many(top)) } else { Ok(found) }
    }

    async fn probe(&self, files: Vec<(PathBuf, bool)>) -> Result<Vec<Option<Probe>>> {
        let mut script = Script::new(FUNCTIONS);
        for (path, hashed) in &files {
            self.boundary.judge(path, Access::Read)?;
            script = self.call(script, "probe", path).word(if *hashed { "hash" } else { "" });
        }
        let mut parts = self.link.ask(&script, &self.patience()).await?.into_iter();
        let probe = |_| {
            let part = parts.next()?;
            let hash = Some(part.mark.strip_prefix("ok")?).filter(|hash| !hash.is_empty()).map(str::to_owned);
            Some(Probe { head: part.bytes, hash })
        };
        Ok(files.iter().map(probe).collect())
    }

    async fn read(&self, files: Vec<(PathBuf, u64)>) -> Result<Vec<Vec<u8>>> {
        let mut script = Script::new(FUNCTIONS);
        for (path, size) in &files {
            self.boundary.judge(path, Access::Read)?;
            script = self.call(script, "small", path).word((size + 1).to_string());
        }
        let mut parts = self.link.ask(&script, &self.patience()).await?.into_iter();
        let verified = |(path, size): &(PathBuf, u64)| {
            let part = parts.next().filter(|part| part.bytes.len() as u64 == *size);
            let part = part.ok_or_else(|| bulk::changed(path))?;
            self.boundary.judge_head(path, &part.bytes[..part.bytes.len().min(HEAD_BYTES)])?;
            match part.mark.strip_prefix("ok") {
                Some(hash) if hash == bulk::sha256(&part.bytes) => Ok(part.bytes),
                Some(_) => Err(bulk::damaged(path)),
                None => Err(bulk::changed(path)),
            }
        };
        files.iter().map(verified).collect()
    }

    async fn stream(&self, path: &Path) -> Result<Box<dyn Source>> {
        self.boundary.judge(path, Access::Read)?;
        let mut shell = self.link.shell(&self.patience()).await?;
        shell.send(&self.call(Script::new(FUNCTIONS), "large", path)).await?;
        Ok(Box::new(Download { shell, path: path.to_owned() }))
    }

    async fn apply(&self, changes: Vec<Change>) -> (usize, Result<()>) {
        let sent = async {
            changes.iter().try_for_each(|change| change.judge(&self.boundary))?;
            let script = changes.iter().fold(self.changing()?, |script, change| self.change(script, change));
            // Cancelling waits for the batch, since its fate would be unknown otherwise.
            let patience = Patience { deadline: Instant::now() + CHANGE_TIME, cancelled: CancellationToken::new() };
            self.link.change(&script, &patience).await
        };
        let parts = match sent.await {
            Ok(parts) => parts,
            Err(error) => return (0, Err(error)),
        };
        let done = parts.iter().take(changes.len()).take_while(|part| part.mark == "ok").count();
        let outcome = match (changes.get(done), parts.get(done)) {
            (None, _) => Ok(()),
            (Some(change), Some(part)) => Err(failure(&change.path, &part.mark, &part.bytes)),
            (Some(_), None) => Err(Code::OutcomeUnknown.because("The host's shell ended in the middle of a change.")),
        };
        (done, outcome)
    }

    async fn store(&self, path: &Path, placing: Placing, flow: &mut Flow) -> Result<()> {
        self.boundary.judge(path, Access::Write)?;
        let script = self.call(self.changing()?, "receive", path).words(terms(placing)).word(flow.size().to_string());
        let Session { input, mut output } = self.link.shell(&self.patience()).await?.into_session();
        let mut said = Vec::new();
        let staging = async {
            input.run_last(&script).await?;
            expect(&mut output, "ready", path, &mut said).await?;
            let sending = async {
                while let Some(bytes) = flow.next().await? {
                    input.write(bytes).await?;
                }
                Ok(())
            };
            tokio::try_join!(sending, expect(&mut output, "staged", path, &mut said))
        };
        if let Err(error) = self.stop.run_until_cancelled(staging).await.unwrap_or_else(|| Err(bulk::cancelled())) {
            // At the end of its input, the script removes the scratch file.
            let cleanup = async {
                let _ = input.end().await;
                while let Ok(Some(_)) = output.next().await {}
            };
            let _ = tokio::time::timeout(CLEANUP_TIME, cleanup).await;
            return Err(error);
        }
        let verdict = format!("{}\n", flow.hash());
        let renaming = async {
            input.write(verdict).await?;
            next_mark(&mut output, &mut said).await
        };
        match tokio::time::timeout(CHANGE_TIME, renaming).await {
            Ok(Ok(Some(mark))) if mark == "ok" => Ok(()),
            Ok(Ok(Some(mark))) => Err(failure(path, &mark, &said)),
            _ => Err(Code::OutcomeUnknown.because("The host was lost just as a file was to be renamed.")),
        }
    }
}

#[async_trait]
impl Source for Download {
    async fn next(&mut self) -> Result<Chunk> {
        match self.shell.next().await? {
            Some(Piece::Data(bytes)) => Ok(Chunk::Data(bytes)),
            Some(Piece::Mark(mark)) => {
                let hash = mark.strip_prefix("ok").ok_or_else(|| failure(&self.path, &mark, b""))?.to_owned();
                // A shell whose reply was read to its end is kept.
                let _ = self.shell.next().await;
                Ok(Chunk::End(Some(hash)))
            }
            None => Err(failure(&self.path, "failed", b"")),
        }
    }
}
