//! `commit`.

use superagent_core::{Code, Result, text};

use super::changes::Comparison;
use super::hooks::Hooks;
use super::repository::{Repository, Rights};
use super::{GitAction, merge};

const MESSAGE_BYTES: usize = 64 << 10;
const PREVIEW_PATCH_BYTES: usize = 128 << 10;

/// As Git would find it, or on an SSH host that has none, the owner's.
pub(super) fn identity(repository: &Repository<'_>) -> Result<String> {
    match ["user.name", "user.email"].map(|key| repository.settings.get(key)) {
        [Some(name), Some(email)] => Ok(text::one_line(&format!("{name} <{email}>"))),
        _ => Err(Code::CommandFailed.because(
            "Commits carry the owner's name and email, which are not set. The owner can run: \
             git config --global user.name NAME && git config --global user.email ADDRESS",
        )),
    }
}

pub(super) fn message(asked: &GitAction) -> Result<Option<&str>> {
    match asked.message.as_deref().map(str::trim).filter(|message| !message.is_empty()) {
        Some(message) if message.len() > MESSAGE_BYTES || message.contains('\0') => {
            Err(asked.needs_argument("a `message` of at most 64 KiB, with no NUL"))
        }
        message => Ok(message),
    }
}

/// Returns the message.
async fn check<'a>(repository: &Repository<'_>, asked: &'a GitAction) -> Result<&'a str> {
    let message = message(asked)?.ok_or_else(|| asked.needs_argument("a `message`"))?;
    identity(repository)?;
    let staged = repository.changed(&Comparison::diff(&["--cached"]), &[]).await?;
    if staged.is_empty() && !merge::is_in_progress(repository) {
        return Err(Code::InvalidArguments.because("Nothing is staged. Use the add action first."));
    }
    if !repository.sort_out(staged).await?.hidden.is_empty() {
        return Err(Code::ProtectedPath
            .because("A secret or blocked file is staged. Unstage it with restore and `staged`, or ask the owner."));
    }
    Ok(message)
}

fn merge_note(repository: &Repository<'_>) -> &'static str {
    if !merge::is_in_progress(repository) {
        return "";
    }
    "This commit concludes a merge. Any change of the other side that it lacks counts as rejected.\n"
}

pub(super) async fn preview(repository: &Repository<'_>, asked: &GitAction) -> Result<String> {
    let message = check(repository, asked).await?;
    let hooks =
        Hooks::of(repository).preview(&["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"]).await?;
    let summary = repository.git(&["diff", "--cached", "--raw"]).text().await?;
    let patch = repository.patch(&Comparison::diff(&["--cached"]), &[]).await?;
    let changes = text::abridge(&format!("{summary}\n{patch}"), PREVIEW_PATCH_BYTES);
    Ok(format!("Commit as {}:\n{message}\n\n{}{hooks}{changes}", identity(repository)?, merge_note(repository)))
}

pub(super) async fn run(repository: &Repository<'_>, asked: &GitAction) -> Result<String> {
    let message = format!("{}\n", check(repository, asked).await?);
    let mut hooks = Hooks::of(repository);
    hooks.run("pre-commit", &[], "").await?;
    let message = hooks.run_on_message("prepare-commit-msg", &["message"], message).await?;
    let message = hooks.run_on_message("commit-msg", &[], message).await?;
    if !hooks.report.is_empty() {
        // Not every sandbox keeps a hook from staging files.
        check(repository, asked).await?;
    }
    let merged = merge_note(repository);
    let made = repository.git(&["commit", "--file=-"]).input(message).rights(Rights::Record).text().await?;
    // The commit stands, whatever this one says.
    let afterwards = hooks.run("post-commit", &[], "").await.err().map(|error| error.message).unwrap_or_default();
    Ok(format!("{made}{merged}{}{afterwards}", hooks.report))
}
