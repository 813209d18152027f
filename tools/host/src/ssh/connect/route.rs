//! From a target to the hosts on the way to it, and how to log in to each.

use std::net::IpAddr;
use std::path::PathBuf;

use superagent_core::SshTarget;

use super::config::Options;
use super::{Failure, Stage, text};

const MAX_HOPS: usize = 8;

/// Who the gateway runs as.
pub(super) struct Account {
    pub name: String,
    pub home: PathBuf,
    /// The folder of the machine's own SSH settings.
    pub system: PathBuf,
}

impl Account {
    pub fn current() -> Self {
        let uid = rustix::process::getuid().as_raw().to_string();
        let accounts = text::read("/etc/passwd".as_ref()).unwrap_or_default();
        let listed = accounts.lines().find(|line| line.split(':').nth(2) == Some(&uid));
        let name = listed.and_then(|line| line.split(':').next()).map(str::to_owned);
        Self {
            name: name.or_else(|| ["USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok())).unwrap_or(uid),
            home: std::env::home_dir().unwrap_or_else(|| "/".into()),
            system: "/etc/ssh".into(),
        }
    }

    pub fn expand(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| path.into(), |rest| self.home.join(rest))
    }
}

#[derive(Debug)]
pub(super) struct Hop {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// `HostKeyAlias`, which stands for both host and port in known_hosts.
    pub key_alias: Option<String>,
    pub keys: Vec<PathBuf>,
    /// Whether `keys` are just the usual names, which nobody chose for this host.
    pub keys_are_defaults: bool,
    pub keys_only: bool,
    pub agent: Option<PathBuf>,
    /// An accepted key goes into the first.
    pub own_known_hosts: Vec<PathBuf>,
    pub system_known_hosts: Vec<PathBuf>,
}

impl std::fmt::Display for Hop {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} port {}", self.host, self.port)
    }
}

/// The jump hosts in order, then the target.
pub(super) fn route(target: &SshTarget, account: &Account) -> Result<Vec<Hop>, Failure> {
    let mut hops = Vec::new();
    // As with `ssh -J`, only the first of a list of jump hosts is reached through a ProxyJump of its own.
    let mut waiting = vec![(target.clone(), true)];
    while let Some((next, may_jump)) = waiting.pop() {
        let given = [
            ("user", next.user.clone()),
            ("port", next.port.map(|port| port.to_string())),
            ("proxyjump", (!may_jump).then(|| "none".to_owned())),
        ];
        let alias = next.host.trim_matches(['[', ']']);
        let options = Options::of(alias, &given, account)?;
        let mut hop = hop(alias, &options, account)?;
        if let Some(key) = &next.key {
            hop.keys = vec![account.expand(&key.to_string_lossy())];
            (hop.keys_are_defaults, hop.keys_only) = (false, true);
        }
        for (index, jump) in options.one("proxyjump").into_iter().flat_map(|list| list.split(',')).enumerate() {
            let jump = substitute(jump, alias, &hop, account)?;
            let url = format!("ssh://{}/", jump.trim_start_matches("ssh://").trim_end_matches('/'));
            let parsed = url.parse().map_err(|_| {
                Stage::Settings.failed(format!("ProxyJump names {jump:?}."), "Write it as [user@]host[:port].")
            })?;
            waiting.push((parsed, index == 0));
        }
        hops.push(hop);
        if hops.len() + waiting.len() > MAX_HOPS {
            return Err(Stage::Settings.failed(
                format!("The way to {} has more than {MAX_HOPS} hosts, or is a loop.", target.host),
                "Give the jump host `ProxyJump none` in ~/.ssh/config.",
            ));
        }
    }
    hops.reverse();
    Ok(hops)
}

