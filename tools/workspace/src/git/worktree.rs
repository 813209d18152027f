//! Linked worktrees, in a folder of the project that Git ignores.
//!
//! Their few files are made and removed here: `git worktree` would read the repository's configuration,
//! and would prune the owner's own worktrees, which it can't see from the sandbox.

use std::path::{Path, PathBuf};

use superagent_core::boundary::Access;
use superagent_core::{Call, Code, Result, limits, text};
use superagent_host::Kind;

use super::branches::{from_head, track};
use super::changes::{Changed, nul_separated, path_of};
use super::disk::{self, Disk, NewFile};
use super::guard::needs_approval;
use super::layout::named_by;
use super::names::{branch_name, listed};
use super::plan::Change;
use super::repository::{self, Repository, Rights};
use crate::Workspaces;

pub const FOLDER: &str = ".worktrees";
const REMOTE: &str = "origin";

/// One worktree of the project that `call` is routed to.
pub struct Worktree<'c> {
    workspaces: &'c Workspaces,
    call: &'c Call,
    disk: Box<dyn Disk>,
    root: PathBuf,
    name: String,
}

/// Where a new worktree starts.
pub struct Start {
    pub branch: String,
    pub commit: String,
    pub is_new_branch: bool,
    follows_remote: bool,
}

/// What is in a worktree's folder now.
pub struct Checkout {
    pub is_gone: bool,
    pub branch: Option<String>,
}

/// One for each of `folders`, which are on the host of the project that `call` is routed to.
pub async fn checkouts(call: &Call, folders: &[PathBuf]) -> Result<Vec<Checkout>> {
    let disk = disk::of(&*superagent_host::open(call)?);
    let entries: Vec<_> = folders.iter().map(|folder| folder.join(".git")).collect();
    let (present, found) = tokio::try_join!(disk.follow(folders, 0), disk.follow(&entries, limits::PATH_BYTES))?;
    let own =
        folders.iter().zip(&found).map(|(it, found)| it.join(found.as_ref().and_then(named_by).unwrap_or(".git")));
    let heads: Vec<_> = own.map(|own| own.join("HEAD")).collect();
    let heads = disk.follow(&heads, limits::PATH_BYTES).await?;
    let checkouts = present.into_iter().zip(heads).map(|(folder, head)| Checkout {
        is_gone: folder.is_none(),
        branch: head.and_then(|head| Some(head.first_line()?.strip_prefix("ref: refs/heads/")?.to_owned())),
    });
    Ok(checkouts.collect())
}

impl<'c> Worktree<'c> {
    /// `name` is one plain word.
    pub fn named(workspaces: &'c Workspaces, call: &'c Call, name: &str) -> Result<Self> {
        let host = superagent_host::open(call)?;
        Ok(Self { workspaces, call, disk: disk::of(&*host), root: host.root().to_owned(), name: name.to_owned() })
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join(FOLDER).join(&self.name)
    }

    fn records(&self) -> PathBuf {
        self.root.join(self.places().1)
    }

    /// Its folder, and Git's records of it.
    fn places(&self) -> (PathBuf, PathBuf) {
        (Path::new(FOLDER).join(&self.name), format!(".git/worktrees/superagent-{}", self.name).into())
    }

