//! Looking at and changing single entries on a host, each from inside its folder.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use bstr::ByteSlice;
use parking_lot::Mutex;
use superagent_core::boundary::{Access, Boundary, HEAD_BYTES};
use superagent_core::gate::Patience;
use superagent_core::{Result, limits, text};
use tokio::runtime::Handle;

use super::session::{Session, Stream};
use super::view::{View, content_of, cut_short, kind_of, status_of};
use super::{Link, Part, Piece, Script, batch, outcome_unknown, within};
use crate::confined::survey::Ground;
use crate::confined::{Folder, MODE_BITS, Rules};
use crate::tree::{Act, Change, Keep, MAX_FILE_BYTES, Node, SURVEYED_FILE_BYTES, Survey, SurveyScope, Tree};
use crate::{Kind, io_error};

/// Up to this size, content goes inside the script, which saves round trips and the shell.
const INLINE_BYTES: usize = 512 << 10;
const FILES_AHEAD: usize = 500;
const BYTES_AHEAD: u64 = 64 << 10;

pub(super) struct RemoteTree {
    link: Arc<Link>,
    runtime: Handle,
    rules: Rules,
    umask: u32,
    ahead: Mutex<Ahead>,
}

/// What was fetched before it was asked for. Each answer is given once.
#[derive(Default)]
struct Ahead {
    nodes: HashMap<PathBuf, Option<Node>>,
    contents: HashMap<PathBuf, Vec<u8>>,
    bytes: usize,
}

/// A tree outlives its call, and a change that has begun is not given up with it.
fn patience() -> Patience {
    Patience { deadline: Instant::now() + limits::CALL_TIME - limits::REPLY_MARGIN, cancelled: Default::default() }
}

/// From a part that holds what a program complained of, and is marked with its exit code.
fn verdict(path: &Path, part: Option<Part>) -> Result<()> {
    let Part { bytes, mark } = part.ok_or_else(outcome_unknown)?;
    if mark == "0" {
        return Ok(());
    }
    let said = bytes.lines().next().and_then(|line| line.rsplit_str(": ").next()).unwrap_or(b"it can't be changed");
    Err(io_error(path, &io::Error::other(text::abridge(&said.to_str_lossy(), 200))))
}

impl RemoteTree {
    pub fn new(link: &Arc<Link>, boundary: Boundary, umask: u32) -> Self {
        Self {
            link: Arc::clone(link),
            runtime: Handle::current(),
            rules: Rules(Some(boundary)),
            umask,
            ahead: Mutex::default(),
        }
    }

    fn absolute(&self, path: &Path) -> Result<PathBuf> {
        let is_inside = path.is_relative() || self.link.target.allow.iter().any(|folder| path.starts_with(folder));
        if !is_inside || path.file_name().is_none() || path.components().any(|name| name == Component::ParentDir) {
            return Err(io_error(path, &ErrorKind::InvalidInput.into()));
        }
        Ok(self.root().join(path))
    }

    /// A script that goes to `path`'s folder, and has its name in `$f` and its kind in `$k`.
    fn beside(&self, path: &Path) -> Result<Script> {
        Ok(Script::new("beside").word(self.absolute(path)?))
    }

    fn ask<const PARTS: usize>(&self, script: &Script) -> Result<[Part; PARTS]> {
        self.runtime.block_on(self.link.ask(script, &patience()))?.try_into().map_err(|_| cut_short())
    }

    fn change(&self, path: &Path, script: &Script) -> Result<()> {
        let script = Script::new("( ").then(script).text("\n) 2>&1; m $?");
        verdict(path, self.runtime.block_on(self.link.change(&script, &patience()))?.pop())
    }

    fn judge_act(&self, path: &Path, act: &Act) -> Result<()> {
        match act {
            Act::Folder { .. } | Act::RemoveFolder => self.rules.folder(path),
            Act::RenameTo(to) => self.rules.path(path, Access::Write).and(self.rules.path(to, Access::Write)),
            _ => self.rules.path(path, Access::Write),
        }
    }

    fn act(&self, path: &Path, act: &Act, scratch: &str) -> Result<()> {
        self.judge_act(path, act)?;
        self.change(path, &self.beside(path)?.text(" && ").then(&batch::acting(act, scratch, |it| self.absolute(it))?))
    }

    fn view(&self) -> View {
        let _runtime = self.runtime.enter();
        View::new(&self.link, patience())
    }

