//! Debian's OpenSSH server on loopback, with keys and a home folder of its own.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use super::eventually;

/// Dropping it kills it.
pub struct Sshd {
    pub folder: PathBuf,
    pub port: u16,
    /// A private key that it lets in.
    pub key: PathBuf,
    /// `$HOME` in its sessions.
    pub home: PathBuf,
    settings: String,
    process: Mutex<Option<Child>>,
}

fn output_of(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap().trim().to_owned()
}

impl Sshd {
    pub fn start(folder: impl AsRef<Path>) -> Self {
        Self::with(folder, "")
    }

    /// `settings` are lines of sshd_config, which beat the usual ones.
    pub fn with(folder: impl AsRef<Path>, settings: &str) -> Self {
        let folder = folder.as_ref().to_owned();
        let (key, home) = (folder.join("user_key"), folder.join("home"));
        fs::create_dir_all(&home).unwrap();
        for file in [&key, &folder.join("host_key")].into_iter().filter(|file| !file.exists()) {
            assert!(
                Command::new("ssh-keygen")
                    .args(["-qt", "ed25519", "-N", "", "-f"])
                    .arg(file)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        fs::copy(key.with_extension("pub"), folder.join("authorized_keys")).unwrap();
        // Run by root, it wants this folder, which a service manager would have made.
        let _ = fs::create_dir_all("/run/sshd");
        let mut sshd = Self { folder, port: 0, key, home, settings: settings.to_owned(), process: Mutex::default() };
        // Another test may take the port before sshd does.
        eventually(|| {
            sshd.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            sshd.launch()
        });
        sshd
    }

    fn launch(&self) -> Option<()> {
        let Self { folder, port, home, settings, .. } = self;
        let (at, pid_file) = (folder.display(), folder.join("pid"));
        let usual = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {at}/host_key\nAuthorizedKeysFile {at}/authorized_keys\n\
             PidFile {at}/pid\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
             PermitUserRC no\nMaxStartups 200\nSubsystem sftp internal-sftp\nSetEnv \"HOME={}\" \"PATH={}\"\n",
            home.display(),
            std::env::var("PATH").unwrap(),
        );
        fs::write(folder.join("sshd_config"), format!("{settings}\n{usual}")).unwrap();
        let _ = fs::remove_file(&pid_file);
        let mut command = Command::new("/usr/sbin/sshd");
        command.env_clear().arg("-Df").arg(folder.join("sshd_config")).arg("-E").arg(folder.join("log"));
        let mut process = command.stdin(Stdio::null()).spawn().unwrap();
        let is_up = eventually(|| process.try_wait().unwrap().map(|_| false).or(pid_file.exists().then_some(true)));
        *self.process.lock().unwrap() = Some(process);
        is_up.then_some(())
    }

    pub fn user() -> String {
        output_of(Command::new("id").arg("-un"))
    }

    /// The target of a project at `path`.
    pub fn url(&self, path: impl AsRef<Path>) -> String {
        let (path, key) = (path.as_ref().display(), self.key.display());
        format!("ssh://{}@127.0.0.1:{}{path}?key={key}", Self::user(), self.port)
    }

    /// The server and the processes that serve its connections. What those started is not among them.
    pub fn processes(&self) -> Vec<String> {
        let mut found: Vec<_> = self.process.lock().unwrap().iter().map(|process| process.id().to_string()).collect();
        let mut next = 0;
        while let Some(parent) = found.get(next).cloned() {
            found.extend(output_of(Command::new("pgrep").args(["-P", &parent, "^sshd"])).lines().map(str::to_owned));
            next += 1;
        }
        found
    }

    /// `kill -9`, for its connections too.
    pub fn kill(&self) {
        let processes = self.processes();
        if let Some(mut process) = self.process.lock().unwrap().take() {
            output_of(Command::new("kill").arg("-KILL").args(processes));
            process.wait().unwrap();
        }
    }

    /// `kill -9` for the processes that serve its connections. It goes on listening.
    pub fn drop_connections(&self) {
        output_of(Command::new("kill").arg("-KILL").args(&self.processes()[1..]));
    }

    /// On the same port, with the same keys.
    pub fn restart(&self) {
        self.kill();
        eventually(|| self.launch());
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.kill();
    }
}