    async fn main(&self) -> Result<Repository<'c>> {
        let repository = Repository::open(self.workspaces, self.call).await?;
        if repository.layout.common != self.root.join(".git")
            || repository.settings.get("extensions.refstorage").is_some_and(|storage| storage != "files")
        {
            return Err(Code::UnsupportedOperation
                .because("Worktrees need a project with its own `.git` folder, and no reftable. Use a branch."));
        }
        repository.boundary()?.judge(&Path::new(FOLDER).join(&self.name), Access::Write)?;
        Ok(repository)
    }

    /// Points `repository` at this worktree, which is judged by the same relative paths as the project.
    fn enter(&self, repository: &mut Repository<'_>) {
        (repository.layout.root, repository.layout.own) = (self.folder(), self.records());
    }

    pub async fn plan(&self, branch: &str, from: Option<&str>) -> Result<Start> {
        self.start(&self.main().await?, branch, from).await
    }

    async fn start(&self, repository: &Repository<'_>, branch: &str, from: Option<&str>) -> Result<Start> {
        let full_name = format!("refs/heads/{}", branch_name(branch)?);
        if self.disk.kinds(&[self.folder(), self.records()]).await?.iter().any(Option::is_some) {
            return Err(Code::AlreadyExists.because(format!("{FOLDER}/{} is taken. Choose another id.", self.name)));
        }
        let existing = repository.find_commit(&full_name).await?;
        let users = repository.git(&["for-each-ref", "--format=%(worktreepath)", &full_name]).text().await?;
        if existing.is_some() && (from.is_some() || !users.trim().is_empty()) {
            return Err(Code::AlreadyExists.because(format!(
                "The branch {branch} is checked out, or can't start at `ref`. Pass a new `branch`."
            )));
        }
        let fetched = match (&existing, from) {
            (None, None) => repository.find_commit(&format!("refs/remotes/{REMOTE}/{branch}")).await?,
            _ => None,
        };
        let commit = match existing.as_ref().or(fetched.as_ref()) {
            Some(tip) => tip.clone(),
            None => repository.commit(from.unwrap_or("HEAD")).await?,
        };
        let comparison = from_head(repository, repository.find_commit("HEAD").await?, &commit).await?;
        let boundary = repository.boundary()?;
        let differing = repository.changed(&comparison, &[]).await?;
        let mut asking = differing.iter().filter(|file| file.status != 'D' && needs_approval(&file.path));
        asking.try_for_each(|file| boundary.judge(&file.path, Access::Write))?;
        Ok(Start {
            branch: branch.to_owned(),
            commit,
            is_new_branch: existing.is_none(),
            follows_remote: fetched.is_some(),
        })
    }

    pub async fn create(&self, branch: &str, from: Option<&str>) -> Result<Start> {
        let lock = repository::lock(self.workspaces, self.call)?;
        let _turn = lock.acquire(self.call.patience().deadline).await?;
        let mut repository = self.main().await?;
        let start = self.start(&repository, branch, from).await?;
        let made = self.make(&mut repository, &start).await;
        made.map(|()| start).map_err(|error| repository.doubting(error))
    }

    async fn make(&self, repository: &mut Repository<'_>, start: &Start) -> Result<()> {
        let branch = &*start.branch;
        if start.is_new_branch {
            repository.git(&["branch", "--", branch, &start.commit]).rights(Rights::Record).bytes().await?;
        }
        if start.follows_remote {
            let steps = track(repository, branch, REMOTE).into();
            Change { rights: Rights::Record, steps, ..Change::default() }.carry_out(repository, "git branch").await?;
        }
        self.enter(repository);
        let made = match self.link(branch).await {
            Ok(()) => check_out(repository).await,
            failed => failed,
        };
        if made.is_err() {
            // The first failure is the one to report.
            let _ = self.erase().await;
        }
        made
    }

    async fn link(&self, branch: &str) -> Result<()> {
        let (folder, records) = self.places();
        let file = |path, line| NewFile { path, line, may_exist: false };
        let files = [
            NewFile { may_exist: true, ..file(Path::new(FOLDER).join(".gitignore"), "*".to_owned()) },
            file(records.join("commondir"), "../..".to_owned()),
            file(records.join("HEAD"), format!("ref: refs/heads/{branch}")),
            file(records.join("gitdir"), self.folder().join(".git").to_string_lossy().into_owned()),
            file(folder.join(".git"), format!("gitdir: {}", self.records().display())),
        ];
        self.disk.create(&self.root, &files).await
    }

    /// Refuses what must not be lost. Returns the work that `force` gives up.
    pub async fn check_removal(&self, force: bool) -> Result<String> {
        if self.disk.follow_one(self.folder(), 0).await?.is_none() {
            return Ok(String::new());
        }
        let mut repository = self.main().await?;
        self.enter(&mut repository);
        let untracked = repository.git(&["ls-files", "-z", "--others", "--directory"]).text().await?;
        let mut files = repository.files(&["--others", "--modified", "--exclude-standard"], &[]).await?;
        files.extend(untracked.split_terminator('\0').map(|path| Changed::on_disk(path.into())));
        let inside = Path::new(FOLDER).join(&self.name);
        let from_project = files.into_iter().map(|file| Changed::on_disk(inside.join(file.path))).collect();
        self.main().await?.sort_out(from_project).await?.all_open()?;
        let mut entries = repository.entries(&["--cached", "--others", "--exclude-standard"], &[]).await?;
        entries.extend(untracked.split_terminator('\0').map(PathBuf::from));
        let records: Vec<_> = entries.iter().map(|path| path.join(".git")).collect();
        let kinds = repository.kinds(&records).await?;
        if let Some((nested, _)) = entries.iter().zip(kinds).find(|(_, kind)| *kind == Some(Kind::Folder)) {
            return Err(Code::ProtectedPath.because(format!(
                "{} is a repository of its own, whose history would be lost. Ask the owner to move or delete it.",
                text::quote(&inside.join(nested).to_string_lossy())
            )));
        }

        let status = repository.git(&["status", "--porcelain", "-z", "--no-renames"]).text().await?;
        let mut work = listed(status.split_terminator('\0'));
        if let Some(head) = repository.find_commit("HEAD").await?
            && repository.git(&["for-each-ref", "--count=1", "--contains", &head]).bytes().await?.is_empty()
        {
            work += &format!("  the commit {head}, which is on no branch\n");
        }
        if !work.is_empty() && !force {
            return Err(Code::FileChanged.because(format!(
                "{} has work that no branch holds. Commit it to one, or pass `force` to lose it:\n{work}",
                text::quote(&self.name)
            )));
        }
        Ok(work)
    }

    /// Its branch stays.
    pub async fn remove(&self, force: bool) -> Result<()> {
        let lock = repository::lock(self.workspaces, self.call)?;
        let _turn = lock.acquire(self.call.patience().deadline).await?;
        self.check_removal(force).await?;
        self.erase().await
    }

    async fn erase(&self) -> Result<()> {
        self.disk.remove(&self.root, &<[_; 2]>::from(self.places())).await
    }
}

/// Secret and blocked files are not copied. Git is told so, and doesn't take them for deleted.
async fn check_out(repository: &Repository<'_>) -> Result<()> {
    repository.git(&["read-tree", "HEAD"]).rights(Rights::Record).bytes().await?;
    let names = repository.git(&["ls-files", "-z"]).bytes().await?;
    let boundary = repository.boundary()?;
    let paths = names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(path_of);
    let hidden = nul_separated(paths.filter(|path| boundary.judge(path, Access::Read).is_err()));
    let skip = repository.git(&["update-index", "--skip-worktree", "-z", "--stdin"]).input(hidden);
    skip.rights(Rights::Record).bytes().await?;
    repository.git(&["checkout-index", "--all", "--index"]).rights(Rights::Rewrite).bytes().await.map(drop)
}
