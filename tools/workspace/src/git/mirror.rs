//! The gateway's own bare repository, which alone talks to a remote. No sandbox ever sees it: objects
//! cross between it and the project as packs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use superagent_core::{Code, Result, ToolError};
use superagent_host::Finished;
use tempfile::TempDir;
use tokio::sync::oneshot;

use super::outside;
use super::relay::{self, Relay};
use super::repository::{Repository, Rights, own_folder, succeeded};
use super::settings::Settings;
use crate::lock::EditLock;

const DOWNLOAD_TIME: Duration = Duration::from_secs(30 * 60);
const REFS: [&str; 2] = ["for-each-ref", "--format=%(refname) %(objectname)"];
const KNOWN: [&str; 2] = ["cat-file", "--batch-check=%(objectname)"];

/// Each ref's object.
pub(super) type Refs = BTreeMap<String, String>;

pub(super) struct Mirror<'r> {
    repository: &'r Repository<'r>,
    folder: PathBuf,
    url: &'r str,
    access: Settings,
    /// On this machine, for input and packs.
    scratch: TempDir,
}

impl<'r> Mirror<'r> {
    pub async fn open(repository: &'r Repository<'r>, url: &'r str) -> Result<Self> {
        let machine = repository.host.remote().map(|remote| remote.target.machine()).unwrap_or_default();
        let key = digest(&SHA256, format!("{machine}{}\0{url}", repository.layout.common.display()).as_bytes());
        let project = repository.call.permit()?.project().granted_as();
        let name = format!("{project}-{}.git", data_encoding::HEXLOWER.encode(&key.as_ref()[..8]));
        let folder = own_folder(repository.workspaces)?.join(name);
        let scratch = tempfile::Builder::new().prefix("call-").tempdir_in(own_folder(repository.workspaces)?);
        let scratch = scratch.map_err(ToolError::internal)?;
        let mut mirror = Self { repository, folder, url, access: Settings::default(), scratch };
        if !mirror.folder.join("objects").exists() {
            let format = repository.settings.get("extensions.objectformat").unwrap_or("sha1");
            mirror.run(&["init", "--bare", "--template=", &format!("--object-format={format}")], "").await?;
        }
        let Repository { call, global, .. } = repository;
        mirror.access = outside::access_from(call, repository.as_seen_here(), global, &mirror.folder).await?;
        Ok(mirror)
    }

    fn command(&self, arguments: &[&str], input: &str) -> Result<Command> {
        self.arranged(outside::git(), arguments, input)
    }

    /// The command that talks to the remote, whose `service` answers. The URL goes between `options` and `refs`.
    async fn exchange(&self, service: &str, options: &[&str], refs: &[&str]) -> Result<(Command, Option<Relay>)> {
        let to = |url| [options, &["--", url], refs].concat();
        let Some(remote) = self.repository.host.remote().filter(|_| self.url.starts_with('/')) else {
            return Ok((self.command(&to(self.url), "")?, None));
        };
        let mut command = self.arranged(relay::git(), &to(relay::URL), "")?;
        let relay = Relay::start(remote, service, self.url, &mut command).await?;
        Ok((command, Some(relay)))
    }

    fn arranged(&self, mut command: Command, arguments: &[&str], input: &str) -> Result<Command> {
        if std::env::var_os("GIT_SSH").is_none() {
            let configured = self.repository.global.get("core.sshcommand").unwrap_or("ssh");
            let ssh = std::env::var("GIT_SSH_COMMAND").unwrap_or_else(|_| configured.to_owned());
            command.env("GIT_SSH_COMMAND", ssh + " -o BatchMode=yes");
        }
        for setting in ["core.hooksPath=/dev/null", "gc.autoDetach=false", "push.followTags=false"] {
            command.args(["-c", setting]);
        }
        let file = self.scratch.path().join("input");
        let input = fs::write(&file, input).and_then(|()| File::open(&file)).map_err(ToolError::internal)?;
        command.envs(self.access.as_environment()).env("GIT_DIR", &self.folder).args(arguments).stdin(input);
        Ok(command)
    }

