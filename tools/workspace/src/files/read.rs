//! `read_files`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::boundary::Access;
use superagent_core::{
    Call, Capability, Code, Effect, Image, Object, Output, Result, Spec, Tool, ToolError, limits, text,
};
use superagent_host::{Body, Opened, blocking, io_error};

use super::format::{self, Format};
use super::{check_count, line_range};
use crate::Workspaces;
use crate::text::{Excerpt, Hasher, Lines};

/// In base64 that is 5 MB, the most that models take.
const IMAGE_BYTES: usize = 3_750_000;
const IMAGE_BYTES_PER_CALL: usize = 2 * IMAGE_BYTES;
const IMAGES_PER_CALL: usize = 8;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ReadFiles {
    /// Up to 50 paths, or objects with their own line range.
    #[serde(alias = "filePaths")]
    files: Vec<Wanted>,
    /// First line, from 1.
    start_line: Option<u64>,
    end_line: Option<u64>,
    /// Where to go on inside a long first line.
    #[serde(default)]
    offset_bytes: usize,
    /// For text that is not UTF-8, such as windows-1252.
    encoding: Option<String>,
    // The predecessor's limits for each file, accepted and not advertised.
    #[schemars(skip)]
    max_lines: Option<u64>,
    #[schemars(skip)]
    max_bytes: Option<usize>,
}

/// What a reply carries beside its text.
#[derive(Default)]
struct Extras {
    hashes: Object,
    images: Vec<Image>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase", expecting = "expected a path, or an object with `filePath`")]
enum Wanted {
    Path(String),
    Range {
        #[serde(alias = "path")]
        file_path: String,
        start_line: Option<u64>,
        end_line: Option<u64>,
    },
}

impl Wanted {
    fn path(&self) -> &str {
        let (Self::Path(path) | Self::Range { file_path: path, .. }) = self;
        path
    }
}

impl Tool for ReadFiles {
    type Context = Workspaces;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_read_files",
        "Read files, or ranges of their lines, with line numbers and a hash. Shows images.",
    )
    .needs(Capability::Read)
    .listed()
    .keywords("open view show cat content source code text head picture screenshot png")
    .example(r#"{"files":["README.md"]}"#);

    fn subject(&self) -> String {
        self.files.iter().map(Wanted::path).collect::<Vec<_>>().join(", ")
    }

    async fn rehearse(&self, _: &Workspaces, call: &Call) -> Result<Option<String>> {
        check_count("files", self.files.len())?;
        let opened = superagent_host::open(call)?.open_all(&self.paths(), Access::Read).await?;
        self.unless_all_failed(opened.into_iter().filter_map(Result::err).collect()).map(|()| None)
    }

    async fn run(self, _: &Workspaces, call: &Call) -> Result<Output> {
        check_count("files", self.files.len())?;
        let host = superagent_host::open(call)?;
        let (mut sections, mut failures, mut extras) = (Vec::new(), Vec::new(), Extras::default());
        let mut refused = Vec::new();
        let mut room = limits::CONTENT_BYTES;
        let opened = host.open_all(&self.paths(), Access::Read).await?;
        for (done, (wanted, opened)) in self.files.iter().zip(opened).enumerate() {
            // Each later file keeps room for its heading and a first few lines.
            let budget = room.saturating_sub((self.files.len() - done - 1) * 1024 + wanted.path().len() + 512).max(256);
            let section =
                self.section(host.root(), wanted, opened, budget, &mut extras).await.unwrap_or_else(|error| {
                    let section = format!("File: {}\n{error}\n", text::one_line(&text::abridge(wanted.path(), 200)));
                    refused.extend(error.code.is_refusal().then_some((wanted.path(), error.code)));
                    failures.push(error);
                    section
                });
            room = room.saturating_sub(section.len());
            sections.push(section);
        }
        let failed = failures.len();
        self.unless_all_failed(failures)?;
        let reply = format!(
            "Read files: {} succeeded, {failed} failed.\n{}",
            self.files.len() - failed,
            sections.join("---\n")
        );
        Ok(Output::text(reply).with("hashes", extras.hashes).with_images(extras.images).with_refusals(refused))
    }
}

impl ReadFiles {
    pub(super) fn one(path: String) -> Self {
        Self { files: vec![Wanted::Path(path)], ..Self::default() }
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|wanted| wanted.path().into()).collect()
    }

