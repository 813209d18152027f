//! What is on the host just before a program starts. The shell lists candidates, and they are judged here.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use superagent_core::Result;
use superagent_core::boundary::{HEAD_BYTES, fold, holds_private_key, is_run_unasked, is_secret_name};

use super::{Reply, Request, system_script, unavailable};
use crate::sandbox::policy::SYSTEM;
use crate::sandbox::scan::{BUILD_OUTPUT, DEPENDENCIES, Found};
use crate::sandbox::toolchains::{self, Disk};
use crate::ssh::Script;

/// Every name that a rule might apply to. Letters outside ASCII can fold into it.
const NAMES: [&str; 6] = [".*", "id_*", "*.p??", "*.key", "*.jks", "*[! -~]*"];

/// Each record is four fields: what it is for, `d` for a folder, the path, and a detail.
const FUNCTIONS: &str = r#"
export LC_ALL=C
note() {
  for p; do
    if [ -d "$p" ]; then
      cd -P "$p" 2>/dev/null && real=$PWD || real=$p; printf '%s\0d\0%s\0%s\0' "$t" "$p" "$real"
    elif [ -e "$p" ]; then
      printf '%s\0f\0%s\0' "$t" "$p"; readlink -fn "$p"; printf '\0'
    fi
  done
}
links='for p; do [ -d "$p" ] && k=d || k=f
  if [ -e "$p" ]; then printf "link\0%s\0%s\0" $k "$p"; readlink -fn "$p"; printf "\0"; fi
done'
heads='show() {
  printf "head\0f\0%s\0" "$1"
  case $1 in
    *.[pP][eE][mM]) grep -qs "PRIVATE KEY" "$1" && printf key ;;
    *) head -c "$0" "$1" 2>/dev/null | tr -d "\0" ;;
  esac
  printf "\0"
}
case "$*" in *"
"*) for p; do show "$p"; done ;;
  *) grep -las -e "PRIVATE KEY" -e "V.A.T.E. .K" "$@" | while IFS= read -r p; do show "$p"; done ;;