    async fn finish(&self, verb: &str, command: Command) -> Result<String> {
        printed(verb, outside::finish(self.repository.call, command).await?)
    }

    async fn run(&self, arguments: &[&str], input: &str) -> Result<String> {
        self.finish(arguments.first().unwrap_or(&""), self.command(arguments, input)?).await
    }

    async fn refs(&self) -> Result<Refs> {
        Ok(parse_refs(&self.run(&REFS, "").await?))
    }

    /// Brings the remote's branches and tags here, and their objects into the project. `ours` are the project's refs.
    pub async fn fetch(&self, ours: &Refs, tracking: &str) -> Result<Refs> {
        let cancelled = &self.repository.call.patience().cancelled;
        let downloaded = cancelled.run_until_cancelled(Box::pin(self.download(ours, tracking))).await;
        downloaded.ok_or_else(|| Code::Cancelled.because("The call was cancelled."))??;
        let theirs = self.refs().await?;
        let common = self.run(&KNOWN, &lines("", ours.values().map(|id| &**id))).await?;
        let wanted = theirs.values().map(|id| &**id).filter(|id| !common.contains(id));
        let wanted = lines("", wanted);
        if !wanted.is_empty() {
            let pack = self.scratch.path().join("in.pack");
            let revisions = wanted + &lines("^", present(&common));
            let mut command = self.command(&["pack-objects", "--revs", "--quiet", "--stdout"], &revisions)?;
            command.stdout(File::create(&pack).map_err(ToolError::internal)?);
            self.finish("pack-objects", command).await?;
            let unpack = self.repository.git(&["index-pack", "--stdin"]).redirect('<', &pack);
            unpack.rights(Rights::Record).bytes().await?;
        }
        Ok(theirs)
    }

    /// The download outlives the call. A later call waits for it, then asks only for what has come since.
    async fn download(&self, ours: &Refs, tracking: &str) -> Result<()> {
        let deadline = self.repository.call.patience().deadline;
        let goes_on = || Code::Timeout.because("The download goes on in the background. Call again to wait for it.");
        let turn = EditLock::new(self.folder.join("downloading")).acquire(deadline).await;
        let turn = turn.map_err(|error| if error.code == Code::ServerBusy { goes_on() } else { error })?;
        let unheard = self.folder.join("failure");
        if let Ok(failure) = fs::read_to_string(&unheard) {
            fs::remove_file(&unheard).map_err(ToolError::internal)?;
            let message = format!("The download in the background failed. Call again to start anew.\n{failure}");
            return Err(Code::CommandFailed.because(message));
        }
        if self.refs().await?.is_empty() {
            self.seed(ours, tracking).await;
        }
        let all = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        let fetch = ["fetch", "--quiet", "--prune", "--no-recurse-submodules"];
        let (command, relay) = self.exchange("upload-pack", &fetch, &all).await?;
        let (report, outcome) = oneshot::channel();
        tokio::spawn(async move {
            let ended = served(relay, outside::finish_within(DOWNLOAD_TIME, command)).await;
            if let Err(Err(error)) = report.send(ended.and_then(|finished| printed("fetch", finished))) {
                let _ = fs::write(unheard, error.message);
            }
            drop(turn);
        });
        let outcome = tokio::time::timeout_at(deadline.into(), outcome).await.map_err(|_| goes_on())?;
        outcome.map_err(ToolError::internal)?.map(drop)
    }

    /// Spares the first fetch from downloading what the project has. A shallow clone has too little for that.
    async fn seed(&self, ours: &Refs, tracking: &str) {
        let branches: Vec<_> = ours.iter().filter_map(|(name, id)| Some((name.strip_prefix(tracking)?, id))).collect();
        if !branches.is_empty() && self.take(&lines("", branches.iter().map(|(_, id)| &***id))).await.is_ok() {
            let updates: String =
                branches.iter().map(|(name, id)| format!("update refs/heads/{name} {id}\n")).collect();
            let _ = self.run(&["update-ref", "--stdin"], &updates).await;
        }
    }

