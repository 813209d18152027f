//! From a call's grants and a survey to what its program sees: the same as it would locally.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use superagent_core::{Code, Result};

use super::survey::{Item, Survey};
use super::{Request, SYSTEM_PATH};
use crate::sandbox::policy::{Cover, SYSTEM};
use crate::sandbox::scan::{self, Found};
use crate::sandbox::toolchains::{Disk, Environment, Toolchains};

/// Bubblewrap takes 9,000 arguments, and each cover is up to four.
const MAX_COVERS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Mount {
    /// The path as it is. Nothing can rename it.
    InPlace {
        writable: bool,
    },
    /// Another folder of the host.
    From(PathBuf),
    Scratch,
    HiddenFolder,
    HiddenFile,
}

impl Mount {
    fn hiding(is_folder: bool) -> Self {
        if is_folder { Self::HiddenFolder } else { Self::HiddenFile }
    }
}

#[derive(Default)]
pub(super) struct View {
    /// What is taken from the host, parents first. No command can change these paths.
    pub walls: Vec<(PathBuf, Mount)>,
    /// The exceptions inside the project, parents first.
    pub covers: Vec<(PathBuf, Mount)>,
    pub environment: Environment,
}

fn is_under(path: &Path, trees: &[PathBuf]) -> bool {
    trees.iter().any(|tree| path.starts_with(tree))
}

impl View {
    pub fn of(request: &Request, survey: &Survey) -> Result<Self> {
        let Request { setup, launch, .. } = request;
        let mut toolchains = Toolchains::find_on(survey, &setup.home, &|name| setup.variables.get(name).cloned());
        toolchains.environment.entry("PATH".into()).or_insert_with(|| SYSTEM_PATH.into());
        if launch.is_privileged() {
            request.trees().iter().for_each(|tree| toolchains.keep_path_out_of(tree));
        }
        let mut view = Self::default();
        if request.is_confined() {
            let own = survey.places.get(&setup.own).map_or(&setup.own, |real| &real.path);
            let repository = main_repository(request, survey, own);
            view.add_walls(request, survey, own, repository.as_deref(), &toolchains);
            view.add_own_folders(request, survey, &mut toolchains);
            view.walls.sort_by_key(|(path, _)| path.components().count());
            view.add_covers(request, survey, own, repository.as_deref())?;
        }
        if request.is_confined() || !launch.is_privileged() {
            toolchains.environment.insert("HOME".into(), setup.home.to_string_lossy().into_owned());
        }
        view.environment = toolchains.environment;
        view.environment.extend(launch.environment.iter().cloned());
        Ok(view)
    }

    fn add_walls(
        &mut self,
        request: &Request,
        survey: &Survey,
        own: &Path,
        repository: Option<&Path>,
        toolchains: &Toolchains,
    ) {
        let Request { remote, setup, launch, .. } = request;
        let (trees, blocklist) = (request.trees(), &remote.standing.blocklist);
        let is_open = |path: &PathBuf| {
            let real = survey.places.get(path).map(|real| &real.path);
            real.is_some_and(|real| !is_under(real, &trees) && !blocklist.covers(real) && !real.starts_with(own))
        };
        let mut readable: Vec<_> = (SYSTEM.iter().map(PathBuf::from))
            .chain(toolchains.readable.iter().cloned())
            .chain(remote.permit.project().allowances.allowed_reads.iter().cloned())
            .filter(is_open)
            .collect();
        // It is often a link into `/run`.
        let resolver = survey.places.get(Path::new("/etc/resolv.conf")).map(|real| real.path.clone());
        readable.extend(resolver.filter(|path| launch.network && !is_under(path, &readable)));
        let repository = repository.filter(|path| !is_under(path, &trees));
        readable.extend(repository.filter(|_| !launch.writes_git).map(Path::to_owned));

        let secrets = survey.found.iter().filter(|(_, found)| matches!(found, Found::Secret | Found::Socket));
        // What the owner named itself is meant to be read, but not what lies under a folder that they named.
        let mut hidden: Vec<_> = (secrets.map(|(item, _)| item).chain(&survey.projects))
            .filter(|item| !readable.contains(&item.path))
            .chain(blocked(request, survey))
            .chain(&survey.private)
            .cloned()
            .chain(toolchains.hidden.iter().map(|path| Item { path: path.clone(), is_folder: false }))
            .chain(survey.places.get(&setup.own).cloned())
            .filter(|item| !is_under(&item.path, &trees) && is_under(&item.path, &readable))
            .collect();
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.path.starts_with(&outer.path));

