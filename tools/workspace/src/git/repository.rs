//! Running Git in the sandbox, deaf to what the repository configures.
//!
//! Git takes its configuration and hooks from its "common" folder. Each call gives it a stand-in for that
//! folder, which links to the real objects and refs, and holds a configuration of our own.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use superagent_core::boundary::Access;
use superagent_core::{Call, Code, Result, ToolError, text};
use superagent_host::ssh::is_drop;
use superagent_host::{Finished, Host, Kind, Launch, Process};

use super::disk::{self, Account, Disk, Item, StandIn};
use super::layout::Layout;
use super::outside;
use super::settings::{Settings, quoted};
use crate::Workspaces;
use crate::lock::EditLock;

pub(super) const OUTPUT_BYTES: usize = 8 << 20;
pub(super) const PATHS_PER_COMMAND: usize = 500;
const IGNORE_RULES_BYTES: usize = 1 << 20;
const LINKED: [&str; 9] =
    ["HEAD", "info", "logs", "objects", "packed-refs", "refs", "reftable", "shallow", "worktrees"];

/// Git starts itself again inside each submodule, which has a configuration of its own, and drops
/// GIT_COMMON_DIR to do so. It finds this script first, which then reports nothing.
const NO_OTHER_REPOSITORY: &str = "#!/bin/sh\n[ -n \"$GIT_COMMON_DIR\" ] || exit 0\nPATH=${PATH#*:} exec git \"$@\"\n";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Rights {
    #[default]
    Look,
    /// Change the index, objects and refs.
    Record,
    /// Change the project's files too.
    Rewrite,
}

pub(super) struct Repository<'c> {
    pub workspaces: &'c Workspaces,
    pub call: &'c Call,
    pub host: Box<dyn Host>,
    pub disk: Box<dyn Disk>,
    pub layout: Layout,
    /// Where the caller's paths start, from the root.
    pub folder: PathBuf,
    /// The owner's own, which may be trusted.
    pub global: Settings,
    /// The one that Git runs as: the owner's, or the user's on an SSH host.
    pub account: Account,
    pub settings: Settings,
    /// The repository names a file of ignore rules that commands can't read.
    pub lacks_ignore_rules: bool,
    pub stand_in: Box<dyn StandIn>,
    /// A program that may change something was started.
    has_written: AtomicBool,
}

/// One change at a time in a repository and its worktrees, so that what was judged is what is done.
pub(super) fn lock(workspaces: &Workspaces, call: &Call) -> Result<EditLock> {
    let project = call.permit()?.project();
    Ok(EditLock::new(own_folder(workspaces)?.join(format!("{}.lock", project.granted_as()))))
}

pub(super) fn own_folder(workspaces: &Workspaces) -> Result<PathBuf> {
    let folder = workspaces.folder.join("git");
    fs::create_dir_all(&folder).map_err(ToolError::internal)?;
    Ok(folder)
}

impl<'c> Repository<'c> {
    pub async fn open(workspaces: &'c Workspaces, call: &'c Call) -> Result<Self> {
        let host = superagent_host::open(call)?;
        let disk = disk::of(&*host);
        let state = own_folder(workspaces)?;
        let (folder, layout, stand_in) =
            tokio::join!(callers_folder(&*host, &*disk), Layout::of(&*disk, host.root()), disk.stand_in(&state));
        let (folder, stand_in) = (folder?, stand_in?);
        let layout = layout?.ok_or_else(|| {
            Code::NotFound.because("The project's root is not a Git repository. The owner can run `git init` there.")
        })?;
        if layout.has_stray_link {
            return Err(Code::ProtectedPath.because("A file in `.git` is a link that leads out of it. Tell the owner."));
        }
        refuse_exposed(&*host, stand_in.path())?;
        let mut repository = Self {
            workspaces,
            call,
            host,
            disk,
            layout,
            folder,
            global: Settings::default(),
            account: Account::default(),
            settings: Settings::default(),
            lacks_ignore_rules: false,
            stand_in,
            has_written: AtomicBool::new(false),
        };
        let (global, other, own) = tokio::join!(
            outside::owners_settings(call, repository.as_seen_here()),
            repository.disk.other_account(&repository.layout.own),
            repository.own_settings()
        );
        repository.global = global?;
        repository.account = other?.unwrap_or_else(|| Account::owner(repository.global.clone()));
        let accounts = repository.global.identity().overridden_by(repository.account.settings.clone());
        repository.settings = accounts.overridden_by(own?);
        let own_rules = repository.own_ignore_rules().await?;
        repository.lacks_ignore_rules =
            own_rules.as_ref().is_some_and(|read| read.code != 0 || read.stdout.len() > IGNORE_RULES_BYTES);
        let own_rules = own_rules.filter(|_| !repository.lacks_ignore_rules).map(|read| read.stdout);
        repository.furnish(own_rules).await?;
        Ok(repository)
    }

