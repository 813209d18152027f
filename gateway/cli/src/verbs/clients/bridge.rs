//! `mcp bridge`: MCP on standard input and output, relayed to a remote gateway.
//!
//! Messages pass through as they are, so the client and the gateway agree on a protocol version themselves.

mod headers;
mod message;
mod relay;
mod replies;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::ErrorCode;
use serde_json::Value;
use superagent_upstream::MESSAGE_BYTES;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Stdin};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use url::Url;

use self::message::{Message, Outbox};
use self::relay::Relay;
use super::credential::Credential;
use crate::failure::Result;
use crate::report::Report;

const IN_FLIGHT: usize = 256;
/// Replies that wait for a slow reader.
const OUTBOX: usize = 64;
/// After the client's last message. A little over the time in which a gateway answers any call.
const DRAIN_TIME: Duration = Duration::from_secs(60);

pub async fn run(url: Url) -> Result<Report> {
    let credential = Credential::new(&url, std::env::var("SUPERAGENT_MCP_TOKEN").ok().as_deref())?;
    let (outbox, replies) = mpsc::channel(OUTBOX);
    let relay = Arc::new(Relay::new(url, credential, Outbox(outbox))?);
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let served = tokio::select! {
        served = serve(&relay) => served,
        () = write_lines(replies) => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    relay.close().await;
    served.map(|()| Report::default())
}

struct Running {
    task: AbortHandle,
    is_endless: bool,
}

async fn serve(relay: &Arc<Relay>) -> Result<()> {
    let mut input = BufReader::new(tokio::io::stdin());
    let (mut tasks, mut requests) = (JoinSet::new(), HashMap::<Value, Running>::new());
    while let Some(line) = read_line(&mut input).await? {
        while tasks.try_join_next().is_some() {}
        requests.retain(|_, request| !request.task.is_finished());
        if line.len() <= MESSAGE_BYTES && line.trim_ascii().is_empty() {
            continue;
        }
        let message = match Message::from_client(line) {
            Ok(message) => message,
            Err((code, why)) => {
                relay.outbox.refuse(&Value::Null, code, &why).await;
                continue;
            }
        };
        if message.method() == "notifications/cancelled" {
            // Hanging up is how HTTP cancels. Only a session has a use for the notification too.
            requests.remove(&message.json["params"]["requestId"]).inspect(|request| request.task.abort());
            if !relay.has_session() {
                continue;
            }
        }
        if matches!(message.method(), "initialize" | "notifications/initialized") {
            // What follows depends on these having arrived.
            relay.forward(&message).await;
        } else if tasks.len() < IN_FLIGHT {
            let (relay, id, is_endless) = (Arc::clone(relay), message.request_id().cloned(), message.is_endless());
            let task = tasks.spawn(async move { relay.forward(&message).await });
            requests.extend(id.map(|id| (id, Running { task, is_endless })));
        } else if let Some(id) = message.request_id() {
            let why = format!("{IN_FLIGHT} requests are running already. Wait for one to end.");
            relay.outbox.refuse(id, ErrorCode::INTERNAL_ERROR, &why).await;
        }
    }
    requests.values().filter(|request| request.is_endless).for_each(|request| request.task.abort());
    let drain = async {
        while tasks.join_next().await.is_some() {}
        relay.outbox.finish().await;
    };
    let _ = tokio::time::timeout(DRAIN_TIME, drain).await;
    Ok(())
}

/// Of a line that is too long, gives only enough to show that it is.
async fn read_line(input: &mut BufReader<Stdin>) -> std::io::Result<Option<Vec<u8>>> {
    let mut next_part = async || {
        let mut part = Vec::new();
        (&mut *input).take(MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut part).await.map(|_| part)
    };
    let line = next_part().await?;
    let mut has_more = line.len() > MESSAGE_BYTES && !line.ends_with(b"\n");
    while has_more {
        has_more = next_part().await?.last().is_some_and(|last| *last != b'\n');
    }
    Ok((!line.is_empty()).then_some(line))
}

/// Ends after the last line, or when nobody reads.
async fn write_lines(mut replies: mpsc::Receiver<Option<Vec<u8>>>) {
    let mut output = tokio::io::stdout();
    while let Some(Some(mut line)) = replies.recv().await {
        line.push(b'\n');
        if output.write_all(&line).await.is_err() || output.flush().await.is_err() {
            return;
        }
    }
}
