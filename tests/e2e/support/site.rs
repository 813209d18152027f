//! A web server on loopback, whose pages a test writes.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

type Route = Arc<dyn Fn(&str) -> String + Send + Sync>;

const HTML: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n";

pub struct Site {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// By path, each with whether its response is left open.
    routes: Mutex<HashMap<String, (Route, bool)>>,
    hits: Mutex<Vec<String>>,
    is_closed: AtomicBool,
}

impl Site {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = Arc::clone(&site.shared);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(Ordering::SeqCst)) {
                let shared = Arc::clone(&shared);
                std::thread::spawn(move || shared.answer(&client));
            }
        });
        site
    }

    pub fn page(&self, path: &str, html: impl AsRef<str>) {
        let response = format!("{HTML}{}", html.as_ref());
        self.route(path, move |_| response.clone());
    }

    /// `respond` gets the request with its body, and gives the raw response.
    pub fn route(&self, path: &str, respond: impl Fn(&str) -> String + Send + Sync + 'static) {
        self.shared.routes.lock().unwrap().insert(path.to_owned(), (Arc::new(respond), false));
    }

    /// A page that never ends.
    pub fn hang(&self, path: &str, start: impl AsRef<str>) {
        let response = format!("{HTML}{}", start.as_ref());
        self.shared.routes.lock().unwrap().insert(path.to_owned(), (Arc::new(move |_| response.clone()), true));
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host())
    }

    /// The same page on another site.
    pub fn other_url(&self, path: &str) -> String {
        format!("http://localhost:{}{path}", self.port)
    }

    /// The path and query of each request so far.
    pub fn hits(&self) -> Vec<String> {
        self.shared.hits.lock().unwrap().clone()
    }
}

impl Shared {
    fn answer(&self, mut client: &TcpStream) -> Option<()> {
        let (mut reader, mut request) = (BufReader::new(client), String::new());
        while !request.ends_with("\r\n\r\n") {
            reader.read_line(&mut request).ok().filter(|length| *length > 0)?;
        }
        let length =
            request.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body).ok()?;
        let target = request.split(' ').nth(1)?.to_owned();
        let route = self.routes.lock().unwrap().get(target.split('?').next()?).cloned();
        self.hits.lock().unwrap().push(target);
        let Some((respond, stays_open)) = route else {
            return client.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").ok();
        };
        client.write_all(respond(&(request + &String::from_utf8_lossy(&body))).as_bytes()).ok()?;
        stays_open.then(|| drop(reader.read(&mut [0])))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.host());
    }
}
