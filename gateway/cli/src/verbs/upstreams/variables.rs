//! The `${…}` that IDEs fill in.

use std::path::Path;

use crate::failure::{Failure, Result};

pub const UNRESOLVED: &str = "unresolved_variable";

pub fn from_environment(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| {
        Failure::new(UNRESOLVED, format!("The variable {name} is not set. Export it, and run this again."))
    })
}

/// What a variable holds is not expanded again.
pub fn expand(text: &str, workspace: &Path) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((variable, after)) = closed(opened)
    {
        expanded += before;
        expanded += &value(variable, workspace)?;
        rest = after;
    }
    Ok(expanded + rest)
}

/// Splits at the brace that closes a variable, whose default may hold another.
fn closed(opened: &str) -> Option<(&str, &str)> {
    const DEEPEST: usize = 8;
    let mut depth = 1;
    let end = opened.bytes().position(|byte| {
        depth = depth + usize::from(byte == b'{') - usize::from(byte == b'}');
        depth == 0 || depth > DEEPEST
    })?;
    (depth == 0).then(|| (&opened[..end], &opened[end + 1..]))
}

fn value(variable: &str, workspace: &Path) -> Result<String> {
    let name = variable.strip_prefix("env:").unwrap_or(variable);
    match (variable, name.split_once(":-")) {
        ("workspaceFolder" | "workspaceRoot" | "cwd", _) => Ok(workspace.display().to_string()),
        ("workspaceFolderBasename", _) => Ok(workspace.file_name().unwrap_or_default().display().to_string()),
        ("userHome", _) => from_environment("HOME"),
        ("pathSeparator" | "/", _) => Ok("/".to_owned()),
        (_, Some((name, default))) if !name.contains(':') => {
            from_environment(name).ok().filter(|value| !value.is_empty()).map_or_else(|| expand(default, workspace), Ok)
        }
        _ if name.contains(':') => {
            let why = format!("Only the IDE can fill in ${{{variable}}}. Put ${{env:NAME}} in its place.");
            Err(Failure::new(UNRESOLVED, why))
        }
        _ => from_environment(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_filled_in() {
        let path = std::env::var("PATH").unwrap();
        for (text, expanded) in [
            ("${workspaceFolder}${/}a ${workspaceFolderBasename}", "/w/app/a app"),
            ("${env:PATH}", &path),
            ("${PATH:-x}", &path),
            ("${NO_SUCH_VARIABLE:-http://h:1}", "http://h:1"),
            ("${NO_SUCH_VARIABLE:-${workspaceFolder}/x}", "/w/app/x"),
            ("$PATH {a} ${open", "$PATH {a} ${open"),
        ] {
            assert_eq!(expand(text, "/w/app".as_ref()).unwrap(), expanded);
        }
        for text in ["${input:key}", "${NO_SUCH_VARIABLE}", "${}"] {
            assert_eq!(expand(text, "/w".as_ref()).unwrap_err().code, UNRESOLVED);
        }
    }

    #[test]
    fn no_short_text_panics_and_one_without_a_variable_stays() {
        let pieces = ["${", "}", "{", ":-", "é", "$"];
        for seed in 0..pieces.len().pow(6) {
            let text: String = (0..6).map(|place| pieces[seed / pieces.len().pow(place) % pieces.len()]).collect();
            let expanded = expand(&text, "/w".as_ref());
            assert!(text.contains("${") || expanded.unwrap() == text);
        }
    }
}