    /// What Git on this machine may take for the repository.
    pub fn as_seen_here(&self) -> &Path {
        if self.host.remote().is_some() { Path::new(outside::NO_REPOSITORY) } else { &self.layout.own }
    }

    /// Read with no more rights than any command has, since it may include other files.
    async fn own_settings(&self) -> Result<Settings> {
        let file = self.layout.common.join("config");
        let argv = ["git", "-C", "/", "config", "--includes", "--list", "-z", "--file", &file.to_string_lossy()];
        let listed = self.look(Launch { argv: strings(&argv), ..Launch::default() }, Vec::new()).await;
        let listed = listed.map_err(|mut error| {
            if error.code == Code::SandboxUnavailable {
                error.message.insert_str(0, "Git runs as a command, even when it only looks. ");
            }
            error
        })?;
        Ok(Settings::parse(&succeeded("config", listed)?))
    }

    /// Read likewise, since the repository may name any file.
    async fn own_ignore_rules(&self) -> Result<Option<Finished>> {
        let Self { account, settings, .. } = self;
        let [own, accounts] = [settings, &account.settings].map(|it| account.path(it, "core.excludesfile"));
        let Some(file) = own.filter(|own| Some(own) != accounts.as_ref()) else { return Ok(None) };
        let file = self.layout.root.join(file);
        if self.disk.follow_one(file.clone(), 0).await?.is_none_or(|found| found.kind != Kind::File) {
            return Ok(None);
        }
        let argv = strings(&["cat", &file.to_string_lossy()]);
        self.look(Launch { argv, ..Launch::default() }, Vec::new()).await.map(Some)
    }

    async fn furnish(&self, own_ignore_rules: Option<Vec<u8>>) -> Result<()> {
        let mut items = Vec::from(LINKED.map(|name| (name, Item::Link(self.layout.common.join(name)))));
        let ignore = quoted(&self.scratch("ignore").to_string_lossy());
        let config = format!("{}[core]\nexcludesFile = {ignore}\n", self.settings.harmless());
        items.extend([
            ("bin", Item::Folder),
            ("bin/git", Item::Program(NO_OTHER_REPOSITORY)),
            ("config", Item::File(config.into())),
        ]);
        // Without the account's own ignore rules, `clean` would remove what they keep.
        let rules = own_ignore_rules.map(Item::File).or_else(|| self.account.ignore_file().map(Item::CopyOf));
        items.extend(rules.map(|rules| ("ignore", rules)));
        self.stand_in.furnish(&items).await
    }