    async fn upload(&self, path: &Path, put: &Script, content: &[u8]) -> Result<()> {
        let patience = patience();
        let Session { input, mut output } = self.link.shell(&patience).await?.into_session();
        let send = async {
            input.run_last(&Script::new("m; ( ").then(put).text(" ) 2>&1; m $?; cat >/dev/null")).await?;
            let mut said = None::<Vec<u8>>;
            while let Some((stream, piece)) = output.next().await? {
                match (stream, piece, &mut said) {
                    (Stream::Out, Piece::Mark(_), None) => {
                        said = Some(Vec::new());
                        let sent = async { input.write(content.to_vec()).await.and(input.end().await) };
                        self.link.watching(&input.connection, sent).await?;
                    }
                    (Stream::Out, Piece::Data(bytes), Some(said)) if said.len() < HEAD_BYTES => said.extend(bytes),
                    (Stream::Out, Piece::Mark(mark), Some(said)) => {
                        return Ok(Some(Part { bytes: said.clone(), mark }));
                    }
                    _ => {}
                }
            }
            Ok(None)
        };
        verdict(path, within(&patience, send).await.ok().flatten())
    }
}

impl Tree for RemoteTree {
    fn root(&self) -> &Path {
        &self.link.target.root
    }

    fn allowed_mode(&self) -> u32 {
        0o777 & !self.umask
    }