esac; true'
repository() {
  [ -f "$1/.git" ] && [ ! -L "$1/.git" ] && cd "$1" && own=$(head -c 4096 .git | tr -d '\r') &&
    own=${own#gitdir:} && cd -P -- "${own# }" && [ -f gitdir ] && [ ! -L gitdir ] &&
    printf 'worktree\0d\0%s\0%s\0' "$PWD" "$(readlink -f -- "$(head -c 4096 gitdir | tr -d '\r')")"
} 2>/dev/null
"#;

const PRIVATE: &str = r#"
find /etc/ ! -perm -004 -type d -prune -exec printf 'private\0d\0%s\0\0' {} + \
  -o ! -perm -004 -exec printf 'private\0f\0%s\0\0' {} + 2>/dev/null
grep -so ' /.*' /proc/net/unix | sort -u | while read -r p; do [ -S "$p" ] && printf 'private\0f\0%s\0\0' "$p"; done
"#;

pub(super) fn script(request: &Request) -> Script {
    let Request { remote, setup, launch, .. } = request;
    let homes = toolchains::places(&setup.home, &|name| setup.variables.get(name).cloned());
    let mut script = system_script().text("(").text(FUNCTIONS);
    script = script.text("t=place; note").words(&homes.toolchains).words(&homes.cargo_files);
    if !request.is_confined() {
        return script.text("\n) </dev/null");
    }
    let (reads, keep) = (&remote.permit.project().allowances.allowed_reads, request.keep());
    script =
        script.text("\nnote").words(SYSTEM).words(reads).words(request.trees()).word("/etc/resolv.conf").text("\n");
    script = script.text("t=credential; for top in").words(&homes.toolchains).text("; do [ -d \"$top\" ] && note");
    for pattern in toolchains::credential_patterns() {
        script = script.text(&format!(" \"$top\"/{pattern}"));
    }
    script = script.text("; done\nt=token; for f in").words(&homes.cargo_settings);
    script = script.text("; do grep -qs -e token -e @ \"$f\" && note \"$f\"; done\n");
    script = script.text("(umask 077; mkdir -p").word(&setup.own);
    if !launch.is_privileged() {
        script = script.words([keep.join("cache"), keep.join("tmp")]);
    }
    script = script.text(") 2>/dev/null\nt=place; note").words([&setup.own, &keep.join("cache/cargo/registry")]);
    let others = remote.standing.projects.values().filter_map(|project| project.ssh());
    let others = others.filter(|other| other.host.eq_ignore_ascii_case(&remote.target.host));
    script = script.text("\nt=project; note").words(others.map(|other| other.root)).text("\nt=blocked; note");
    for blocked in remote.standing.blocklist.folded_paths() {
        script = script.text(" ").text(&in_any_case(blocked));
    }
    script = script.text(PRIVATE).text("repository").word(request.root()).text("\n");
    for tree in request.trees() {
        script = scan(script, &tree, &setup.user_id, !launch.sees_all);
    }
    for tree in reads.iter().chain(homes.toolchains.iter().filter(|tree| tree.ends_with(".local/bin"))) {
        script = scan(script.text("[ -d").word(tree).text(" ] && "), tree, &setup.user_id, false);
    }
    script.text(") </dev/null")
}

/// A shell pattern that matches every spelling of a folded path, and maybe more.
fn in_any_case(folded: &Path) -> String {
    let pattern = |c: char| match c {
        'a'..='z' => format!("[{c}{}]", c.to_ascii_uppercase()),
        '/' | '.' | '0'..='9' => c.to_string(),
        ' '..='~' => format!("\\{c}"),
        _ => "*".to_owned(),
    };
    folded.to_string_lossy().chars().map(pattern).collect()
}

/// No `-exec … +` may stand in parentheses, where BusyBox never runs it.
fn scan(script: Script, tree: &Path, user_id: &str, by_content: bool) -> Script {
    let print = |tag: &str, kind: char| format!(r"-exec printf '{tag}\0{kind}\0%s\0\0' {{}} +");
    let any_of = |names: &[&str]| names.iter().map(|name| format!("-iname '{name}'")).collect::<Vec<_>>().join(" -o ");
    let (names, dependencies) = (any_of(&NAMES), any_of(&DEPENDENCIES));
    let mut script = script.text("find -H").word(tree).text(&format!(r" \( -type d \( {dependencies} \) -prune \)"));
    // A command may have shut a folder or a file, meaning to open it again next time.
    script = script.text(r" -o -type d \( ! -perm -500 -o ! -perm -005 ! -user").word(user_id).text(&format!(
        r#" ! -exec sh -c '[ -r "$0" ] && [ -x "$0" ]' {{}} \; \) -prune {shut_folder} \
        -o -type f ! -perm -400 {shut_file} -o \( -type s -o -type p \) {socket} \
        -o -type d \( {names} \) {folder} -iname .git -prune \
        -o -type l \( {names} \) -exec sh -c "$links" sh {{}} + \
        -o -type f \( {names} \) {file} ! -name '*' \
        -o -type f \( -iname '*.pem'"#,
        shut_folder = print("shut", 'd'),
        shut_file = print("shut", 'f'),
        socket = print("socket", 'f'),
        folder = print("name", 'd'),
        file = print("name", 'f'),
    ));
    if by_content {
        let literal: String = (tree.to_string_lossy().trim_end_matches('/').chars())
            .flat_map(|c| r"*?[\".contains(c).then_some('\\').into_iter().chain([c]))
            .collect();
        script = script.text(" -o -size +0 -size -129");
        for between in ["", "/*"] {
            script = script.text(" ! -path").word(format!("{literal}{between}/{BUILD_OUTPUT}/*"));
        }
    }
    script.text(&format!(" \\) -exec sh -c \"$heads\" {HEAD_BYTES} {{}} +\n"))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Item {
    pub path: PathBuf,
    pub is_folder: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    /// The places asked about that exist, and what each resolves to.
    pub places: HashMap<PathBuf, Item>,
    pub found: Vec<(Item, Found)>,
    pub private: Vec<Item>,
    pub projects: Vec<Item>,
    /// As spelled on the host, and resolved. Some only look like a blocked path.
    pub blocked: Vec<(PathBuf, Item)>,
    pub credentials: Vec<PathBuf>,
    tokens: HashSet<PathBuf>,
    /// The folder that the root's `.git` file points at, and where that points back to.
    pub worktree: Option<(PathBuf, PathBuf)>,
}

impl Survey {
    pub fn parse(reply: &Reply) -> Result<Self> {
        // A folder that was shut during the search could be hiding something.
        if let Some(line) =
            reply.errors.lines().find(|line| line.starts_with(b"find:") && !line.contains_str("No such"))
        {
            return Err(unavailable(&line.to_str_lossy()));
        }
        let (mut survey, fields) = (Self::default(), reply.bytes.split_str("\0").collect::<Vec<_>>());
        for &[tag, kind, path, detail] in fields.as_chunks().0 {
            let [item, real] = [path, detail].map(|path| Item {
                path: Path::new(OsStr::from_bytes(path)).components().collect(),
                is_folder: kind == b"d",
            });
            let name = fold(item.path.file_name().unwrap_or_default().as_ref());
            match tag {
                b"place" => drop(survey.places.insert(item.path, real)),
                b"credential" if !item.is_folder => survey.credentials.push(item.path),
                b"token" => drop(survey.tokens.insert(item.path)),
                b"private" => survey.private.push(item),
                b"project" => survey.projects.push(real),
                b"blocked" => survey.blocked.push((item.path, real)),
                b"worktree" => survey.worktree = Some((item.path, real.path)),
                b"socket" => survey.found.push((item, Found::Socket)),
                b"shut" => survey.found.push((item, Found::Secret)),
                b"head" if detail == b"key" || holds_private_key(detail) => survey.found.push((item, Found::Secret)),
                // Most are certificates, which programs need. The others come as a `head`.
                b"name" if name.ends_with(".pem") => {}
                b"name" => survey.found.extend(by_name(&name, item.is_folder).map(|found| (item, found))),
                b"link" => survey.found.extend(by_name(&name, real.is_folder).map(|found| (real, found))),
                _ => {}
            }
        }
        Ok(survey)
    }
}

fn by_name(folded: &str, is_folder: bool) -> Option<Found> {
    match folded {
        ".git" => Some(Found::Git),
        name if is_run_unasked(name) => Some(Found::RunUnasked),
        name => (!is_folder && is_secret_name(name)).then_some(Found::Secret),
    }
}

impl Disk for Survey {
    fn exists(&self, path: &Path) -> bool {
        self.places.contains_key(path)
    }

    fn holds_token(&self, path: &Path) -> bool {
        self.tokens.contains(path)
    }

    fn credentials_in(&self, toolchain: &Path) -> Vec<PathBuf> {
        self.credentials.iter().filter(|path| path.starts_with(toolchain)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use globset::{Glob, GlobSetBuilder};

    use super::*;

    #[test]
    fn the_search_asks_for_every_short_extension_that_is_secret() {
        let mut asked = GlobSetBuilder::new();
        for name in NAMES {
            asked.add(Glob::new(name).unwrap());
        }
        let asked = asked.build().unwrap();
        let letters = || ('a'..='z').chain('0'..='9');
        let names = letters().flat_map(|a| letters().flat_map(move |b| letters().map(move |c| format!("x.{a}{b}{c}"))));
        let missed: Vec<_> = names.filter(|name| is_secret_name(name) && !asked.is_match(name)).collect();
        assert_eq!(missed, [""; 0]);
    }

    #[test]
    fn a_blocked_path_becomes_a_pattern_with_nothing_for_a_shell_to_run() {
        assert_eq!(in_any_case(Path::new("/a $(1);\né")), r"/[aA]\ \$\(1\)\;**");
    }
}