    fn unless_all_failed(&self, failures: Vec<ToolError>) -> Result<()> {
        match failures.first() {
            Some(first) if failures.len() == self.files.len() => {
                Err(first.code.because(failures.iter().map(|error| &*error.message).collect::<Vec<_>>().join("\n")))
            }
            _ => Ok(()),
        }
    }

    async fn section(
        &self,
        root: &Path,
        wanted: &Wanted,
        opened: Result<Opened>,
        budget: usize,
        extras: &mut Extras,
    ) -> Result<String> {
        let (first, last) = match *wanted {
            Wanted::Path(_) => line_range(self.start_line, self.end_line),
            Wanted::Range { start_line, end_line, .. } => {
                line_range(start_line.or(self.start_line), end_line.or(self.end_line))
            }
        }?;
        let lines = Lines {
            first,
            last: self.max_lines.map_or(last, |most| last.min(first.saturating_add(most.saturating_sub(1)))),
            skip_bytes: self.offset_bytes,
            budget: self.max_bytes.map_or(budget, |most| most.clamp(256, budget)),
        };
        let encoding = crate::text::encoding(self.encoding.as_deref())?;
        let (format, opened) = Format::of(opened?).await?;
        let location = text::one_line(&root.join(&opened.path).to_string_lossy());
        match format {
            Format::Image(media_type) => return extras.attach(opened, media_type, &location).await,
            Format::Pdf if encoding.is_none() => {
                return Err(Code::UnsupportedOperation.because(format!(
                    "{} is a PDF. superagent_read_document gives its text.",
                    text::quote(&opened.path.to_string_lossy())
                )));
            }
            Format::Pdf | Format::Other => {}
        }
        let Opened { path, size, body } = opened;
        let excerpt = match body {
            Body::Whole(bytes) => Excerpt::read(&bytes[..], encoding, lines),
            Body::Stream(stream) => blocking(move || Ok(Excerpt::read(stream, encoding, lines))).await?,
        };
        let Excerpt { text: body, last_shown, cut_at, total_lines, binary, lossy, hash } =
            excerpt.map_err(|error| io_error(&path, &error))?;

        let name = path.to_string_lossy();
        if binary {
            return Err(Code::UnsupportedOperation.because(format!(
                "{} is a binary file of {size} bytes. If it is text, pass its `encoding`, such as utf-16le.",
                text::quote(&name)
            )));
        }
        if first > total_lines.max(1) {
            return Err(Code::InvalidArguments
                .because(format!("{} has {total_lines} lines, so no line {first}.", text::quote(&name))));
        }
        let mut section = format!(
            "File: {location} (Lines {} to {last_shown}/{total_lines})\nHash: {hash}\n{body}",
            first.min(last_shown)
        );
        if let Some(offset) = cut_at {
            let _ = writeln!(
                section,
                "[Line {last_shown} is cut. For the rest: startLine {last_shown}, offsetBytes {offset}.]"
            );
        } else if last_shown < last.min(total_lines) {
            let _ = writeln!(section, "[Cut at the size limit. For the rest: startLine {}.]", last_shown + 1);
        }
        if lossy {
            section += "[Some bytes are not UTF-8 and show as \u{fffd}. Pass `encoding`, such as windows-1252.]\n";
        }
        extras.hashes.insert(name.into_owned(), hash.into());
        Ok(section)
    }
}

impl Extras {
    /// Gives the image's section of the text.
    async fn attach(&mut self, opened: Opened, media_type: &'static str, location: &str) -> Result<String> {
        let name = opened.path.to_string_lossy().into_owned();
        let bytes = format::whole(opened, IMAGE_BYTES, "Make a smaller copy with a command.").await?;
        let attached: usize = self.images.iter().map(|image| image.bytes.len()).sum();
        if self.images.len() == IMAGES_PER_CALL || attached + bytes.len() > IMAGE_BYTES_PER_CALL {
            return Err(Code::TooLarge.because("This reply has no room for another image. Read it in another call."));
        }
        let (number, size, hash) = (self.images.len() + 1, bytes.len(), Hasher::of(&bytes));
        let section =
            format!("File: {location} (Image {number} of this reply, {media_type}, {size} bytes)\nHash: {hash}\n");
        self.hashes.insert(name, hash.into());
        self.images.push(Image { media_type, bytes });
        Ok(section)
    }
}