    /// Copies the history of `tips`, one to a line, from the project.
    async fn take(&self, tips: &str) -> Result<()> {
        let here = lines("", self.refs().await?.values().map(|id| &**id));
        let common = self.repository.git(&KNOWN).input(here).text().await?;
        let pack = self.scratch.path().join("out.pack");
        let packing = self.repository.git(&["pack-objects", "--revs", "--quiet", "--stdout"]).redirect('>', &pack);
        packing.input(tips.to_owned() + &lines("^", present(&common))).bytes().await?;
        let mut command = self.command(&["index-pack", "--stdin"], "")?;
        command.stdin(File::open(&pack).map_err(ToolError::internal)?);
        self.finish("index-pack", command).await?;
        match self.run(&["rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"], tips).await {
            Err(error) if error.code == Code::CommandFailed => {
                Err(Code::CommandFailed.because("The project has only part of its history. Fetch, then push again."))
            }
            checked => checked.map(drop),
        }
    }

    /// Where `branch` is on the remote now.
    pub async fn tip(&self, branch: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let (command, relay) = self.exchange("upload-pack", &["ls-remote"], &[&name]).await?;
        let listed = printed("ls-remote", served(relay, outside::finish(self.repository.call, command)).await?)?;
        let mut refs = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.find(|(_, listed)| *listed == name).map(|(id, _)| id.to_owned()))
    }

    /// With a `lease`, it replaces the branch if that is still the commit named, or absent if none is.
    pub async fn push(&self, tip: &str, branch: &str, lease: Option<&str>) -> Result<()> {
        self.take(&format!("{tip}\n")).await?;
        let name = format!("refs/heads/{branch}");
        let force = lease.map_or("--no-force".to_owned(), |expected| format!("--force-with-lease={name}:{expected}"));
        let options = ["push", "--recurse-submodules=no", &force];
        let (command, relay) = self.exchange("receive-pack", &options, &[&format!("{tip}:{name}")]).await?;
        printed("push", served(relay, outside::finish(self.repository.call, command)).await?)?;
        // Only saves work next time, and fails where a stale branch has a clashing name.
        let _ = self.run(&["update-ref", &name, tip], "").await;
        Ok(())
    }
}

pub(super) async fn project_refs(repository: &Repository<'_>) -> Result<Refs> {
    Ok(parse_refs(&repository.git(&REFS).text().await?))
}

async fn served(relay: Option<Relay>, git: impl Future<Output = Result<Finished>>) -> Result<Finished> {
    match relay {
        Some(relay) => relay.serve(git).await,
        None => git.await,
    }
}

fn printed(verb: &str, finished: Finished) -> Result<String> {
    let printed = succeeded(verb, finished);
    let printed = printed.map_err(|error| ToolError { message: without_credentials(&error.message), ..error })?;
    Ok(String::from_utf8_lossy(&printed).into_owned())
}

fn parse_refs(listed: &str) -> Refs {
    let refs = listed.lines().filter_map(|line| line.split_once(' ')).filter(|(name, _)| !name.ends_with("/HEAD"));
    refs.map(|(name, id)| (name.to_owned(), id.to_owned())).collect()
}

fn lines<'a>(prefix: &str, ids: impl Iterator<Item = &'a str>) -> String {
    ids.map(|id| format!("{prefix}{id}\n")).collect()
}

fn present(checked: &str) -> impl Iterator<Item = &str> {
    checked.lines().filter(|line| !line.ends_with(" missing"))
}

/// The owner's `insteadOf` rules can put a token into the URL that Git reports.
fn without_credentials(message: &str) -> String {
    let mut parts = message.split("://");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |cleaned, part| {
        let authority = part.split(['/', ' ', '\n']).next().unwrap_or_default();
        cleaned + "://" + &part[authority.rfind('@').map_or(0, |at| at + 1)..]
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reported_url_loses_its_credentials() {
        let cleaned = super::without_credentials("no 'https://me:pw@git.example/a@b' for me@home");
        assert_eq!(cleaned, "no 'https://git.example/a@b' for me@home");
    }
}
