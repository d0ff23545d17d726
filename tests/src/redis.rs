//! Debian's redis-server, under load.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use crate::{Running, Session, succeed, wait_until};

/// A server on loopback. It and its load end with this value.
pub struct Redis {
    load: Option<Running>,
    server: Running,
    port: u16,
    session: Session,
}

impl Redis {
    /// An idle server.
    pub fn start() -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let (port, session) = (free.expect("a free port").port(), Session::empty());
        let mut server = session.tool(&format!("redis-server --bind 127.0.0.1 --port {port}"));
        let server = Running::start(server.args(["--save", ""]).stdout(Stdio::null()));
        wait_until("redis listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { load: None, server, port, session }
    }

    /// A server that is kept busy, with `pipeline` requests at a time from each client.
    pub fn busy(pipeline: u32) -> Self {
        Self::under(&format!("-n 200000 -r 100000 -t set,get,incr,lpush,lpop,sadd -P {pipeline}"))
    }

    /// A server that `redis-benchmark` loads again and again, with these arguments.
    pub fn under(load: &str) -> Self {
        let mut redis = Self::start();
        redis.load = Some(Running::start(&mut redis.benchmark(&format!("-l {load}"))));
        wait_until("the load has begun", || redis.requests() > 10_000);
        redis
    }

    /// The server's process.
    pub fn server(&self) -> &Running {
        &self.server
    }

    /// The server's id.
    pub fn pid(&self) -> u32 {
        self.server.pid()
    }

    /// `redis-benchmark` for this server.
    pub fn benchmark(&self, arguments: &str) -> Command {
        let mut command =
            self.session.tool(&format!("redis-benchmark -q -p {} {arguments}", self.port));
        command.stdout(Stdio::null());
        command
    }

    /// How many requests it has served.
    pub fn requests(&self) -> u64 {
        let stats =
            succeed(&mut self.session.tool(&format!("redis-cli -p {} info stats", self.port)));
        let count = stats.lines().find_map(|line| line.strip_prefix("total_commands_processed:"));
        count.and_then(|count| count.trim().parse().ok()).expect("a count")
    }
}
