//! A `postgres://` URL. No message repeats what was typed, since any part of a mistyped one may be the password.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::Error;

const DEFAULT_PORT: u16 = 5432;

/// Displays without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    url: String,
    pub(super) config: Config,
    /// The certificates to trust in place of the system's.
    pub(super) roots: Option<PathBuf>,
}

impl Address {
    /// With the password.
    pub fn secret_url(&self) -> &str {
        &self.url
    }

    /// Both lead to the same tables, whoever signs in and how.
    pub fn is_same_store(&self, other: &Self) -> bool {
        self.place() == other.place() && self.config.get_options() == other.config.get_options()
    }

    fn place(&self) -> String {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(position, host)| {
            let port = ports.get(position).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            match host {
                Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
                Host::Tcp(name) => format!("{}:{port}", name.to_ascii_lowercase()),
                #[cfg(unix)]
                Host::Unix(folder) => format!("{}:{port}", folder.to_string_lossy().replace('/', "%2F")),
            }
        });
        format!("{}/{}", hosts.collect::<Vec<_>>().join(","), self.config.get_dbname().unwrap_or_default())
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let is_ours = |scheme: &str| ["postgres", "postgresql"].iter().any(|it| it.eq_ignore_ascii_case(scheme));
        let (_, rest) = (typed.trim().split_once("://").filter(|(scheme, _)| is_ours(scheme)))
            .ok_or(Error::BadAddress("it is neither `sqlite` nor a postgres:// URL"))?;
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        if place.matches('@').count() > 1 || query.contains('@') {
            return Err(Error::BadAddress("a name or password has an @ or a ?, which must be written %40 or %3F"));
        }
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(ssl_mode(value)?),
                Some(("sslrootcert", "system")) => roots = None,
                Some(("sslrootcert", file)) => {
                    roots = Some(PathBuf::from(&*percent_decode_str(file).decode_utf8_lossy()))
                }
                _ => others.push(pair),
            }
        }
        let mut config: Config = (format!("postgres://{place}?{}", others.join("&")).parse())
            .map_err(|_| Error::BadAddress("its port or one of its options is not understood"))?;
        if config.get_hosts().is_empty() || config.get_dbname().is_none() {
            return Err(Error::BadAddress("it names no host, or no database"));
        }
        // Processes that start in other folders read the same URL.
        if roots.as_ref().is_some_and(|file| file.is_relative()) {
            return Err(Error::BadAddress("its sslrootcert is not an absolute path"));
        }
        let stays_here = config.get_hosts().iter().all(is_this_machine)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
            && roots.is_none();
        config.ssl_mode(mode.unwrap_or(if stays_here { SslMode::Disable } else { SslMode::Require }));
        // A standby may not have the latest revocation yet.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        Ok(Self { url: typed.trim().to_owned(), config, roots })
    }
}

fn ssl_mode(typed: &str) -> Result<SslMode, Error> {
    match typed.to_ascii_lowercase().as_str() {
        "disable" => Ok(SslMode::Disable),
        "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
        _ => Err(Error::BadAddress("its sslmode is not disable, require, verify-ca or verify-full")),
    }
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let user = self.config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        write!(out, "postgres://{user}{}", self.place())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(url: &str) -> Address {
        url.parse().unwrap()
    }

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        for (url, mode) in [
            ("postgres://u@127.0.0.1/d", SslMode::Disable),
            ("postgres://u@[::1]:5/d", SslMode::Disable),
            ("postgres://u@%2Frun%2Fpostgresql/d", SslMode::Disable),
            ("postgres://u@localhost/d?sslrootcert=/ca.pem", SslMode::Require),
            ("postgres://u@localhost/d?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://u@localhost,db.example/d", SslMode::Require),
            ("postgres://u@db.example/d?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(parse(url).config.get_ssl_mode(), mode, "{url}");
        }
        assert!("postgres://u@db.example/d?sslmode=prefer".parse::<Address>().is_err());
    }

    #[test]
    fn another_spelling_or_password_is_the_same_store() {
        let address = parse(" PostgreSQL://u:one@DB.example/d\r\n");
        assert_eq!(address.to_string(), "postgres://u@db.example:5432/d");
        assert!(address.is_same_store(&parse("postgres://v:two@db.example:5432/d?sslmode=require")));
        assert!(!address.is_same_store(&parse("postgres://u:one@db.example/other")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_part_of_a_password_is_shown(marks in "[@:/?&=#%, a]{0,4}", is_option: bool) {
            let password = format!("QQ{marks}ZZ");
            let url = match is_option {
                true => format!("postgres://db.example/d?user=u&password={password}"),
                false => format!("postgres://u:{password}@db.example/d"),
            };
            let shown = format!("{:?}", url.parse::<Address>()).to_uppercase();
            prop_assert!(!shown.contains("QQ") && !shown.contains("ZZ"), "{shown}");
        }
    }
}
