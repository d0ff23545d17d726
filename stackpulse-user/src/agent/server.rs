//! Serves `/metrics` and `/healthz`.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::Builder;
use std::time::{Duration, Instant};

use super::{Shared, prometheus};

const MAX_CONNECTIONS: usize = 16;
const MAX_HEAD: usize = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn start(address: SocketAddr, shared: Arc<Shared>) -> io::Result<()> {
    let listener = TcpListener::bind(address)?;
    log::info!("Metrics are at http://{}/metrics", listener.local_addr()?);
    let accept_all = move || {
        // Each connection holds a clone, so the reference count is the number that are open.
        let slots = Arc::new(shared);
        for connection in listener.incoming() {
            match connection {
                Ok(connection) if Arc::strong_count(&slots) <= MAX_CONNECTIONS => {
                    let slot = slots.clone();
                    let _ = Builder::new().spawn(move || answer(connection, &slot));
                }
                Ok(_) => {}
                // Out of descriptors, probably: trying again at once would spin.
                Err(_) => std::thread::sleep(Duration::from_millis(100)),
            }
        }
    };
    Builder::new().name("server".into()).spawn(accept_all).map(drop)
}

fn answer(mut connection: TcpStream, shared: &Arc<Shared>) -> io::Result<()> {
    let head = read_head(&mut connection)?;
    let mut words = head.split(' ');
    let (method, path) = (words.next(), words.next().and_then(|target| target.split('?').next()));
    let (status, body) = match path {
        _ if !matches!(method, Some("GET" | "HEAD")) => ("405 Method Not Allowed", String::new()),
        Some("/metrics") => ("200 OK", prometheus::render(shared).map_err(io::Error::other)?),
        Some("/healthz") => match shared.metrics.problem() {
            None => ("200 OK", "ok\n".into()),
            Some(problem) => ("503 Service Unavailable", format!("{problem}\n")),
        },
        _ => ("404 Not Found", "There are /metrics and /healthz.\n".into()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if method == Some("HEAD") { "" } else { &body }
    );
    connection.set_write_timeout(Some(TIMEOUT))?;
    connection.write_all(response.as_bytes())
}

fn read_head(connection: &mut TcpStream) -> io::Result<String> {
    let (start, mut head, mut buffer) = (Instant::now(), String::new(), [0; 1024]);
    while !head.contains("\n\r\n") && !head.contains("\n\n") {
        // A timeout of zero is an error, which ends the connection.
        connection.set_read_timeout(Some(TIMEOUT.saturating_sub(start.elapsed())))?;
        match connection.read(&mut buffer)? {
            len @ 1.. if head.len() < MAX_HEAD => head += &String::from_utf8_lossy(&buffer[..len]),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
    Ok(head)
}
