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
        Self::start_by("")
    }

    /// The same, run by a `wrapper` such as `setpriv`.
    pub fn start_by(wrapper: &str) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let (port, session) = (free.expect("a free port").port(), Session::empty());
        let mut server =
            session.tool(&format!("{wrapper} redis-server --bind 127.0.0.1 --port {port}"));
        let server = Running::start(server.args(["--save", ""]).stdout(Stdio::null()));
        wait_until("redis listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { load: None, server, port, session }
    }

    /// A server that is kept busy, with `pipeline` requests at a time from each client.
    pub fn busy(pipeline: u32) -> Self {
        Self::busy_by("", pipeline)
    }

    /// The same, run by a `wrapper` such as `setpriv`.
    pub fn busy_by(wrapper: &str, pipeline: u32) -> Self {
        let load = format!("-n 200000 -r 100000 -t set,get,incr,lpush,lpop,sadd -P {pipeline}");
        Self::start_by(wrapper).with_load(&load)
    }

    /// A server that `redis-benchmark` loads again and again, with these arguments.
    pub fn under(load: &str) -> Self {
        Self::start().with_load(load)
    }

    fn with_load(mut self, load: &str) -> Self {
        self.load = Some(Running::start(&mut self.benchmark(&format!("-l {load}"))));
        wait_until("the load has begun", || self.requests() > 10_000);
        self
    }

    /// The server's process.
    pub fn server(&self) -> &Running {
        &self.server
    }

    /// The process that keeps it busy.
    pub fn load(&self) -> &Running {
        self.load.as_ref().expect("a load")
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

    /// Its answer to a command.
    pub fn ask(&self, command: &str) -> String {
        succeed(&mut self.session.tool(&format!("redis-cli -p {} {command}", self.port)))
    }

    /// How many requests it has served.
    pub fn requests(&self) -> u64 {
        let stats = self.ask("info stats");
        let count = stats.lines().find_map(|line| line.strip_prefix("total_commands_processed:"));
        count.and_then(|count| count.trim().parse().ok()).expect("a count")
    }
}
