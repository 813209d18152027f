//! A program's output as plain text, without the secrets that it may have printed.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// What their groups match is kept, before and after the mark.
const SECRETS: [&str; 6] = [
    r"()\b(?:sk-|sk_live_|rk_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xai-|hf_|npm_|AIza|ya29\.)[\w.-]{16,}",
    r"()\b(?:A[KS]IA[0-9A-Z]{16}\b|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"()-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
    r"(?i)(\bbearer +|\bauthorization: *basic +)[\w.~+/=-]{12,}",
    r#"(?i)((?:api[_-]?key|secret(?:_access_key|_key)?|token|passw(?:or)?d)\\?["']?(?:=|: *| = )\\?["']?)[\w.~+/=@!#%^&*-]{8,}"#,
    r"(://[^\s:/@]+:)[^\s/@]+(@)",
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| SECRETS.iter().flat_map(|it| Regex::new(it)).collect());

/// By their shapes, so against accidents. A client can ask for the raw output.
pub fn redact(text: &str) -> String {
    PATTERNS.iter().fold(text.to_owned(), |text, pattern| pattern.replace_all(&text, "${1}[redacted]${2}").into_owned())
}

pub fn normalize(bytes: &[u8]) -> String {
    redact(&plain(bytes))
}

/// Without escape sequences, and with each line as its last carriage return left it.
pub fn plain(bytes: &[u8]) -> String {
    let plain = anstream::adapter::strip_str(&with_gaps(&String::from_utf8_lossy(bytes))).to_string();
    let lines = plain.split('\n').map(|line| line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default());
    lines.collect::<Vec<_>>().join("\n")
}

/// With a space for each jump of the cursor along a row, and a line break for each to another.
fn with_gaps(output: &str) -> String {
    static JUMP: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\x1b\[(\d*)(?:;\d*)?([BCEGHdf])").ok());
    let mut last_row = None;
    let gap = |jump: &Captures| match &jump[2] {
        "G" if ["", "0", "1"].contains(&&jump[1]) => "\r",
        "C" | "G" => " ",
        "H" | "f" | "d" if last_row.replace(jump[1].to_owned()).is_some_and(|last| last == jump[1]) => " ",
        _ => "\n",
    };
    JUMP.as_ref().map_or(output.into(), |jump| jump.replace_all(output, gap)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_titles_and_overwritten_text_go() {
        assert_eq!(normalize(b"\x1b]0;title\x07\x1b[1;31mred\x1b[0m\r\n 10%\r100%\r\nend"), "red\n100%\nend");
    }

    #[test]
    fn words_that_the_cursor_parts_stay_apart() {
        assert_eq!(normalize(b"\x1b[3;1HAll\x1b[3;5Htests\x1b[Cpass\x1b[4;1Hold\x1b[1Gnew"), "\nAll tests pass\nnew");
    }

    #[test]
    fn secrets_go_and_their_names_stay() {
        assert_eq!(PATTERNS.len(), SECRETS.len());
        let filler = "a1B2".repeat(5);
        for (printed, shown) in [
            (format!("key sk-proj-{filler}."), "key [redacted]"),
            (format!("ghp_\x1b[1m{filler}"), "[redacted]"),
            (format!("Authorization: Bearer {filler}"), "Authorization: Bearer [redacted]"),
            (format!("DB_PASSWORD={filler} ok"), "DB_PASSWORD=[redacted] ok"),
            (format!(r#"{{"refresh_token": "{filler}"}}"#), r#"{"refresh_token": "[redacted]"}"#),
            (format!("postgres://app:{filler}@db/x"), "postgres://app:[redacted]@db/x"),
            (format!("-----BEGIN RSA PRIVATE KEY-----\n{filler}"), "[redacted]"),
            (
                "input_tokens: 12345678, task-list-of-many-things".into(),
                "input_tokens: 12345678, task-list-of-many-things",
            ),
        ] {
            assert_eq!(normalize(printed.as_bytes()), shown);
        }
    }
}