    fn inspect(&self, path: &Path, until: Option<Instant>) -> Result<Option<Node>> {
        self.rules.folder(path)?;
        if let Some(node) = self.ahead.lock().nodes.remove(path).filter(|_| until.is_some()) {
            return Ok(node);
        }
        let look = format!(
            r#" && status "$f"; m $k
            case $k in l) readlink -n "$f" ;; f) head -c {HEAD_BYTES} "$f" ;; esac; m
            [ $k != f ] || checksum <"$f"; m"#
        );
        let [found, start, checksum] = self.ask(&self.beside(path)?.text(&look))?;
        let failed = |error| io_error(path, &error);
        let Some((kind, (status, _))) = kind_of(&found.mark).map_err(failed)?.zip(status_of(&found.bytes)) else {
            return Ok(None);
        };
        if kind != Kind::Folder {
            self.rules.path(path, Access::Write)?;
        }
        let mode = status.mode & MODE_BITS;
        Ok(Some(match kind {
            Kind::Folder => Node::Folder { mode },
            Kind::Link => Node::Link(OsStr::from_bytes(&start.bytes).into()),
            Kind::Special => return Err(Rules::refuse_special(path)),
            Kind::File => {
                self.rules.content(path, &start.bytes)?;
                let hash = checksum.bytes.get(..64).ok_or_else(|| failed(ErrorKind::PermissionDenied.into()))?;
                Node::File { hash: hash.to_str_lossy().into_owned(), size: status.size, mode }
            }
        }))
    }

    fn judge(&self, path: &Path, node: &Node) -> Result<()> {
        self.rules.node(path, node)
    }

    fn check_writable(&self, path: &Path) -> Result<()> {
        self.rules.path(path, Access::Write)?;
        let [answer] = self.ask(&self.beside(path)?.text(r#" && [ -w "$f" ]; m $?"#))?;
        if answer.mark == "0" { Ok(()) } else { Err(io_error(path, &rustix::io::Errno::ACCESS.into())) }
    }

    fn is_hard_linked(&self, path: &Path) -> Result<bool> {
        self.rules.path(path, Access::See)?;
        let [found] = self.ask(&self.beside(path)?.text(r#" && status "$f"; m"#))?;
        Ok(status_of(&found.bytes).is_some_and(|(status, _)| status.links > 1))
    }

    fn names(&self, folder: &Path) -> Result<Vec<OsString>> {
        self.rules.path(folder, Access::See)?;
        let (view, absolute) = (self.view(), self.absolute(folder)?);
        let entries = view.settle(|| view.folder(&absolute).entries())?.map_err(|error| io_error(folder, &error))?;
        Ok(entries.into_iter().map(|(name, _)| name).collect())
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        self.rules.path(path, Access::Read)?;
        if let Some(content) = self.ahead.lock().contents.remove(path) {
            return Ok(content);
        }
        let [file] = self.ask(&Script::new(&format!("heads {}", MAX_FILE_BYTES + 1)).word(self.absolute(path)?))?;
        let content = content_of(file).map_err(|error| io_error(path, &error))?;
        if content.len() > MAX_FILE_BYTES {
            return Err(io_error(path, &ErrorKind::FileTooLarge.into()));
        }
        self.rules.content(path, &content).map(|()| content)
    }

    fn write(&self, path: &Path, content: &[u8], mode: u32, scratch: &str) -> Result<()> {
        if content.len() <= INLINE_BYTES {
            return self.act(path, &Act::Write { content: content.into(), mode }, scratch);
        }
        self.rules.path(path, Access::Write)?;
        let put = self.beside(path)?.text(" &&").then(&batch::put(content, mode, scratch));
        self.runtime.block_on(self.upload(path, &put, content))
    }

    fn make_link(&self, path: &Path, target: &Path) -> Result<()> {
        self.act(path, &Act::Link(target), "")
    }

    fn make_folder(&self, path: &Path, mode: u32) -> Result<()> {
        self.act(path, &Act::Folder { mode }, "")
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.rules.path(path, Access::Write)?;
        self.change(path, &self.beside(path)?.text(r#" 2>/dev/null; [ $k = n ] || { [ $k != x ] && rm -f "$f"; }"#))
    }

    fn remove_folder(&self, path: &Path) -> Result<()> {
        self.act(path, &Act::RemoveFolder, "")
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.judge_act(from, &Act::RenameTo(to))?;
        let mv = batch::acting(&Act::RenameTo(to), "", |path| self.absolute(path))?;
        self.change(to, &self.beside(to)?.text(" && [ $k = n ] && ").then(&self.beside(from)?).text(" && ").then(&mv))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn look_ahead(&self, paths: &[&Path]) -> Result<()> {
        for paths in paths.chunks(FILES_AHEAD) {
            let paths: Vec<_> = paths.iter().filter(|path| self.rules.path(path, Access::Write).is_ok()).collect();
            let (view, places) =
                (self.view(), paths.iter().map(|path| self.absolute(path)).collect::<Result<Vec<_>>>()?);
            let look = |place: &PathBuf| (view.head(place, BYTES_AHEAD + 1), view.status(place));
            let found = view.settle(|| places.iter().map(look).collect::<Vec<_>>())?;
            let mut ahead = self.ahead.lock();
            for (path, found) in paths.into_iter().zip(found) {
                let node = match found {
                    (Err(error), Err(_)) if error.kind() == ErrorKind::NotFound => None,
                    (Ok(content), Ok(status))
                        if content.len() as u64 <= BYTES_AHEAD && self.rules.content(path, &content).is_ok() =>
                    {
                        let node = Node::file(&content, status.mode & MODE_BITS);
                        ahead.bytes += content.len();
                        if ahead.bytes <= MAX_FILE_BYTES {
                            ahead.contents.insert(path.into(), content);
                        }
                        Some(node)
                    }
                    _ => continue,
                };
                ahead.nodes.insert(path.into(), node);
            }
        }
        Ok(())
    }

    fn hurry(&self, changes: &[Change], scratch: &str) -> Result<usize> {
        *self.ahead.lock() = Ahead::default();
        let allowed = changes.iter().take_while(|change| self.judge_act(change.path, &change.act).is_ok()).count();
        let script = batch::script(&changes[..allowed], scratch, |path| self.absolute(path))?;
        Ok(self.runtime.block_on(self.link.change(&script, &patience()))?.len().min(allowed))
    }

    fn is_in_repository(&self) -> Result<bool> {
        let places = self.root().ancestors().map(|folder| folder.join(".git"));
        let found = self.runtime.block_on(self.link.ask(&Script::new("kinds").words(places), &patience()))?;
        Ok(found.iter().any(|part| matches!(kind_of(&part.mark), Ok(Some(_)))))
    }

    fn survey(&self, known: &Survey, scope: SurveyScope, keep: &mut Keep<'_>) -> Result<Survey> {
        let (view, root) = (self.view(), self.root());
        // Asking ahead for all that the last survey met makes one round trip of a level each.
        for seen in &known.entries {
            let (Some(node), path) = (&seen.node, root.join(&seen.path)) else { continue };
            let _ = view.status(&path);
            let _ = node.is_folder().then(|| view.folder(&path).entries());
        }
        let ground = Ground { rules: &self.rules, known, scope };
        let outline = view.settle(|| ground.outline(&view.folder(root), view.clock()))?;
        outline.fill(&self.rules, keep, |paths| {
            let script = Script::new(&format!("heads {SURVEYED_FILE_BYTES}"));
            let script = script.words(paths.iter().map(|path| root.join(path)));
            Ok(self.runtime.block_on(self.link.ask(&script, &patience()))?.into_iter().map(content_of).collect())
        })
    }
}
