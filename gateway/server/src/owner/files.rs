//! Files for the command line: exact bytes of any size, and matches as records.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::boundary::Access;
use superagent_core::{Call, Capability, Code, Effect, Output, Result, Spec, Tool, ToolError};
use superagent_host::tree::MAX_FILE_BYTES;
use superagent_host::{Body, Globs, Grep, Window, blocking, io_error};

use crate::Gateway;

/// Where the command leaves a file for content that would not fit a message.
pub const SPOOL_FOLDER: &str = "spool";
/// Each page searches from the start, so pages are long.
const PAGE_MATCHES: usize = 20_000;

const PAGE_ENTRIES: usize = 500;

/// Opens a spool file and removes its name. The command has it open too, and nothing stays if either dies.
fn claim(gateway: &Gateway, name: &str) -> Result<File> {
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(Code::InvalidArguments.because("`spool` is not the name of a file in the spool folder."));
    }
    let path = gateway.state.path().join(SPOOL_FOLDER).join(name);
    let file = File::options().read(true).write(true).open(&path).map_err(|error| io_error(&path, &error))?;
    std::fs::remove_file(&path).map_err(ToolError::internal)?;
    Ok(file)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ReadBytes {
    path: String,
    /// Copy only the start.
    max_bytes: Option<u64>,
    /// A file in the state folder's `spool`, which gets the content.
    spool: String,
}

impl Tool for ReadBytes {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(Effect::Owner, "superagent_owner_read", "Copy a file's exact bytes to a spool file.")
        .needs(Capability::Read)
        .example(r#"{"path":"README.md","spool":"a1"}"#);

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let mut spool = claim(gateway, &self.spool)?;
        let opened = superagent_host::open(call)?.open(Path::new(&self.path), Access::Read).await?;
        blocking(move || {
            let most = self.max_bytes.unwrap_or(u64::MAX);
            let copied = match opened.body {
                Body::Whole(bytes) => std::io::copy(&mut bytes.take(most), &mut spool),
                Body::Stream(stream) => std::io::copy(&mut stream.take(most), &mut spool),
            };
            let copied = copied.map_err(|error| io_error(&opened.path, &error))?;
            let size = if copied == most { opened.size } else { copied };
            Ok(json!({ "path": opened.path.to_string_lossy(), "size": size }).into())
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WriteBytes {
    path: String,
    /// A file in the state folder's `spool`, which holds the content.
    spool: String,
}

impl Tool for WriteBytes {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(Effect::Owner, "superagent_owner_write", "Give a file a spool file's exact bytes.")
        .needs(Capability::Write)
        .example(r#"{"path":"logo.png","spool":"a1"}"#);

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let spool = claim(gateway, &self.spool)?;
        let content = blocking(move || {
            let mut content = Vec::new();
            spool.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut content).map_err(ToolError::internal)?;
            Ok(content)
        });
        let content = content.await?;
        if content.len() > MAX_FILE_BYTES {
            return Err(Code::TooLarge.because(format!(
                "The content is over {} MiB, and nothing was written. Use `superagent push`.",
                MAX_FILE_BYTES >> 20
            )));
        }
        superagent_workspace::write_exactly(&gateway.workspaces, call, &self.path, content).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Matches {
    query: String,
    #[serde(default)]
    path: String,
    include: Option<String>,
    exclude: Option<String>,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    offset: usize,
}

impl Tool for Matches {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_grep",
        "Search the contents of files, for records whose paths start from `cwd`.",
    )
    .needs(Capability::Read)
    .example(r#"{"query":"TODO"}"#);

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, _: &Gateway, call: &Call) -> Result<Output> {
        let host = superagent_host::open(call)?;
        let query = Grep {
            include: self.include.as_deref().map(Globs::paths).transpose()?,
            exclude: self.exclude.as_deref().map(Globs::paths).transpose()?,
            under: self.path.into(),
            pattern: self.query,
            is_regex: !self.literal,
            case_sensitive: !self.ignore_case,
            window: Window { offset: self.offset, limit: PAGE_MATCHES },
        };
        let (folder, page) = tokio::try_join!(host.locate(Path::new(""), Access::See), host.grep(query))?;
        let next = page.more.then_some(self.offset.saturating_add(page.items.len()));
        let matches = page.items.into_iter().map(|hit| {
            json!({ "path": seen_from(&folder.path, &hit.path).to_string_lossy(), "line": hit.line, "text": hit.text })
        });
        Ok(json!({ "matches": matches.collect::<Vec<_>>(), "nextOffset": next, "notSearched": page.gaps }).into())
    }
}

/// Both start from the root, or are absolute.
fn seen_from(folder: &Path, path: &Path) -> PathBuf {
    let mut ways = folder.ancestors().enumerate().filter_map(|(ups, above)| {
        let down = path.strip_prefix(above).ok()?;
        Some(std::iter::repeat_n("..", ups).collect::<PathBuf>().join(down))
    });
    ways.next().unwrap_or_else(|| path.to_owned())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListFolder {
    #[serde(default)]
    path: String,
    #[serde(default)]
    offset: u16,
}

impl Tool for ListFolder {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(Effect::Owner, "superagent_owner_list_folder", "List a folder's entries as records.")
        .needs(Capability::Read)
        .read_only(true);

    async fn run(self, _: &Gateway, call: &Call) -> Result<Output> {
        let window = Window { offset: self.offset.into(), limit: PAGE_ENTRIES };
        let page = superagent_host::open(call)?.list(Path::new(&self.path), window).await?;
        let row = |it: &superagent_host::Entry| json!({ "name": it.name, "kind": format!("{:?}", it.kind).to_lowercase(), "protected": it.protected });
        let next = page.more.then(|| usize::from(self.offset) + page.items.len());
        Ok(json!({ "entries": page.items.iter().map(row).collect::<Vec<_>>(), "nextOffset": next }).into())
    }
}
