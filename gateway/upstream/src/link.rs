//! One run of a server's process, or one relation with a server over HTTP.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use superagent_core::{Code, Result, ToolError};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::exchange::{Event, Exchange, RpcError, Wishes};
use crate::handshake::{STATELESS, describe_client};
use crate::http::Endpoint;
use crate::inventory::Listed;
use crate::notices::Notices;
use crate::slot::Home;
use crate::stdio::Pipe;
use crate::switchboard::{Pending, Purpose, QUEUE, Requests, Users};

pub const COMPLETE: &str = "completion/complete";
const IN_FLIGHT: usize = 256;
/// For a message that needs no reply to be taken.
const TELL_TIME: Duration = Duration::from_secs(10);
const UPKEEP_TIME: Duration = Duration::from_secs(30);

pub enum Wire {
    Stdio(Pipe),
    Http(Box<Endpoint>),
}

pub struct Link {
    pub home: Arc<Home>,
    pub wire: Wire,
    pub id: AtomicU64,
    pub revision: Mutex<Option<String>>,
    pub requests: Mutex<Requests>,
    /// The server's open requests, each after the call that it belongs to.
    pub questions: Mutex<Vec<(u64, Value)>>,
    pub users: Mutex<Users>,
    /// Held by the running call, where calls take turns.
    pub turn: Arc<Semaphore>,
    pub tools: Mutex<HashMap<String, Listed>>,
    pub notices: Notices,
    pub closed: CancellationToken,
    /// When and why it ended, if that was not our doing.
    pub fault: OnceLock<(Instant, String)>,
    /// The `id` under which the server was told to send its logs.
    pub logging: AtomicU64,
    used: Mutex<Instant>,
    next_request: AtomicU64,
    /// Bounds the answers and cancellations that are on their way.
    errands: Arc<Semaphore>,
}