fn hop(alias: &str, options: &Options, account: &Account) -> Result<Hop, Failure> {
    let host = options.host().to_lowercase();
    let unsupported = |option: &str, instead: &str| {
        Err(Stage::Settings
            .failed(format!("The SSH settings of {alias} use {option}, which the gateway lacks."), instead))
    };
    if options.one("proxycommand").is_some() {
        return unsupported("ProxyCommand", "Use ProxyJump, or forward a local port to the host and register that.");
    }
    if options.one("revokedhostkeys").is_some() {
        return unsupported("RevokedHostKeys", "List those keys as @revoked in known_hosts, and set it to none.");
    }
    if options.is_on("canonicalizehostname") && options.one("canonicaldomains").is_some() {
        let is_complete = host.contains('.') || host.parse::<IpAddr>().is_ok();
        if !is_complete {
            return unsupported("CanonicalDomains", "Give the host's full name as its HostName.");
        }
    }
    let port = options.one("port").unwrap_or("22");
    let port = port.parse().ok().filter(|port| *port > 0).ok_or_else(|| {
        Stage::Settings.failed(format!("The Port of {alias} is {port:?}."), "Give a number from 1 to 65535.")
    })?;
    let mut hop = Hop {
        host,
        port,
        user: options.user().to_owned(),
        key_alias: options.one("hostkeyalias").map(str::to_lowercase),
        keys: Vec::new(),
        keys_are_defaults: options.all("identityfile").is_none(),
        keys_only: options.is_on("identitiesonly"),
        agent: None,
        own_known_hosts: Vec::new(),
        system_known_hosts: Vec::new(),
    };
    let path = |text: &str| substitute(text, alias, &hop, account).map(|text| account.expand(&text));
    let paths = |keyword: &str, folder: PathBuf, usual: &[&str]| match options.all(keyword) {
        Some(named) => named.iter().filter(|name| !name.eq_ignore_ascii_case("none")).map(|name| path(name)).collect(),
        None => Ok::<Vec<_>, Failure>(usual.iter().map(|name| folder.join(name)).collect()),
    };
    let own = account.home.join(".ssh");
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    (hop.keys, hop.own_known_hosts, hop.system_known_hosts, hop.agent) = (
        paths("identityfile", own.clone(), &["id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk"])?,
        paths("userknownhostsfile", own, &["known_hosts", "known_hosts2"])?,
        paths("globalknownhostsfile", account.system.clone(), &["ssh_known_hosts", "ssh_known_hosts2"])?,
        match options.one("identityagent") {
            None if options.all("identityagent").is_some() => None,
            None | Some("SSH_AUTH_SOCK") => variable("SSH_AUTH_SOCK"),
            Some(named) => match named.strip_prefix('$').filter(|name| !name.starts_with('{')) {
                Some(name) => variable(name),
                None => Some(path(named)?),
            },
        },
    );
    Ok(hop)
}

/// Fills in `%` tokens and `${VARIABLES}`.
fn substitute(text: &str, alias: &str, hop: &Hop, account: &Account) -> Result<String, Failure> {
    let unknown = |what: &str| {
        Stage::Settings.failed(
            format!("The SSH settings of {alias} use {what}, which has no value in the gateway."),
            "Write the value out in ~/.ssh/config.",
        )
    };
    let machine = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let (mut filled, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        filled += &match letter {
            '$' if letters.next_if_eq(&'{').is_some() => {
                let name: String = letters.by_ref().take_while(|letter| *letter != '}').collect();
                std::env::var(&name).map_err(|_| unknown(&format!("${{{name}}}")))?
            }
            '%' => match letters.next().unwrap_or(' ') {
                '%' => "%".to_owned(),
                'd' => account.home.to_string_lossy().into_owned(),
                'h' => hop.host.clone(),
                'i' => rustix::process::getuid().as_raw().to_string(),
                'k' => hop.key_alias.as_deref().unwrap_or(alias).to_owned(),
                'L' => machine().split('.').take(1).collect(),
                'l' => machine(),
                'n' => alias.to_owned(),
                'p' => hop.port.to_string(),
                'r' => hop.user.clone(),
                'u' => account.name.clone(),
                other => return Err(unknown(&format!("%{other}"))),
            },
            _ => letter.to_string(),
        };
    }
    Ok(filled)
}
