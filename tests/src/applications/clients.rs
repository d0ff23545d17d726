//! Keeps an HTTP server on loopback busy.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const CONNECTIONS: usize = 4;

/// Each connection has a thread, which ends with the server.
pub struct Clients {
    answers: Arc<AtomicU64>,
}

impl Clients {
    /// Returns when the server has answered on each connection.
    pub fn start(port: u16) -> Self {
        let answers = Arc::new(AtomicU64::new(0));
        for _ in 0..CONNECTIONS {
            let connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).expect("a server");
            let (mut connection, answers) = (BufReader::new(connection), answers.clone());
            request(&mut connection, 0).expect("an answer");
            std::thread::spawn(move || {
                while request(&mut connection, answers.fetch_add(1, Relaxed) % 1000).is_ok() {}
            });
        }
        Self { answers }
    }

    pub fn answers(&self) -> u64 {
        self.answers.load(Relaxed)
    }
}

fn request(connection: &mut BufReader<TcpStream>, customer: u64) -> io::Result<()> {
    let request = format!("GET /orders?customer={customer} HTTP/1.1\r\nHost: shop\r\n\r\n");
    connection.get_mut().write_all(request.as_bytes())?;
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && connection.read_line(&mut head)? > 0 {}
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    match length {
        Some(length) if head.starts_with("http/1.1 200") => {
            io::copy(&mut connection.take(length), &mut io::sink()).map(drop)
        }
        _ => Err(io::Error::other(head)),
    }
}
