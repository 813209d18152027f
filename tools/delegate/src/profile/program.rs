//! Finding a CLI, and what the sandbox has to show for it to run.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use super::files::in_owners_home;

const MOST_LINKS: usize = 40;
/// One binary behind many links, which goes by the name that it was called by.
const DISPATCHERS: [&str; 3] = ["volta-shim", "mise", "snap"];

pub struct Program {
    pub argv: Vec<String>,
    pub readable: Vec<PathBuf>,
}

pub fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect()
}

impl Program {
    pub fn find(name: &str, search_path: &[PathBuf], root: Option<&Path>) -> Option<Self> {
        let file = locate(name, search_path, root)?;
        // The sandbox's own search could miss the interpreter, or find the project's.
        let interpreter = match interpreter_of(&file) {
            Some(name) => Some(locate(&name, search_path, root)?),
            None => None,
        };
        let libraries = interpreter.as_deref().and_then(libraries_of);
        let files: Vec<_> = interpreter.into_iter().chain([file]).collect();
        Some(Self {
            argv: files.iter().map(|file| file.to_string_lossy().into_owned()).collect(),
            readable: files.iter().flat_map(|file| installation_of(file)).chain(libraries).collect(),
        })
    }
}

fn locate(name: &str, search_path: &[PathBuf], root: Option<&Path>) -> Option<PathBuf> {
    let candidates = match name.contains('/') {
        true => vec![in_owners_home(name)],
        false => search_path.iter().map(|folder| folder.join(name)).collect(),
    };
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    candidates.into_iter().filter(|file| file.is_absolute() && is_program(file)).find_map(|file| {
        let real = resolve_outside(&file, root)?;
        Some(if DISPATCHERS.iter().any(|name| real.ends_with(name)) { file } else { real })
    })
}

/// The real path, unless the way there leads through `root`, where a client could point a link anywhere.
pub fn resolve_outside(path: &Path, root: Option<&Path>) -> Option<PathBuf> {
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        match parts.next() {
            None => return Some(real),
            Some(Component::ParentDir) => drop(real.pop()),
            Some(Component::CurDir) => {}
            Some(part) => real.push(part),
        }
        rest = parts.as_path().to_owned();
        if root.is_some_and(|root| real.starts_with(root)) || links > MOST_LINKS {
            return None;
        }
        if let Ok(target) = real.read_link() {
            real.pop();
            (rest, links) = (target.join(rest), links + 1);
        }
    }
}

/// The name in `#!/usr/bin/env NAME`.
fn interpreter_of(script: &Path) -> Option<String> {
    let mut head = Vec::new();
    std::fs::File::open(script).ok()?.take(256).read_to_end(&mut head).ok()?;
    match String::from_utf8_lossy(&head).lines().next()?.strip_prefix("#!")?.split_whitespace().collect::<Vec<_>>()[..]
    {
        ["/usr/bin/env", name] => Some(name.to_owned()),
        _ => None,
    }
}

/// Conda's `bin/node` is a front for its `lib/libnode.so`.
fn libraries_of(interpreter: &Path) -> Option<PathBuf> {
    let (folder, own) =
        (interpreter.ancestors().nth(2)?.join("lib"), format!("lib{}", interpreter.file_name()?.display()));
    folder.read_dir().ok()?.flatten().any(|it| it.file_name().to_string_lossy().starts_with(&own)).then_some(folder)
}

fn installation_of(file: &Path) -> Vec<PathBuf> {
    if let Some(packages) = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return vec![packages.to_owned()];
    }
    let Some(venv) = file.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").is_file()) else {
        return vec![file.to_owned()];
    };
    let python = venv.join("bin/python").canonicalize().ok();
    let prefix = python.as_ref().and_then(|python| python.ancestors().nth(2));
    let of_python = prefix.into_iter().flat_map(|prefix| [prefix.join("bin"), prefix.join("lib")]);
    of_python.chain([venv.to_owned()]).collect()
}
