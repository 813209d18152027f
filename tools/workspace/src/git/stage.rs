//! `add`, `restore` and `clean`: the actions on named files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bstr::ByteSlice;
use superagent_core::boundary::Access;
use superagent_core::{Code, Result, text};

use super::GitAction;
use super::changes::{Changed, Comparison, nameable, nul_separated, path_of};
use super::names::listed;
use super::plan::{Change, Step};
use super::repository::{PATHS_PER_COMMAND, Repository, Rights, pathspecs};

fn named(repository: &Repository<'_>, asked: &GitAction) -> Result<Vec<PathBuf>> {
    if asked.files.is_empty() {
        return Err(asked.needs_argument("`files`. A folder stands for all that is in it, and \".\" for everything"));
    }
    repository.paths(&asked.files)
}

/// The files under `named` that `git ls-files` lists with `options`, those in `also`, and a note on those that are hidden.
async fn open_files(
    repository: &Repository<'_>,
    options: &[&str],
    named: &[PathBuf],
    also: Vec<Changed>,
) -> Result<(Vec<PathBuf>, String)> {
    let mut files = repository.files(&[options, &["--exclude-standard"]].concat(), named).await?;
    files.extend(also);
    files.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    files.dedup_by(|a, b| a.path == b.path);
    let mut unlisted = named.to_vec();
    unlisted.retain(|path| !files.iter().any(|file| file.path.starts_with(path)));
    let kinds = repository.kinds(&unlisted).await?;
    if let Some((missing, _)) = unlisted.iter().zip(kinds).find(|(_, kind)| kind.is_none()) {
        return Err(Code::NotFound.because(format!(
            "{} does not exist. `files` takes paths, not patterns.",
            text::quote(&missing.to_string_lossy())
        )));
    }
    let sorted = repository.sort_out(files).await?;
    sorted.refuse_named(named)?;
    let note = sorted.left_out();
    Ok((sorted.open.into_iter().map(|file| file.path).collect(), note))
}

pub(super) async fn add(repository: &Repository<'_>, asked: &GitAction) -> Result<Change> {
    let named = named(repository, asked)?;
    let unmerged = repository.unmerged(&named).await?;
    let (paths, note) = open_files(repository, &["--modified", "--others"], &named, unmerged).await?;
    refuse_filtered(repository, &paths).await?;
    let names = if paths.is_empty() { "  nothing: no changes, or ignored\n".to_owned() } else { listed(&paths) };
    let stage = Step::new(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
    Ok(Change {
        preview: format!("Stage:\n{names}"),
        reply: format!("Staged:\n{names}{note}"),
        rights: Rights::Record,
        steps: vec![Step { input: nul_separated(&paths), ..stage }],
    })
}

/// Staged without its filter, a file of Git LFS would go in whole, and one of git-crypt unencrypted.
/// Gives each such file's filter.
pub(super) async fn needing_filters(
    repository: &Repository<'_>,
    paths: &[PathBuf],
) -> Result<BTreeMap<PathBuf, String>> {
    let listed = repository.git(&["check-attr", "-z", "--stdin", "filter"]).input(nul_separated(paths)).bytes().await?;
    let fields: Vec<_> = listed.split_str("\0").collect();
    let filtered = fields.chunks_exact(3).filter(|row| !matches!(row[2], b"unspecified" | b"unset" | b"set"));
    Ok(filtered.map(|row| (path_of(row[0]), row[2].to_str_lossy().into_owned())).collect())
}

pub(super) async fn refuse_filtered(repository: &Repository<'_>, paths: &[PathBuf]) -> Result<()> {
    let Some((path, filter)) = needing_filters(repository, paths).await?.pop_first() else { return Ok(()) };
    Err(Code::UnsupportedOperation.because(format!(
        "{} needs the filter {}, and a repository's filters are never run. Name other `files`, or ask the owner.",
        text::quote(&path.to_string_lossy()),
        text::quote(&filter)
    )))
}

pub(super) async fn restore(repository: &Repository<'_>, asked: &GitAction) -> Result<Change> {
    let named = named(repository, asked)?;
    let source = match &asked.revision {
        Some(revision) => Some(repository.commit(revision).await?),
        None => None,
    };
    let from = source.as_deref().unwrap_or(if asked.staged { "HEAD" } else { "the index" });
    if asked.staged {
        if let Some(source) = &source {
            let staged = repository.changed(&Comparison::diff(&["--cached", source]), &named).await?;
            repository.sort_out(staged).await?.all_open()?;
        }
        let names = listed(&asked.files);
        return Ok(Change {
            preview: format!("Set what is staged to {from}:\n{names}"),
            reply: format!("What is staged is now as in {from}:\n{names}"),
            rights: Rights::Record,
            steps: vec![Step::new(&["reset", "--quiet"]).with(source).with(pathspecs(named))],
        });
    }
    let sides: Vec<_> = ["-R"].into_iter().chain(source.as_deref()).collect();
    let comparison = Comparison::diff(&sides);
    let files = repository.changed(&comparison, &named).await?;
    let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
    let written = repository.judge_writing_files(&comparison, files).await?;
    let written = written + &repository.judge_discarding(&paths, asked.force).await?;
    let option = source.iter().map(|source| format!("--source={source}"));
    Ok(Change {
        preview: format!("Discard changes, restoring from {from}:\n{written}"),
        reply: format!("Restored from {from}:\n{written}"),
        rights: Rights::Rewrite,
        steps: vec![Step::new(&["restore"]).with(option).with(pathspecs(named))],
    })
}

pub(super) async fn clean(repository: &Repository<'_>, asked: &GitAction) -> Result<Change> {
    if repository.lacks_ignore_rules {
        return Err(Code::ProtectedPath.because(
            "Commands can't read the repository's core.excludesFile, so clean can't tell what is ignored. \
             Ask the owner to move it into `.git`.",
        ));
    }
    let (paths, hidden) = open_files(repository, &["--others"], &named(repository, asked)?, Vec::new()).await?;
    let (paths, unnameable) = nameable(paths);
    let boundary = repository.boundary()?;
    paths.iter().try_for_each(|path| boundary.judge(path, Access::Write))?;
    let names =
        if paths.is_empty() { "  nothing: all tracked, ignored or left out\n".to_owned() } else { listed(&paths) };
    let names = names + &repository.judge_discarding(&paths, asked.force).await?;
    let remove = |paths| Step::new(&["clean", "--force", "--quiet"]).with(pathspecs(paths));
    Ok(Change {
        preview: format!("Remove untracked files:\n{names}"),
        reply: format!("Removed:\n{names}{hidden}{unnameable}"),
        rights: Rights::Rewrite,
        steps: paths.chunks(PATHS_PER_COMMAND).map(remove).collect(),
    })
}
