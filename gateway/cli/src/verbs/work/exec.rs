//! `exec`. One call starts the command, and its streams then run over sockets for as long as it takes.

use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::json;
use superagent_server::Code;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use super::{Ended, Route, quietly, utf8};
use crate::args::Exec;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Format, Report};

/// Of each stream, for `--json`.
const KEPT_BYTES: u64 = 16 << 20;
const STOP_TIME: Duration = Duration::from_secs(15);
/// What a shell reports for a program that SIGINT, SIGPIPE or SIGTERM ended.
const INTERRUPTED: u8 = 130;
const BROKEN_PIPE: u8 = 141;
const TERMINATED: u8 = 143;

pub async fn run(client: &Client, options: Exec, format: Format) -> Result<Ended> {
    let route = Route::of(client, options.place).await?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let signalled = async {
        tokio::select! {
            _ = interrupt.recv() => INTERRUPTED,
            _ = terminate.recv() => TERMINATED,
        }
    };
    tokio::pin!(signalled);
    let stopped = |code| quietly(&Failure::new(Code::Cancelled, "The command was stopped."), code, json!({}), format);
    let [mut control, mut input, output, errors] = tokio::select! {
        streams = start(client, &route, shell_line(&options.command), options.network) => streams?,
        code = &mut signalled => return Ok(stopped(code)),
    };
    tokio::spawn(async move {
        if !options.no_stdin {
            let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut input).await;
        }
    });

    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let finish = async {
        let is_cut = match format {
            Format::Json => tokio::try_join!(keep(output, &mut stdout), keep(errors, &mut stderr))? != (0, 0),
            Format::Text => {
                tokio::try_join!(show(output, tokio::io::stdout()), show(errors, tokio::io::stderr()))?;
                false
            }
        };
        io::Result::Ok((control.read_i32().await?, is_cut))
    };
    let ended = tokio::select! {
        ended = tokio::time::timeout(options.timeout.unwrap_or(Duration::MAX), finish) => Ok(ended),
        code = &mut signalled => Err(code),
    };
    // The gateway hangs up once no process is left and the changes are on record.
    let _ = control.shutdown().await;
    let _ = tokio::time::timeout(STOP_TIME, control.read_u8()).await;

    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    let (code, is_cut) = match ended {
        Ok(Ok(Ok(exited))) => exited,
        Err(code) => return Ok(stopped(code)),
        Ok(Ok(Err(error))) if error.kind() == ErrorKind::BrokenPipe => return Ok(stopped(BROKEN_PIPE)),
        Ok(Ok(Err(error))) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.into()),
        Ok(lost) => {
            let failure = match lost {
                Ok(_) => Failure::new(
                    Code::OutcomeUnknown,
                    "The server or the host went away while the command ran. Check what it did before you repeat it.",
                ),
                Err(_) => Failure::new(Code::Timeout, "The command ran out of time, and was stopped."),
            };
            return Err(failure.with("stdout", json!(stdout)).with("stderr", json!(stderr)));
        }
    };
    let fields = json!({ "exitCode": code, "stdout": stdout, "stderr": stderr, "truncated": is_cut });
    Ok(match (code, format) {
        (0, Format::Json) => Report::new(fields, "").into(),
        (0, Format::Text) => Report::default().into(),
        _ => {
            let failure = Failure::new(Code::CommandFailed, format!("The command exited with {code}."));
            quietly(&failure, code.try_into().unwrap_or(1), fields, format)
        }
    })
}

/// Control, input, output and errors.
async fn start(client: &Client, route: &Route, command: String, network: bool) -> Result<[UnixStream; 4]> {
    let private = std::fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("superagent-").permissions(private).tempdir()?;
    let socket = folder.path().join("s");
    let listener = UnixListener::bind(&socket)?;
    let arguments = json!({ "command": command, "network": network, "socket": utf8(&socket)? });
    client.record("owner_exec", route.with(arguments)).await?;
    let next = async || listener.accept().await.map(|(stream, _)| stream);
    Ok([next().await?, next().await?, next().await?, next().await?])
}

/// Flushes as it goes, since a prompt ends no line.
async fn show(mut from: UnixStream, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut chunk = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut chunk).await? {
        to.write_all(&chunk[..length]).await?;
        to.flush().await?;
    }
    Ok(())
}

/// Returns how many bytes did not fit.
async fn keep(mut from: UnixStream, kept: &mut Vec<u8>) -> io::Result<u64> {
    (&mut from).take(KEPT_BYTES).read_to_end(kept).await?;
    tokio::io::copy(&mut from, &mut tokio::io::sink()).await
}

fn shell_line(words: &[String]) -> String {
    if let [line] = words {
        return line.clone();
    }
    // Bare where it can be, so that the audit log gets the program's name. `time` would be bash's own.
    let is_plain = |word: &str| {
        !matches!(word, "" | "time") && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./+".contains(c))
    };
    let quoted =
        |word: &String| if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}
