//! `read_document`.

use std::fmt::Write;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::boundary::Access;
use superagent_core::{Call, Capability, Code, Effect, Output, Result, Spec, Tool, limits, text};

use super::format::{self, Format};
use super::pdf::{self, Extract, Wanted};
use super::read::ReadFiles;
use crate::{Workspaces, parsing};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ReadDocument {
    #[serde(alias = "path")]
    file_path: String,
    /// First page, from 1.
    start_page: Option<usize>,
    end_page: Option<usize>,
    /// Where to go on inside a long first page.
    #[serde(default)]
    offset_bytes: usize,
}

impl Tool for ReadDocument {
    type Context = Workspaces;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_read_document",
        "Get the text of a PDF, page by page.\nAny other file comes as from superagent_read_files.",
    )
    .needs(Capability::Read)
    .keywords("extract paper manual")
    .example(r#"{"filePath":"README.md"}"#);

    fn subject(&self) -> String {
        self.file_path.clone()
    }

    async fn rehearse(&self, _: &Workspaces, call: &Call) -> Result<Option<String>> {
        superagent_host::open(call)?.open(Path::new(&self.file_path), Access::Read).await.map(|_| None)
    }

    async fn run(self, workspaces: &Workspaces, call: &Call) -> Result<Output> {
        let opened = superagent_host::open(call)?.open(Path::new(&self.file_path), Access::Read).await?;
        let (format, opened) = Format::of(opened).await?;
        if format != Format::Pdf {
            return ReadFiles::one(self.file_path).run(workspaces, call).await;
        }
        let (first, last) = (self.start_page.unwrap_or(1).max(1), self.end_page.unwrap_or(usize::MAX));
        if last < first {
            return Err(Code::InvalidArguments.because("`endPage` is before `startPage`. Pages count from 1."));
        }
        let name = text::quote(&opened.path.to_string_lossy());
        let wanted = Wanted { first, last, skip_bytes: self.offset_bytes, budget: limits::CONTENT_BYTES };
        let Extract { text: pages, total_pages, next } = {
            let _turn = parsing::turn(call).await?;
            let bytes = format::whole(opened, parsing::MAX_BYTES, "Split it with a command.").await?;
            pdf::extract(&bytes, &wanted, &name, call).await?
        };
        if first > total_pages {
            return Err(Code::InvalidArguments.because(format!("{name} has {total_pages} pages, so no page {first}.")));
        }
        let mut reply = format!("Document: {name} ({total_pages} pages)\n{pages}");
        if let Some((page, offset)) = next {
            let offset = if offset > 0 { format!(", offsetBytes {offset}") } else { String::new() };
            let _ = writeln!(reply, "[Cut at the size limit. For the rest: startPage {page}{offset}.]");
        }
        Ok(Output::text(reply).with("pages", total_pages).with("nextPage", next.map(|(page, _)| page)))
    }
}
