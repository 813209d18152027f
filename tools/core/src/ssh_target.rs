//! Where an SSH project is.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::{Code, Result, ToolError, limits, text};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#').add(b'&');
const MAX_ALLOWED: usize = 20;

/// `ssh://user@host:port/path?key=FILE&allow=FOLDER`. The host may be an alias from `~/.ssh/config`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SshTarget {
    pub user: Option<String>,
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: Option<u16>,
    pub root: PathBuf,
    /// A private key on this machine.
    pub key: Option<PathBuf>,
    /// Folders on the host that count as part of the project.
    pub allow: Vec<PathBuf>,
}

impl SshTarget {
    /// `user@host:port`, as far as those are given.
    pub fn machine(&self) -> String {
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        if self.host.contains(':') {
            format!("{user}[{}]{port}", self.host)
        } else {
            format!("{user}{}{port}", self.host)
        }
    }
}

impl fmt::Display for SshTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = |path: &Path| utf8_percent_encode(&path.to_string_lossy(), ESCAPED).to_string();
        write!(f, "ssh://{}{}", self.machine(), escaped(&self.root))?;
        let options = self.key.iter().map(|key| ("key", key)).chain(self.allow.iter().map(|folder| ("allow", folder)));
        for (position, (name, path)) in options.enumerate() {
            write!(f, "{}{name}={}", if position == 0 { '?' } else { '&' }, escaped(path).replace(',', "%2C"))?;
        }
        Ok(())
    }
}

/// The message never repeats the target, which may hold a password.
fn invalid(why: &str) -> ToolError {
    Code::InvalidArguments.because(format!("The SSH target {why}. Write it as ssh://user@host:port/path."))
}

fn path_of(written: &str) -> Result<PathBuf> {
    let path = percent_decode_str(written).decode_utf8().map_err(|_| invalid("has a path that is not UTF-8"))?;
    let plain: PathBuf = Path::new(&*path).components().filter(|name| *name != Component::CurDir).collect();
    if plain.as_os_str().is_empty() || path.len() > limits::PATH_BYTES || path.contains('\0') {
        return Err(invalid("has a path that is empty, too long or holds a NUL"));
    }
    Ok(plain)
}

/// Nothing that a program could take for an option or a pattern.
fn name_of(written: &str, also: &str, what: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || also.contains(c);
    let fits = (1..=255).contains(&written.len()) && !written.starts_with('-') && written.chars().all(is_plain);
    if fits { Ok(written.to_owned()) } else { Err(invalid(&format!("has no valid {what}"))) }
}

impl std::str::FromStr for SshTarget {
    type Err = ToolError;

    fn from_str(written: &str) -> Result<Self> {
        let rest = written.trim().split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("ssh"));
        let (_, rest) = rest.ok_or_else(|| invalid("does not start with ssh://"))?;
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, root) = place.split_at(place.find('/').ok_or_else(|| invalid("has no path"))?);
        let (user, address) = authority.rsplit_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
        if user.is_some_and(|user| user.contains(':')) {
            return Err(invalid("has a password, and only keys and ssh-agent are used"));
        }
        let (host, port) = match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, rest)) => (host, rest),
            None => address.split_at(address.find(':').unwrap_or(address.len())),
        };
        let port = match port {
            "" | ":" => None,
            port => {
                let number = port.strip_prefix(':').and_then(|number| number.parse().ok()).filter(|port| *port > 0);
                Some(number.ok_or_else(|| invalid("has no valid port"))?)
            }
        };
        let user =
            user.map(|user| name_of(&percent_decode_str(user).decode_utf8_lossy(), "@+\\$", "user")).transpose()?;
        let host = name_of(host, ":", "host")?;
        let mut target = Self { user, host, port, root: path_of(root)?, key: None, allow: Vec::new() };
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            match name.to_ascii_lowercase().as_str() {
                "key" if target.key.is_none() => target.key = Some(path_of(value)?),
                "allow" => target.allow.extend(value.split(',').map(path_of).collect::<Result<Vec<_>>>()?),
                _ => return Err(invalid(&format!("takes one `key` and any `allow`, not {}", text::quote(name)))),
            }
        }
        if target.allow.len() > MAX_ALLOWED {
            return Err(invalid(&format!("allows over {MAX_ALLOWED} folders")));
        }
        Ok(target)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_each_part() {
        let target: SshTarget = " SSH://me@[::1]:2222/srv/my%20app/?KEY=~/k&allow=/a,/b ".parse().unwrap();
        let expected = SshTarget {
            user: Some("me".into()),
            host: "::1".into(),
            port: Some(2222),
            root: "/srv/my app".into(),
            key: Some("~/k".into()),
            allow: vec!["/a".into(), "/b".into()],
        };
        assert_eq!(target, expected);
    }

    #[test]
    fn refuses_what_is_no_target_without_repeating_a_password() {
        for bad in ["ssh://h", "ssh:///a", "ssh://-oX/a", "ssh://h:0/a", "ssh://h/a?x=1", "ssh://u:hunter2@h/a", "h:/a"]
        {
            assert!(!bad.parse::<SshTarget>().unwrap_err().message.contains("hunter2"), "{bad}");
        }
    }

    #[test]
    fn refuses_a_path_that_would_be_stored_as_nothing() {
        for bad in ["ssh://h/a?allow=/b,./", "ssh://h/a?key=."] {
            assert!(bad.parse::<SshTarget>().unwrap_err().message.contains("empty"), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn any_path_survives_being_written(name in "[^\0/.][^\0/]{0,12}") {
            let path = Path::new("/").join(name);
            let target = SshTarget {
                root: path.clone(), key: Some(path.clone()), allow: vec![path; 2], .."ssh://u@h/a".parse().unwrap()
            };
            prop_assert_eq!(target.to_string().parse::<SshTarget>().unwrap(), target);
        }
    }
}