    /// A path on the project's host that Git can use until the call ends.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.stand_in.path().join(name)
    }

    /// What is at each path from the root. A link there is not followed.
    pub async fn kinds(&self, paths: &[PathBuf]) -> Result<Vec<Option<Kind>>> {
        let paths: Vec<_> = paths.iter().map(|path| self.layout.root.join(path)).collect();
        self.disk.kinds(&paths).await
    }

    pub async fn spawn(&self, launch: Launch) -> Result<Process> {
        let writes = launch.writes || launch.writes_git;
        let process = self.host.spawn(&self.workspaces.sandbox, launch).await?;
        self.has_written.fetch_or(writes, Ordering::Relaxed);
        Ok(process)
    }

    pub async fn launch(&self, launch: Launch, input: Vec<u8>) -> Result<Finished> {
        self.spawn(launch).await?.finish(self.call, input, OUTPUT_BYTES).await
    }

    /// Launches a program that changes nothing.
    pub async fn look(&self, launch: Launch, input: Vec<u8>) -> Result<Finished> {
        self.retrying(|| self.launch(launch.clone(), input.clone())).await
    }

    /// Looks once more if the connection dropped.
    pub async fn retrying<F: Future<Output = Result<Finished>>>(&self, look: impl Fn() -> F) -> Result<Finished> {
        for _ in 0..2 {
            match look().await {
                Err(error) if error.code == Code::OutcomeUnknown || is_drop(&error) => {}
                outcome => return outcome,
            }
        }
        Err(Code::ProviderUnavailable.because("The connection to the SSH host keeps dropping. Call again later."))
    }

    /// A host that is lost between two steps of a change leaves it in doubt, as one lost during a step does.
    pub fn doubting(&self, error: ToolError) -> ToolError {
        let is_lost = self.host.remote().is_some_and(|remote| !remote.link.is_connected());
        if error.code == Code::OutcomeUnknown || !is_lost || !self.has_written.load(Ordering::Relaxed) {
            return error;
        }
        Code::OutcomeUnknown.because(format!(
            "The connection dropped, and part of the change may be made. See the status before calling again.\n{}",
            error.message
        ))
    }
}

/// From the root.
async fn callers_folder(host: &dyn Host, disk: &dyn Disk) -> Result<PathBuf> {
    let folder = host.locate(Path::new(""), Access::See).await?.path;
    if folder.is_absolute() {
        return Err(superagent_core::boundary::outside(&folder));
    }
    let above: Vec<_> = folder.ancestors().filter(|path| !path.as_os_str().is_empty()).collect();
    let entries: Vec<_> = above.iter().map(|path| host.root().join(path).join(".git")).collect();
    if let Some((nested, _)) = above.iter().zip(disk.kinds(&entries).await?).find(|(_, kind)| kind.is_some()) {
        return Err(Code::UnsupportedOperation.because(format!(
            "{} is a repository of its own. Pass its `projectId`, or ask the owner to register it.",
            text::quote(&nested.to_string_lossy())
        )));
    }
    Ok(folder)
}

/// Whoever can write to the stand-in can make Git run a program. On this machine it is in the blocked state folder.
fn refuse_exposed(host: &dyn Host, stand_in: &Path) -> Result<()> {
    let Some(target) = host.remote().map(|remote| &remote.target) else { return Ok(()) };
    if target.allow.iter().chain([&target.root]).any(|folder| stand_in.starts_with(folder)) {
        return Err(Code::UnsupportedOperation.because(
            "The project reaches ~/.cache/superagent on its host, where Git's settings are kept. \
             The owner can register a narrower folder.",
        ));
    }
    Ok(())
}

/// A command line holds only UTF-8.
pub(super) fn is_nameable(path: &Path) -> bool {
    path.to_str().is_some()
}

/// Ends the options, and names each path so that nothing in it is a pattern.
pub(super) fn pathspecs(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<String> {
    let literal = paths.into_iter().map(|path| format!(":(literal){}", Path::new(".").join(path).display()));
    ["--".to_owned()].into_iter().chain(literal).collect()
}

pub(super) fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

pub(super) fn succeeded(verb: &str, finished: Finished) -> Result<Vec<u8>> {
    if finished.cut {
        return Err(Code::TooLarge
            .because(format!("git {verb} printed over {} MiB. Name fewer or smaller `files`.", OUTPUT_BYTES >> 20)));
    }
    if finished.code == 0 { Ok(finished.stdout) } else { Err(failure(&format!("git {verb}"), &finished)) }
}

pub(super) fn failure(what: &str, finished: &Finished) -> ToolError {
    let said = [&finished.stdout, &finished.stderr].map(|bytes| text::abridge(&String::from_utf8_lossy(bytes), 8000));
    Code::CommandFailed.because(format!("{what} failed:\n{}", said.concat().trim())).with("exitCode", finished.code)
}
