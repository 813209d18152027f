//! One run of Git in the sandbox.

use std::path::{Path, PathBuf};

use superagent_core::{Code, Result, ToolError};
use superagent_host::{Finished, Launch, Process};
use tokio::fs::File;
use tokio::net::unix::pipe;

use super::layout::Layout;
use super::repository::{OUTPUT_BYTES, Repository, Rights, pathspecs, strings, succeeded};

impl Repository<'_> {
    pub fn git(&self, arguments: &[&str]) -> Git<'_> {
        Git { repository: self, arguments: strings(arguments), rights: Rights::Look, input: Vec::new(), file: None }
    }

    /// Like `launch`, with standard input (`<`) or output (`>`) streamed from or to a file on this machine.
    async fn stream(&self, launch: Launch, input: Vec<u8>, direction: char, file: &Path) -> Result<Finished> {
        let mut process = self.spawn(launch).await?;
        let Process { stdin, stdout, .. } = &mut process;
        let (idle_input, idle_output) = pipe::pipe().map_err(ToolError::internal)?;
        let (sink, source) = if direction == '<' {
            drop(idle_output);
            (Some(std::mem::replace(stdin, idle_input)), None)
        } else {
            drop(idle_input);
            (None, Some(std::mem::replace(stdout, idle_output)))
        };
        let copy = async {
            if let Some(mut sink) = sink {
                // Git says why it stopped reading.
                let _ = tokio::io::copy(&mut File::open(file).await?, &mut sink).await;
            }
            if let Some(mut source) = source {
                tokio::io::copy(&mut source, &mut File::create(file).await?).await?;
            }
            std::io::Result::Ok(())
        };
        let copy = async {
            let copied = tokio::time::timeout_at(self.call.patience().deadline.into(), copy).await;
            copied
                .map_err(|_| Code::Timeout.because("It took longer than a call may, and was stopped."))?
                .map_err(ToolError::internal)
        };
        Ok(tokio::try_join!(process.finish(self.call, input, OUTPUT_BYTES), copy)?.0)
    }
}

#[must_use]
pub(super) struct Git<'r> {
    repository: &'r Repository<'r>,
    arguments: Vec<String>,
    rights: Rights,
    input: Vec<u8>,
    file: Option<(char, PathBuf)>,
}

impl Git<'_> {
    pub fn with(mut self, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    pub fn paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.with(pathspecs(paths))
    }

    pub fn rights(self, rights: Rights) -> Self {
        Self { rights, ..self }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Connects standard input (`<`) or output (`>`) to a file on this machine, for what is too large to hold.
    pub fn redirect(self, direction: char, file: &Path) -> Self {
        Self { file: Some((direction, file.to_owned())), ..self }
    }

    pub async fn attempt(self) -> Result<Finished> {
        let Self { repository, arguments, rights, input, file } = self;
        let Layout { root, own, .. } = &repository.layout;
        let shown = |path: &Path| path.to_string_lossy().into_owned();
        let mut argv = strings(&["git", "--no-pager", "--no-replace-objects", "-C", &shown(root)]);
        argv.extend([format!("--git-dir={}", shown(own)), format!("--work-tree={}", shown(root))]);
        argv.extend(arguments);
        let environment = [
            ("GIT_COMMON_DIR", &*shown(repository.stand_in.path())),
            ("GIT_EXEC_PATH", &shown(&repository.scratch("bin"))),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_EDITOR", ":"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("LC_ALL", "C"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let launch = Launch {
            argv,
            environment: environment.into(),
            writes: rights == Rights::Rewrite,
            writes_git: rights != Rights::Look,
            sees_all: true,
            shared: vec![repository.stand_in.path().to_owned()],
            ..Launch::default()
        };
        match file {
            Some((direction, file)) if rights == Rights::Look => {
                repository.retrying(|| repository.stream(launch.clone(), input.clone(), direction, &file)).await
            }
            Some((direction, file)) => repository.stream(launch, input, direction, &file).await,
            None if rights == Rights::Look => repository.look(launch, input).await,
            None => repository.launch(launch, input).await,
        }
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        let verb = self.arguments.first().cloned().unwrap_or_default();
        succeeded(&verb, self.attempt().await?)
    }

    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).into_owned())
    }

    /// Its one line, or `None` where it says no by exiting with 1.
    pub async fn answer(self) -> Result<Option<String>> {
        let verb = self.arguments.first().cloned().unwrap_or_default();
        match self.attempt().await? {
            Finished { code: 1, .. } => Ok(None),
            finished => Ok(Some(String::from_utf8_lossy(&succeeded(&verb, finished)?).trim_end().to_owned())),
        }
    }
}
