//! What of the home folder a command sees, and the clean environment that makes it work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Under a home folder. Cargo's are listed one by one, to leave its credentials out.
const TOOLCHAINS: &[&str] = &[
    ".rustup",
    ".nvm",
    ".volta",
    ".fnm",
    ".bun/bin",
    ".deno/bin",
    ".npm-global",
    ".pyenv",
    ".rbenv",
    ".asdf",
    ".tool-versions",
    ".sdkman/candidates",
    ".m2/repository",
    ".ghcup",
    ".opam",
    ".dotnet/sdk",
    ".nix-profile",
    ".local/bin",
    ".local/lib",
    ".local/pipx",
    ".local/share/pipx",
    ".local/share/mise",
    ".local/share/fnm",
    ".local/share/pnpm",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    "go/bin",
    "miniconda3",
    "miniforge3",
    "anaconda3",
];
const IN_CARGO_HOME: [&str; 4] = ["bin", "registry", "git", "config.toml"];
const CARGO_CREDENTIALS: [&str; 2] = ["credentials", "credentials.toml"];

/// Settings that may hold a registry's password, in a toolchain or in one of its versions.
const CREDENTIAL_FILES: [&str; 5] = [".npmrc", "etc/npmrc", ".condarc", "pip.conf", "credentials"];
const VERSION_FOLDERS: [&str; 2] = ["versions", "versions/node"];

const INHERITED: &[&str] = &[
    "PATH",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_ALL",
    "TZ",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "JAVA_HOME",
    "GOROOT",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
];

/// The variable by which each version manager finds itself, whatever `HOME` is.
const ROOTS: [(&str, &str); 6] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
];

/// Each is pointed at a folder of its name in the build cache.
const CACHES: [&str; 7] = [
    "XDG_CACHE_HOME",
    "npm_config_cache",
    "PIP_CACHE_DIR",
    "GOPATH",
    "GOCACHE",
    "GRADLE_USER_HOME",
    "YARN_CACHE_FOLDER",
];

pub(crate) type Environment = BTreeMap<String, String>;

pub(crate) struct Toolchains {
    pub readable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub environment: Environment,
    cargo_home: Option<PathBuf>,
}

fn shown(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Gives the value of one of the owner's environment variables.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What has to be known of the machine that the toolchains are on.
pub(crate) trait Disk {
    fn exists(&self, path: &Path) -> bool;
    /// Whether it is a file that has `token` or `@` in it.
    fn holds_token(&self, path: &Path) -> bool;
    /// The files under it that match [`credential_patterns`].
    fn credentials_in(&self, toolchain: &Path) -> Vec<PathBuf>;
}

struct ThisMachine;

impl Disk for ThisMachine {
    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn holds_token(&self, path: &Path) -> bool {
        path.is_file() && std::fs::read_to_string(path).is_ok_and(|text| text.contains("token") || text.contains('@'))
    }

    fn credentials_in(&self, toolchain: &Path) -> Vec<PathBuf> {
        let versions = VERSION_FOLDERS.iter().flat_map(|folder| toolchain.join(folder).read_dir()).flatten().flatten();
        let folders = versions.map(|entry| entry.path()).chain([toolchain.to_owned()]);
        folders
            .flat_map(|folder| CREDENTIAL_FILES.map(|file| folder.join(file)))
            .filter(|path| path.is_file())
            .collect()
    }
}

/// Shell patterns, relative to a toolchain.
pub(crate) fn credential_patterns() -> impl Iterator<Item = String> {
    let folders = VERSION_FOLDERS.iter().map(|folder| format!("{folder}/*/")).chain([String::new()]);
    folders.flat_map(|folder| CREDENTIAL_FILES.map(|file| format!("{folder}{file}")))
}

/// Every variable that is looked at.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    INHERITED.iter().copied().chain(ROOTS.map(|(name, _)| name)).chain(["CARGO_HOME"])
}

/// Every path that a [`Disk`] may be asked about.
pub(crate) struct Places {
    pub toolchains: BTreeSet<PathBuf>,
    pub cargo_files: Vec<PathBuf>,
    pub cargo_settings: Vec<PathBuf>,
}

pub(crate) fn places(home: &Path, variables: Variables) -> Places {
    let homes = Homes::new(home, variables);
    let cargo_homes = homes.candidates("CARGO_HOME", ".cargo");
    let in_cargo = |parts: &[&str]| -> Vec<_> {
        cargo_homes.iter().flat_map(|cargo| parts.iter().map(|part| cargo.join(part))).collect()
    };
    let roots = ROOTS.iter().flat_map(|(variable, usual)| homes.candidates(variable, usual));
    Places {
        toolchains: homes.toolchains().chain(roots).chain(in_cargo(&IN_CARGO_HOME)).collect(),
        cargo_files: [in_cargo(&CARGO_CREDENTIALS), cargo_homes.clone()].concat(),
        cargo_settings: in_cargo(&["config.toml"]),
    }
}