        let scratch = [PathBuf::from("/tmp"), setup.home.clone()].into_iter().filter(|path| path.parent().is_some());
        self.walls.extend(scratch.map(|path| (path, Mount::Scratch)));
        self.walls.extend(readable.into_iter().map(|path| (path, Mount::InPlace { writable: false })));
        self.walls.extend(hidden.into_iter().map(|item| (item.path, Mount::hiding(item.is_folder))));
        let writable = launch.writes || launch.writes_git;
        // One that is gone, or has become a link, is left out.
        let is_real = |tree: &PathBuf| survey.places.get(tree).is_some_and(|real| real.path == *tree);
        self.walls.extend(trees.into_iter().filter(is_real).map(|path| (path, Mount::InPlace { writable })));
        let shared = launch.shared.iter().map(PathBuf::as_path).chain(repository.filter(|_| launch.writes_git));
        self.walls.extend(shared.map(|path| (path.to_owned(), Mount::InPlace { writable: true })));
    }

    fn add_own_folders(&mut self, request: &Request, survey: &Survey, toolchains: &mut Toolchains) {
        let mut temp = "/tmp";
        if !request.launch.is_privileged() {
            // Nothing may be mounted under a folder that a command can fill with links.
            if self.walls.iter().filter(|(path, _)| path.starts_with("/tmp")).count() > 1 {
                temp = "/.tmp";
            }
            let keep = request.keep();
            let has_crates = survey.exists(&keep.join("cache/cargo/registry"));
            toolchains.use_cache(has_crates, Path::new("/.cache"), request.launch.network);
            self.walls.push(("/.cache".into(), Mount::From(keep.join("cache"))));
            self.walls.push((temp.into(), Mount::From(keep.join("tmp"))));
        }
        toolchains.environment.insert("TMPDIR".into(), temp.into());
    }

    fn add_covers(&mut self, request: &Request, survey: &Survey, own: &Path, repository: Option<&Path>) -> Result<()> {
        let (launch, root, project) = (&request.launch, request.root(), request.remote.permit.project());
        let found = survey.found.iter().filter(|(item, _)| !(launch.writes_git && Some(&*item.path) == repository));
        let own = Item { path: own.to_owned(), is_folder: true };
        let wanted: Vec<_> = found
            .filter_map(|(item, found)| {
                Some((item, found.cover(item.path.strip_prefix(root).unwrap_or(&item.path), project, launch)?))
            })
            .chain(blocked(request, survey).filter(|_| !launch.sees_all).map(|item| (item, Cover::Hidden)))
            .chain([(&own, Cover::Hidden)])
            .collect();
        let folders: HashSet<_> =
            wanted.iter().filter(|(item, _)| item.is_folder).map(|(item, _)| &item.path).collect();
        for tree in request.trees() {
            if wanted.iter().any(|(item, cover)| item.path == tree && *cover == Cover::Hidden) {
                return Err(Code::SandboxUnavailable.because(
                    "A folder of the project is blocked or can't be read. The owner can mend it on the host.",
                ));
            }
            let inside =
                wanted.iter().filter_map(|(item, cover)| Some((item.path.strip_prefix(&tree).ok()?.into(), *cover)));
            let mut hidden: Option<PathBuf> = None;
            for (path, cover) in scan::with_pins(inside) {
                let path = tree.join(path);
                if hidden.as_ref().is_some_and(|above| path.starts_with(above)) {
                    continue;
                }
                if cover == Cover::Hidden {
                    hidden = Some(path.clone());
                }
                let is_under_read_only = |(above, mount): &(PathBuf, Mount)| {
                    *mount == Mount::InPlace { writable: false } && path.starts_with(above)
                };
                let mount = match cover {
                    Cover::Hidden => Mount::hiding(folders.contains(&path)),
                    _ if !launch.writes && !launch.writes_git => continue,
                    // A mount is made from the view outside, where the folder above is still writable.
                    Cover::Pinned => Mount::InPlace { writable: !self.covers.iter().any(is_under_read_only) },
                    Cover::ReadOnly => Mount::InPlace { writable: false },
                };
                self.covers.push((path, mount));
                if self.covers.len() > MAX_COVERS {
                    return Err(Code::TooLarge.because(format!(
                        "The project has over {MAX_COVERS} protected files, too many to sandbox. Register a part of it."
                    )));
                }
            }
        }
        let covered = launch.shared.iter().filter(|path| is_under(path, &request.trees()));
        self.covers.extend(covered.map(|path| (path.clone(), Mount::From(path.clone()))));
        Ok(())
    }
}

fn blocked<'a>(request: &'a Request, survey: &'a Survey) -> impl Iterator<Item = &'a Item> {
    let blocklist = &request.remote.standing.blocklist;
    survey.blocked.iter().filter(|(spelled, _)| blocklist.covers(spelled)).map(|(_, real)| real)
}

/// The repository that the root is a linked worktree of. A command can write a `.git` file that points
/// anywhere, so the repository has to point back, from a place that no command made.
fn main_repository(request: &Request, survey: &Survey, own: &Path) -> Option<PathBuf> {
    let (folder, back) = survey.worktree.as_ref()?;
    let repository = folder.parent().filter(|it| it.ends_with("worktrees"))?.parent()?;
    let is_planted = folder.starts_with(request.root()) || folder.starts_with(own.join("projects"));
    (*back == request.root().join(".git") && !is_planted && !request.remote.standing.blocklist.covers(repository))
        .then(|| repository.to_owned())
}
