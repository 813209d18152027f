//! The boundary, applied to what Git is about to show or write. Git itself sees every file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use superagent_core::boundary::{self, Access, Boundary, HEAD_BYTES};
use superagent_core::{Code, Result, ToolError};
use superagent_host::Kind;

use super::changes::{Changed, Comparison};
use super::names::listed;
use super::repository::{Repository, failure};

const HEADS_AT_ONCE: usize = 2000;

#[derive(Default)]
pub(super) struct Sorted {
    pub open: Vec<Changed>,
    /// Secret and blocked files, each with its refusal.
    pub hidden: Vec<(PathBuf, ToolError)>,
}

impl Sorted {
    /// Names the secret files. Blocked ones are not even named.
    pub fn left_out(&self) -> String {
        let secrets = self.hidden.iter().filter(|(_, refusal)| refusal.code == Code::ProtectedPath);
        let names = listed(secrets.map(|(path, _)| path));
        if names.is_empty() { names } else { format!("Secret files are left out:\n{names}") }
    }

    pub fn all_open(self) -> Result<Vec<Changed>> {
        self.hidden.into_iter().next().map_or(Ok(self.open), |(_, refusal)| Err(refusal))
    }

    /// A hidden file is passed over when its folder was named, and refused when it was named itself.
    pub fn refuse_named(&self, named: &[PathBuf]) -> Result<()> {
        self.hidden.iter().find(|(path, _)| named.contains(path)).map_or(Ok(()), |(_, refusal)| Err(refusal.clone()))
    }
}

/// Whether it is an *ask* path. The boundary of an approved call no longer tells.
pub(super) fn needs_approval(path: &Path) -> bool {
    boundary::fold(path).split('/').any(boundary::is_run_unasked)
}

impl Repository<'_> {
    pub fn boundary(&self) -> Result<&Boundary> {
        Ok(self.call.permit()?.boundary())
    }

    /// Judges each file by its name, by its content in Git, and by its content on disk.
    pub async fn sort_out(&self, files: Vec<Changed>) -> Result<Sorted> {
        let boundary = self.boundary()?;
        let keys = self.keys_among(files.iter().flat_map(|file| &file.blobs).map(String::as_str).collect()).await?;
        let on_disk = self.judge_on_disk(&files).await?;
        let mut sorted = Sorted::default();
        for file in files {
            let mut heads = file.blobs.iter().filter_map(|blob| keys.get(blob));
            let verdict = boundary
                .judge(&file.path, Access::Read)
                .and_then(|()| heads.try_for_each(|head| boundary.judge_head(&file.path, head)))
                .and_then(|()| file.path.ancestors().find_map(|it| on_disk.get(it)).cloned().map_or(Ok(()), Err));
            match verdict {
                Ok(()) => sorted.open.push(file),
                Err(refusal) => sorted.hidden.push((file.path, refusal)),
            }
        }
        Ok(sorted)
    }

    /// The refusals for what is at those paths, or stands where a folder above one would be.
    async fn judge_on_disk(&self, files: &[Changed]) -> Result<HashMap<PathBuf, ToolError>> {
        let boundary = self.boundary()?;
        let named = files.iter().map(|file| &*file.path).filter(|path| boundary.judge(path, Access::Read).is_ok());
        let obstacles = self.obstacles(named.collect()).await?;
        let present: Vec<_> = obstacles.into_iter().filter(|(_, kind)| *kind == Kind::File).map(|it| it.0).collect();
        let mut refusals = HashMap::new();
        for paths in present.chunks(HEADS_AT_ONCE) {
            let whole: Vec<_> = paths.iter().map(|path| self.layout.root.join(path)).collect();
            for (&path, head) in paths.iter().zip(self.disk.heads(&whole, HEAD_BYTES).await?) {
                let verdict = boundary.judge(path, Access::Read).and_then(|()| boundary.judge_head(path, &head));
                refusals.extend(verdict.err().map(|refusal| (path.to_owned(), refusal)));
            }
        }
        Ok(refusals)
    }

    /// The heads of those blobs that begin like a private key.
    async fn keys_among(&self, blobs: Vec<&str>) -> Result<HashMap<String, Vec<u8>>> {
        let (mut keys, mut waiting) = (HashMap::new(), &blobs[..]);
        // Git is stopped at the limit on output, and started again after the last blob whose head came.
        while !waiting.is_empty() {
            let batch = self.git(&["cat-file", "--batch"]).input(waiting.join("\n") + "\n").attempt().await?;
            let (mut rest, before) = (&batch.stdout[..], waiting.len());
            while let (Some((header, body)), [blob, others @ ..]) = (rest.split_once_str("\n"), waiting) {
                // A submodule's commit is reported missing, with no size.
                let size = header.to_str_lossy().rsplit(' ').next().and_then(|size| size.parse::<usize>().ok());
                let Some(head) = body.get(..size.unwrap_or(0).min(HEAD_BYTES)) else { break };
                if boundary::holds_private_key(head) {
                    keys.insert((*blob).to_owned(), head.to_vec());
                }
                (rest, waiting) = (body.get(size.map_or(0, |size| size + 1)..).unwrap_or_default(), others);
            }
            if waiting.len() == before {
                return Err(failure("git cat-file", &batch));
            }
        }
        Ok(keys)
    }

    /// Refuses, or asks for, what `comparison` would write. Returns what the owner should see of it.
    pub async fn judge_writing(&self, comparison: &Comparison, under: &[PathBuf]) -> Result<String> {
        let files = self.changed(comparison, under).await?;
        self.judge_writing_files(comparison, files).await
    }

    /// The same for merging in what `theirs` changed since `base`.
    pub async fn judge_merging(&self, base: &str, theirs: &str) -> Result<String> {
        let comparison = Comparison::diff(&[base, theirs]);
        let mut files = self.changed(&comparison, &[]).await?;
        let ours = self.changed(&Comparison::diff(&["--cached", base]), &[]).await?;
        // A change to a file that was renamed here lands in one of the files that are new here.
        if ours.iter().any(|gone| gone.status == 'D' && files.iter().any(|file| file.path == gone.path)) {
            files.extend(ours.into_iter().filter(|file| file.status == 'A'));
        }
        self.judge_writing_files(&comparison, files).await
    }

    pub async fn judge_writing_files(&self, comparison: &Comparison, mut files: Vec<Changed>) -> Result<String> {
        self.refuse_overwriting_untracked(&files).await?;
        // Git removes a folder that stands where a file belongs, with all that is in it.
        let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
        let found = paths.iter().zip(self.kinds(&paths).await?);
        let in_the_way: Vec<_> = found.filter(|(_, kind)| *kind == Some(Kind::Folder)).map(|it| it.0.clone()).collect();
        if !in_the_way.is_empty() {
            files.extend(self.files(&["--others"], &in_the_way).await?);
        }
        let paths: Vec<_> = self.sort_out(files).await?.all_open()?.into_iter().map(|file| file.path).collect();
        let boundary = self.boundary()?;
        paths.iter().try_for_each(|path| boundary.judge(path, Access::Write))?;
        let asked: Vec<_> = paths.iter().filter(|path| needs_approval(path)).cloned().collect();
        let patch = if asked.is_empty() { String::new() } else { self.patch(comparison, &asked).await? };
        Ok(listed(&paths) + &patch)
    }
}