pub fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Link {
    pub fn new(home: &Arc<Home>, wire: Wire) -> Arc<Self> {
        Arc::new(Self {
            home: Arc::clone(home),
            wire,
            id: fresh_id().into(),
            revision: Mutex::default(),
            requests: Mutex::default(),
            questions: Mutex::default(),
            users: Mutex::default(),
            turn: Arc::new(Semaphore::new(1)),
            tools: Mutex::default(),
            notices: Notices::default(),
            closed: home.stopped.child_token(),
            fault: OnceLock::new(),
            logging: AtomicU64::new(0),
            used: Mutex::new(Instant::now()),
            next_request: AtomicU64::new(1),
            errands: Arc::new(Semaphore::new(IN_FLIGHT)),
        })
    }

    pub fn is_stateless(&self) -> bool {
        self.revision.lock().as_deref() == Some(STATELESS)
    }

    pub fn touch(&self) {
        *self.used.lock() = Instant::now();
    }

    pub fn idle_for(&self) -> Duration {
        let is_busy = self.requests.lock().values().any(|request| request.purpose != Purpose::Listen);
        if is_busy || !self.home.subscriptions.lock().is_empty() { Duration::ZERO } else { self.used.lock().elapsed() }
    }

    pub fn open(self: &Arc<Self>, purpose: Purpose, method: &str, params: Value, wishes: Wishes) -> Result<Exchange> {
        let id = self.next_request.fetch_add(1, Ordering::Relaxed);
        let mut meta = serde_json::Map::new();
        if wishes.progress {
            meta.insert("progressToken".into(), id.into());
        }
        if method == "server/discover" || method != "initialize" && self.is_stateless() {
            describe_client(&mut meta, self.home.upstream.interactive, (purpose == Purpose::Call).then_some(&wishes));
        }
        let mut params = if let Value::Object(params) = params { params } else { serde_json::Map::new() };
        params.shift_remove("_meta");
        params.extend((!meta.is_empty()).then(|| ("_meta".to_owned(), meta.into())));
        let mut message = json!({ "jsonrpc": "2.0", "id": id, "method": method });
        message["params"] = params.into();

        let ((sender, events), (last_sender, last)) = (mpsc::channel(QUEUE), oneshot::channel());
        {
            let mut requests = self.requests.lock();
            if self.closed.is_cancelled() {
                return Err(self.home.unavailable("has just stopped, so the call was not sent. Try again."));
            }
            if purpose == Purpose::Call && requests.len() >= IN_FLIGHT {
                return Err(self.home.error(Code::ServerBusy, "has too many calls running. Wait for one to end."));
            }
            let (since, may_ask) = (Instant::now(), purpose == Purpose::Call && method != COMPLETE);
            requests.insert(
                id,
                Pending { purpose, wishes, may_ask, since, asked_bytes: 0, events: sender, last: last_sender },
            );
        }
        let hung_up = self.closed.child_token();
        match &self.wire {
            Wire::Stdio(pipe) if pipe.write(&message) => {}
            Wire::Stdio(_) => {
                self.requests.lock().remove(&id);
                return Err(self.home.error(Code::ServerBusy, "is not reading its input. Try again later."));
            }
            Wire::Http(_) => {
                let carry = Arc::clone(self).carry(id, purpose, message);
                tokio::spawn(hung_up.clone().run_until_cancelled_owned(carry));
            }
        }
        Ok(Exchange {
            link: Arc::clone(self),
            id,
            events,
            last: Some(last),
            turn: None,
            _hang_up: hung_up.drop_guard(),
        })
    }

    /// A request of our own.
    pub async fn request(self: &Arc<Self>, purpose: Purpose, method: &str, params: Value) -> Result<Reply> {
        let mut exchange = self.open(purpose, method, params, Wishes::default())?;
        timeout(UPKEEP_TIME, exchange.reply()).await.map_err(|_| {
            self.home.error(Code::Timeout, &format!("did not answer `{method}` in time. Try again later."))
        })?
    }

    pub fn refused(&self, method: &str, error: &RpcError) -> ToolError {
        self.home.unavailable(&format!("refused `{method}` ({}): {}", error.code, self.quoted(&error.message)))
    }

    pub async fn tell(&self, message: Value) {
        match &self.wire {
            Wire::Stdio(pipe) => drop(pipe.write(&message)),
            Wire::Http(endpoint) => drop(timeout(TELL_TIME, self.post(endpoint, &message)).await),
        }
    }

    fn tell_soon(self: &Arc<Self>, message: Value) {
        if let Wire::Stdio(pipe) = &self.wire {
            pipe.write(&message);
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && let Ok(permit) = Arc::clone(&self.errands).try_acquire_owned()
        {
            let link = Arc::clone(self);
            runtime.spawn(async move { (link.tell(message).await, drop(permit)) });
        }
    }

    pub async fn answer(&self, id: Value, answer: Reply) {
        self.tell(response(id, answer)).await;
    }

    pub fn answer_soon(self: &Arc<Self>, id: Value, answer: Reply) {
        self.tell_soon(response(id, answer));
    }

    pub fn cancel(self: &Arc<Self>, id: u64) {
        let Some(request) = self.requests.lock().remove(&id) else { return };
        self.account(&request, None);
        let hanging_up_cancels = matches!(self.wire, Wire::Http(_)) && self.is_stateless();
        if request.purpose != Purpose::Handshake && !hanging_up_cancels {
            let params = json!({ "requestId": id });
            self.tell_soon(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }));
        }
    }

    /// `why` follows the upstream's name, and is `None` if the end is our doing.
    pub fn close(&self, why: Option<String>) {
        if let Some(why) = why.filter(|_| !self.closed.is_cancelled()) {
            self.home.stats.lock().last_error = Some(self.home.unavailable(&why).message);
            let _ = self.fault.set((Instant::now(), why));
        }
        self.closed.cancel();
        let why = self.fault.get().map_or("was stopped.", |(_, why)| why);
        let ids: Vec<u64> = self.requests.lock().keys().copied().collect();
        for id in ids {
            self.finish(id, Event::Lost(self.cut_off(id, why)));
        }
    }

    /// The error for a request that was sent and will get no reply.
    pub fn cut_off(&self, id: u64, why: &str) -> ToolError {
        if self.requests.lock().get(&id).is_some_and(|request| request.purpose == Purpose::Call) {
            self.home.error(Code::OutcomeUnknown, &format!("{why} The call may have run: check before repeating it."))
        } else {
            self.home.unavailable(why)
        }
    }
}

pub type Reply = Result<Value, RpcError>;

fn response(id: Value, answer: Reply) -> Value {
    match answer {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
    }
}
