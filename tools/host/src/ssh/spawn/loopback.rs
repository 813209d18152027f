//! The private loopback that one connection's commands share on a host, and reaching a port in it.
//!
//! No process is kept for it: a command joins the namespaces of one that still runs.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use superagent_core::Result;
use superagent_core::gate::Patience;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{reply, system_script, unavailable};
use crate::sandbox::Service;
use crate::ssh::link::within;
use crate::ssh::{Link, MARK_FUNCTION, Piece, Script, Session, Stream};

/// As many as a browser opens. Each takes one of the few sessions that sshd gives a connection.
const MAX_CONNECTIONS: usize = 6;
const CONNECT_TIME: Duration = Duration::from_secs(30);
/// An unread channel stalls all the others.
const STALL_TIME: Duration = Duration::from_secs(5);

/// Runs a program in the namespaces that `found` opened.
pub(super) const ENTER: &str = "nsenter --preserve-credentials --user=/proc/self/fd/5 --net=/proc/self/fd/8 --";

/// Servers that are told `localhost` pick either family. Bash can't close one half of a socket.
const CONNECT: &str = r#"
exec 3<>"/dev/tcp/127.0.0.1/$0" || exec 3<>"/dev/tcp/::1/$0" || exit
m connected; { cat <&3; kill -s KILL 0; } & cat >&3; sleep 2; kill -s KILL 0"#;

/// A process on the host that is in the loopback for as long as its command runs.
#[derive(Clone)]
pub(super) struct Member {
    process: u32,
    namespace: String,
}

type List = Vec<Weak<Member>>;

#[derive(Default)]
pub(super) struct Loopbacks(Mutex<HashMap<String, Arc<tokio::sync::Mutex<List>>>>);

/// Held until the new command is a member, or two that start together would each make a loopback.
pub(super) struct Members(OwnedMutexGuard<List>);

impl Loopbacks {
    pub async fn lock(&self, key: String) -> Members {
        let list = {
            let mut all = self.0.lock();
            let is_deserted = |list: &List| list.iter().all(|member| member.strong_count() == 0);
            all.retain(|_, list| Arc::strong_count(list) > 1 || !list.try_lock().is_ok_and(|list| is_deserted(&list)));
            Arc::clone(all.entry(key).or_default())
        };
        Members(list.lock_owned().await)
    }
}

impl Members {
    pub fn living(&self) -> Vec<Member> {
        self.0.iter().filter_map(|member| member.upgrade().as_deref().cloned()).collect()
    }

    /// `words` are those of the `net` mark. The command is a member until the result is dropped.
    pub fn admit(&mut self, words: &str) -> Result<Arc<Member>> {
        let parsed = words.split_once(' ').and_then(|(process, namespace)| Some((process.parse().ok()?, namespace)));
        let (process, namespace) = parsed.ok_or_else(|| unavailable("its loopback could not be made"))?;
        let member = Arc::new(Member { process, namespace: namespace.to_owned() });
        self.0.retain(|member| member.strong_count() > 0);
        self.0.push(Arc::downgrade(&member));
        Ok(member)
    }
}

/// Defines `found`, which opens the namespaces of the first of `members` that lives. They are checked
/// once open, since a process's number is used again.
pub(super) fn finder(script: Script, members: &[Member]) -> Script {
    let mut script = script.text(
        r#"joins() {
  command exec 5<"/proc/$1/ns/user" 8<"/proc/$1/ns/net" && [ "$(readlink /proc/self/fd/8)" = "$2" ]
} 2>/dev/null
found() { command -v nsenter >/dev/null && { false"#,
    );
    for member in members {
        script = script.text(&format!(" || joins {}", member.process)).word(&member.namespace);
    }
    script.text("; }; }\n")
}

/// The way to the loopback of one command, which is the host's own if it has no private one.
#[derive(Clone)]
pub struct Tunnel {
    link: Arc<Link>,
    member: Option<Member>,
}

impl Tunnel {
    pub(super) fn new(link: Arc<Link>, member: Option<Member>) -> Self {
        Self { link, member }
    }

    pub(crate) async fn expose(&self, port: u16) -> io::Result<(u16, Service)> {
        let (listener, tunnel) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, self.clone());
        let outer = listener.local_addr()?.port();
        let serve = async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    Some(_) = connections.join_next() => {}
                    accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                        Ok((client, _)) => drop(connections.spawn(tunnel.clone().carry(client, port))),
                        // Out of descriptors: trying again at once would spin.
                        Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                    },
                }
            }
        };
        Ok((outer, AbortOnDropHandle::new(tokio::spawn(serve))))
    }

    async fn carry(self, mut client: TcpStream, port: u16) -> Result<()> {
        let mut script = system_script();
        if let Some(member) = self.member {
            script = finder(script, &[member]).text("found && ").text(ENTER);
        }
        script = script.text(" env -i \"M=$M\" \"PATH=$PATH\" bash --norc -c");
        script = script.word(format!("{MARK_FUNCTION}{CONNECT}")).word(port.to_string()).text("\n");
        let patience = Patience { deadline: Instant::now() + CONNECT_TIME, cancelled: Default::default() };
        let Session { input, mut output } = self.link.session(&patience).await?;
        input.run_last(&script).await?;
        within(&patience, reply(&mut output, "connected")).await?;

        let (mut from, mut to) = client.split();
        let send = async {
            let mut chunk = vec![0; 32 << 10];
            while let Ok(length @ 1..) = from.read(&mut chunk).await {
                input.write(chunk[..length].to_vec()).await?;
            }
            let _ = input.end().await;
            std::future::pending().await
        };
        let receive = async {
            while let Some(piece) = output.next().await? {
                if let (Stream::Out, Piece::Data(data)) = piece
                    && !matches!(tokio::time::timeout(STALL_TIME, to.write_all(&data)).await, Ok(Ok(())))
                {
                    break;
                }
            }
            Ok(())
        };
        tokio::select! {
            failed = send => failed,
            ended = receive => ended,
        }
    }
}
