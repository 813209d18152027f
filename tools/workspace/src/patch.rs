//! `apply_patch`: three ways to write a patch, read into one model and applied as one edit.

mod apply;
mod blocks;
mod envelope;
mod forms;
mod heading;
mod hunk;
mod label;
mod prose;
#[cfg(test)]
mod tests;
mod unified;

use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::{Call, Capability, Code, Effect, Entry, Output, Result, Spec, Tool, text};

use self::forms::{Action, FilePatch, malformed, parse};
use self::hunk::Hunk;
use crate::Workspaces;
use crate::edit::{self, Draft, Edit};
use crate::files::check_count;
use crate::text::{Document, Encoding, encoding};

pub(crate) fn tools<S: AsRef<Workspaces> + Sync>() -> Vec<Entry<S>> {
    vec![Entry::of::<ApplyPatch>()]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ApplyPatch {
    #[serde(alias = "patch")]
    patch_content: Option<String>,
    /// If the patch names no file.
    #[serde(alias = "path")]
    file_path: Option<String>,
    expected_hash: Option<String>,
    #[serde(default)]
    patches: Vec<Part>,
    encoding: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Part {
    #[serde(alias = "patch")]
    patch_content: String,
    #[serde(alias = "path")]
    file_path: Option<String>,
    expected_hash: Option<String>,
}

impl Tool for ApplyPatch {
    type Context = Workspaces;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_apply_patch",
        "Edit, add, move and delete files with one patch, all or nothing.\n\
         Takes a unified diff, `*** Begin Patch`, or `<<<<<<< SEARCH` `=======` `>>>>>>> REPLACE` blocks.",
    )
    .needs(Capability::Write)
    .listed()
    .keywords("hunk multiple several changes refactor")
    .example(r#"{"patchContent":"--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-# Demo\n+# Demo app\n"}"#);

    fn subject(&self) -> String {
        let files = self.files().unwrap_or_default();
        files.iter().filter_map(|file| file.path.as_deref()).collect::<Vec<_>>().join(", ")
    }

    async fn rehearse(&self, _: &Workspaces, call: &Call) -> Result<Option<String>> {
        edit::rehearse(self, call).await
    }

    async fn run(self, workspaces: &Workspaces, call: &Call) -> Result<Output> {
        edit::run(&self, workspaces, call).await
    }
}

impl Edit for ApplyPatch {
    async fn draft(&self, draft: &mut Draft) -> Result<String> {
        let encoding = encoding(self.encoding.as_deref())?;
        let mut heading = "Applied the patch.".to_owned();
        for file in self.files()? {
            let path = file.path.as_deref().ok_or_else(|| {
                Code::InvalidArguments.because("The patch does not say which file it is for. Pass `filePath`.")
            })?;
            file.draft(path, encoding, draft).await?;
            if file.sets_mode {
                heading += &format!(" The mode of {} was not set: use chmod.", text::quote(path));
            }
        }
        Ok(heading)
    }
}

impl ApplyPatch {
    fn files(&self) -> Result<Vec<FilePatch<'_>>> {
        let own = self.patch_content.as_ref().filter(|content| !content.is_empty());
        if own.is_none() && self.expected_hash.is_some() {
            return Err(Code::InvalidArguments
                .because("`expectedHash` goes with `patchContent`. Put it in the item of `patches` that it is for."));
        }
        let own = own.map(|content| (content, self.file_path.as_deref(), self.expected_hash.as_deref()));
        let parts =
            self.patches.iter().map(|it| (&it.patch_content, it.file_path.as_deref(), it.expected_hash.as_deref()));
        let mut all = Vec::new();
        for (content, path, hash) in own.into_iter().chain(parts) {
            let (mut files, path) = (parse(content)?, path.filter(|path| !path.is_empty()));
            if let [only] = &mut files[..] {
                only.expected_hash = hash;
                // Headers often hold placeholders, such as `original`. One that removes a file means its name.
                if let Some(path) = path.filter(|_| matches!(only.action, Action::Update | Action::Add)) {
                    only.path = Some(path.to_owned());
                }
            } else if hash.is_some() {
                return Err(Code::InvalidArguments
                    .because("`expectedHash` is for one file, and this patch has several. Split it into `patches`."));
            }
            for file in files.iter_mut().filter(|file| file.path.is_none()) {
                file.path = path.map(str::to_owned);
            }
            all.extend(files);
            check_count("patchContent", all.len())?;
        }
        check_count("patchContent", all.len())?;
        Ok(all)
    }
}

impl FilePatch<'_> {
    async fn draft(&self, path: &str, encoding: Option<Encoding>, draft: &mut Draft) -> Result<()> {
        let may_show = draft.may_show;
        let exists =
            |path| Code::AlreadyExists.because(format!("{} exists. Patch it, or delete it first.", text::quote(path)));
        let source = draft.file(path).await?;
        source.require(self.expected_hash)?;
        let target = match &self.action {
            Action::Add if source.after.is_some() => return Err(exists(path)),
            Action::Delete if self.hunks.is_empty() => {
                source.content()?;
                source.after = None;
                return Ok(());
            }
            Action::MoveTo(to) if to != path => {
                draft.rename(path, to).await?;
                draft.file(to).await?
            }
            Action::CopyTo(to) => {
                // Git's copies start from the file as it was before the whole patch.
                let content = source.before.clone().map_or_else(|| source.content().cloned(), Ok)?;
                let copy = draft.file(to).await?;
                if copy.after.replace(content).is_some() {
                    return Err(exists(to));
                }
                copy
            }
            _ => source,
        };

        let only_adds = !self.hunks.is_empty() && self.hunks.iter().all(Hunk::starts_a_file);
        let mut document = match &target.after {
            None if self.action == Action::Add || self.action == Action::Update && only_adds => {
                Document::create("", encoding)
            }
            _ if self.hunks.is_empty() => return target.content().map(drop),
            _ => Document::decode(target.content()?, encoding)?,
        };
        apply::hunks(&mut document, &self.hunks, &target.shown(), may_show)?;
        if self.action != Action::Delete {
            target.after = Some(document.encode()?.into());
            Ok(())
        } else if document.text().is_empty() {
            target.after = None;
            Ok(())
        } else {
            Err(Code::NoMatch
                .because(format!("{} has more lines than the patch deletes. Read it again.", target.shown())))
        }
    }
}