struct Homes<'a> {
    own: &'a Path,
    all: Vec<PathBuf>,
    variables: Variables<'a>,
}

impl<'a> Homes<'a> {
    fn new(own: &'a Path, variables: Variables<'a>) -> Self {
        // A toolchain on PATH may be under another home, as it is after `sudo`.
        let on_path = variables("PATH").unwrap_or_default();
        let is_toolchain = |folder: &&Path| {
            [".cargo", ".pyenv", ".nvm", ".rbenv", ".volta", ".asdf"].iter().any(|name| folder.ends_with(name))
        };
        let others = (on_path.split(':').map(Path::new))
            .filter(|entry| entry.is_absolute())
            .filter_map(|entry| entry.ancestors().find(is_toolchain)?.parent());
        Self { own, all: [own].into_iter().chain(others).map(Path::to_owned).collect(), variables }
    }

    fn toolchains(&self) -> impl Iterator<Item = PathBuf> {
        self.all.iter().flat_map(|home| TOOLCHAINS.iter().map(|toolchain| home.join(toolchain)))
    }

    /// Where one version manager may be, likeliest first.
    fn candidates(&self, variable: &str, usual: &str) -> Vec<PathBuf> {
        let named = (self.variables)(variable).map(PathBuf::from);
        let named = named.filter(|path| path.is_absolute() && !self.own.starts_with(path));
        named.into_iter().chain(self.all.iter().map(|home| home.join(usual))).collect()
    }
}

impl Toolchains {
    pub fn find(home: &Path) -> Self {
        Self::find_on(&ThisMachine, home, &|name| std::env::var(name).ok())
    }

    pub fn find_on(disk: &impl Disk, home: &Path, variables: Variables) -> Self {
        let homes = Homes::new(home, variables);
        let locate = |variable, usual| homes.candidates(variable, usual).into_iter().find(|path| disk.exists(path));
        let roots: Vec<_> =
            ROOTS.iter().filter_map(|&(variable, usual)| Some((variable, locate(variable, usual)?))).collect();
        let cargo_home = locate("CARGO_HOME", ".cargo");
        let in_cargo = cargo_home.iter().flat_map(|cargo| IN_CARGO_HOME.map(|part| cargo.join(part)));
        let (with_tokens, in_cargo): (Vec<_>, Vec<_>) = in_cargo.partition(|part| disk.holds_token(part));
        let readable: BTreeSet<_> = (homes.toolchains().chain(roots.iter().map(|(_, root)| root.clone())))
            .chain(in_cargo)
            .filter(|path| disk.exists(path))
            .collect();

        // Cargo's home may lie in a system folder, which is readable as a whole.
        let cargo_credentials = cargo_home.iter().flat_map(|cargo| CARGO_CREDENTIALS.map(|file| cargo.join(file)));
        let hidden = (readable.iter().flat_map(|toolchain| disk.credentials_in(toolchain)))
            .chain(cargo_credentials.filter(|path| disk.exists(path)))
            .chain(with_tokens)
            .collect();

        let inherited = INHERITED.iter().filter_map(|&name| Some((name, variables(name)?)));
        let fixed = [
            ("CI", "1"),
            ("PYTHONUNBUFFERED", "1"),
            ("TERM", "dumb"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_TERMINAL_PROMPT", "0"),
        ];
        let environment = (inherited.chain(fixed.map(|(name, value)| (name, value.to_owned()))))
            .chain(roots.iter().map(|(variable, root)| (*variable, shown(root))))
            .chain([("PYTHONUSERBASE", shown(&home.join(".local")))])
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        Self { readable: readable.into_iter().collect(), hidden, environment, cargo_home }
    }

    /// Leaves on PATH only what a command in `root` can't have filled.
    pub fn keep_path_out_of(&mut self, root: &Path) {
        if let Some(path) = self.environment.get_mut("PATH") {
            let outside = |entry: &&str| entry.starts_with('/') && !Path::new(entry).starts_with(root);
            *path = path.split(':').filter(outside).collect::<Vec<_>>().join(":");
        }
    }

    /// Points package managers at the build cache, which they find at `seen_as`.
    pub fn use_cache(&mut self, has_crates: bool, seen_as: &Path, network: bool) {
        self.environment.extend(CACHES.map(|name| (name.to_owned(), shown(&seen_as.join(name.to_lowercase())))));
        // The owner's crates serve, read-only, until this project has had to download its own.
        let owners = self.cargo_home.clone().filter(|_| !network && !has_crates);
        self.environment.insert("CARGO_HOME".into(), shown(&owners.unwrap_or_else(|| seen_as.join("cargo"))));
        if !network {
            self.environment.insert("CARGO_NET_OFFLINE".into(), "true".into());
        }
    }
}
