//! Debian's PostgreSQL on loopback, with a cluster of its own.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::eventually;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// SCRAM takes a debug build long, so only the sessions under TLS use it.
const ACCESS: &str = "hostssl all all 127.0.0.1/32 scram-sha-256\nhostnossl all all 127.0.0.1/32 password\n";

/// Dropping it stops it.
pub struct Postgres {
    folder: tempfile::TempDir,
    pub port: u16,
    settings: String,
    databases: AtomicUsize,
    process: Mutex<Option<Child>>,
}

fn program(name: &str) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let installed = versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists()).max();
    let mut command = Command::new(installed.unwrap_or_else(|| name.into()));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir("/").stdin(Stdio::null());
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn hand_over(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

impl Postgres {
    pub const PASSWORD: &str = "open-sesame";

    pub fn start() -> Self {
        Self::made().launched()
    }

    /// Also gives its certificate, which is for `localhost` alone.
    pub fn with_tls() -> (Self, PathBuf) {
        let mut postgres = Self::made();
        let [key, certificate] = ["key.pem", "certificate.pem"].map(|name| postgres.folder.path().join(name));
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost \
                       -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE -keyout";
        output_of(Command::new("openssl").args(request.split(' ')).arg(&key).arg("-out").arg(&certificate));
        fs::set_permissions(&key, fs::Permissions::from_mode(0o600)).unwrap();
        hand_over(&key);
        hand_over(&certificate);
        postgres.settings = format!("ssl=on ssl_key_file={} ssl_cert_file={}", key.display(), certificate.display());
        (postgres.launched(), certificate)
    }

    fn made() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (data, password) = (folder.path().join("data"), folder.path().join("password"));
        fs::write(&password, Self::PASSWORD).unwrap();
        hand_over(folder.path());
        hand_over(&password);
        let options = "--no-sync -U gateway -E UTF8 --locale C -A scram-sha-256 --pwfile";
        output_of(program("initdb").args(options.split(' ')).arg(password).arg(&data));
        fs::write(data.join("pg_hba.conf"), ACCESS).unwrap();
        Self { folder, port: 0, settings: String::new(), databases: 0.into(), process: Mutex::default() }
    }

    fn launched(mut self) -> Self {
        // Another test may take the port first.
        eventually(|| {
            self.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            self.launch()
        });
        self
    }

    fn launch(&self) -> Option<()> {
        let data = self.folder.path().join("data");
        let usual = "listen_addresses=127.0.0.1 unix_socket_directories= fsync=off shared_buffers=16MB jit=off";
        let settings = usual.split(' ').chain(self.settings.split_whitespace()).map(|setting| format!("--{setting}"));
        let mut command = program("postgres");
        command.arg("-D").arg(&data).args(["-p", &self.port.to_string()]).args(settings);
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let pid = format!("{}\n", process.id());
        let is_ready = || {
            fs::read_to_string(data.join("postmaster.pid"))
                .is_ok_and(|it| it.starts_with(&pid) && it.contains("\nready"))
        };
        let is_up = eventually(|| process.try_wait().unwrap().map(|_| false).or(is_ready().then_some(true)));
        *self.process.lock().unwrap() = is_up.then_some(process);
        is_up.then_some(())
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://gateway:{}@127.0.0.1:{}/{database}", Self::PASSWORD, self.port)
    }

    /// The URL of a new, empty database.
    pub fn database(&self) -> String {
        let name = format!("store{}", self.databases.fetch_add(1, Ordering::Relaxed));
        Self::sql(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        self.url(&name)
    }

    pub fn psql(url: &str) -> Command {
        let mut command = program("psql");
        command.args(["-XAtq", "-v", "ON_ERROR_STOP=1", &format!("{url}?sslmode=disable")]);
        command
    }

    #[track_caller]
    pub fn sql(url: &str, statement: &str) -> String {
        output_of(Self::psql(url).args(["-c", statement]))
    }

    /// As in a crash: nothing is written out, and every session is cut.
    pub fn stop(&self) {
        if let Some(mut process) = self.process.lock().unwrap().take() {
            kill_process(Pid::from_child(&process), Signal::QUIT).unwrap();
            process.wait().unwrap();
        }
    }

    /// On the same port, with the same data.
    pub fn restart(&self) {
        self.stop();
        eventually(|| self.launch());
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
