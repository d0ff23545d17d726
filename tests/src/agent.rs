//! A running agent that writes to `history` in a session's folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use crate::{Running, Session, wait_until};

/// Its messages go to `agent.log`, and its metrics to a free port on loopback.
pub struct Agent {
    /// The process.
    pub running: Running,
    /// Where it listens.
    pub address: String,
    log: PathBuf,
}

impl Agent {
    /// The arguments that [`Self::spawn`] needs.
    pub const ARGUMENTS: &str = "agent --dir history --listen 0";
    /// The same, at a rate that stays whatever else the machine is doing.
    pub const UNLIMITED: &str = "agent --dir history --listen 0 --max-overhead 100%";

    /// Starts the program under test with [`Self::UNLIMITED`], and returns once it records.
    #[track_caller]
    pub fn start(session: &Session, arguments: &str) -> Self {
        Self::spawn(session, &mut session.command(&format!("{} {arguments}", Self::UNLIMITED)))
    }

    /// The same with any command.
    #[track_caller]
    pub fn spawn(session: &Session, command: &mut Command) -> Self {
        let log = session.path("agent.log");
        command.stderr(File::create(&log).expect("a log")).env("NO_PROXY", "127.0.0.1");
        let mut agent = Self { running: Running::start(command), address: String::new(), log };
        wait_until("the agent records", || {
            assert!(agent.running.is_alive(), "the agent has exited:\n{}", agent.log());
            let log = agent.log();
            let address = log.split_once("http://").and_then(|(_, it)| it.split_once("/metrics"));
            agent.address = address.unwrap_or_default().0.into();
            agent.get("/healthz").is_ok_and(|(_, body)| body != "starting\n")
        });
        agent
    }

    /// Its messages so far.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).expect("a log")
    }

    /// The status and the body of an answer.
    ///
    /// # Errors
    /// If none comes.
    pub fn get(&self, path: &str) -> io::Result<(u16, String)> {
        let mut connection = TcpStream::connect(&self.address)?;
        connection.write_all(format!("GET {path} HTTP/1.1\r\nHost: agent\r\n\r\n").as_bytes())?;
        let answer = io::read_to_string(connection)?;
        let (head, body) = answer.split_once("\r\n\r\n").ok_or(io::ErrorKind::InvalidData)?;
        Ok((head[9..12].parse().expect("a status"), body.into()))
    }

    /// The sum of the series that contain all these words.
    #[track_caller]
    pub fn metric(&self, words: &str) -> f64 {
        let (_, text) =
            self.get("/metrics").unwrap_or_else(|error| panic!("{error}\n{}", self.log()));
        let series = text.lines().filter(|line| !line.starts_with('#'));
        let series = series.filter(|line| words.split(' ').all(|word| line.contains(word)));
        let values = series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("no {words} in\n{text}"))
    }

    /// The same, of a counter.
    #[track_caller]
    pub fn count(&self, words: &str) -> u64 {
        self.metric(words) as u64
    }

    /// Waits until a metric has reached a value.
    #[track_caller]
    pub fn wait_for(&self, words: &str, least: u64) {
        wait_until(&format!("{words} is {least}"), || self.count(words) >= least);
    }

    /// Has it begin a new spool, and waits for that.
    #[track_caller]
    pub fn rotate(&self, session: &Session) {
        let last = Self::spools(session).pop();
        self.running.signal(libc::SIGUSR1);
        wait_until("it rotates", || Self::spools(session).pop() > last);
    }

    /// Suspends its target, and waits until the last sample of that is counted and in a closed spool.
    #[track_caller]
    pub fn settle(&self, session: &Session, target: &Running) {
        target.suspend();
        // The first rotation may have begun while the target ran.
        self.rotate(session);
        self.rotate(session);
    }

    /// Ends it as a service manager would, and returns its messages.
    #[track_caller]
    pub fn stop(mut self) -> String {
        self.running.signal(libc::SIGTERM);
        assert!(self.running.wait().success(), "{}", self.log());
        self.log()
    }

    /// The spools in `history`, in the order of their names.
    pub fn spools(session: &Session) -> Vec<PathBuf> {
        let entries = fs::read_dir(session.path("history")).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        let mut spools =
            paths.filter(|it| it.extension().is_some_and(|it| it == "spool")).collect::<Vec<_>>();
        spools.sort();
        spools
    }
}
