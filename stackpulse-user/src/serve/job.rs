//! Runs a query in a child process: this program again, with the query on its standard input and a
//! file in memory for its output. The child tells its progress on standard error.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use super::query::Task;
use crate::profile::{Progress, Stage};
use crate::sys::fork;
use crate::sys::sync::lock;

const TICK: Duration = Duration::from_millis(100);
const ADVICE: &str = "choose a shorter range or add a filter";

pub struct Jobs {
    /// Those that make this program a job.
    pub arguments: Vec<OsString>,
    pub max_time: Duration,
    pub max_memory: u64,
}

/// What a job shares with whoever waits for it.
#[derive(Default)]
pub struct Ticket {
    pub progress: Mutex<Progress>,
    pub is_abandoned: AtomicBool,
}

/// Abandons its job when it is dropped, as it is when the browser closes the connection.
pub struct Waiter(pub Arc<Ticket>);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.is_abandoned.store(true, Relaxed);
    }
}

pub struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot run the query: {error}"))
    }
}

impl Jobs {
    /// To be called by the child, before it reads anything.
    pub fn become_job(max_memory: u64) -> io::Result<()> {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // If the host runs out of memory, the kernel takes a query and not what is profiled.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        std::thread::Builder::new().stack_size(128 << 10).spawn(|| {
            let mut told = Progress::default();
            loop {
                std::thread::sleep(TICK);
                let progress = Progress::current();
                if std::mem::replace(&mut told, progress) != progress {
                    let line = serde_json::to_string(&progress).unwrap_or_default() + "\n";
                    let _ = io::stderr().write_all(line.as_bytes());
                }
            }
        })?;
        let found = getrlimit(Resource::Fsize);
        let current = Some(found.current.unwrap_or(u64::MAX).min(max_memory));
        setrlimit(Resource::Fsize, Rlimit { current, ..found })?;
        fork::limit_growth(max_memory)
    }

    /// Blocks until it has the job's output.
    pub fn run(&self, task: Task, query: &str, ticket: &Ticket) -> Result<File, Failure> {
        let output =
            File::from(memfd_create("answer", MemfdFlags::CLOEXEC).map_err(io::Error::from)?);
        let mut child = Command::new("/proc/self/exe")
            .arg0("stackpulse-user")
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(Stdio::piped())
            .spawn()?;
        let last_words = self.watch(&mut child, (task, query), ticket);
        if last_words.is_err() {
            child.kill()?;
        }
        let status = child.wait()?;
        let last_words = last_words?;
        if status.success() { Ok(output) } else { Err(self.explain(status, &last_words)) }
    }

    /// Returns the child's messages once it has ended.
    fn watch(
        &self,
        child: &mut Child,
        request: (Task, &str),
        ticket: &Ticket,
    ) -> Result<String, Failure> {
        let (stdin, stderr) =
            child.stdin.take().zip(child.stderr.take()).ok_or(io::Error::other("no pipes"))?;
        serde_json::to_writer(stdin, &request).map_err(io::Error::from)?;
        let (send, lines) = mpsc::sync_channel(16);
        std::thread::Builder::new().spawn(move || {
            BufReader::new(stderr).lines().map_while(Result::ok).try_for_each(|it| send.send(it))
        })?;
        let (mut since, mut messages) = (Instant::now(), String::new());
        while since.elapsed() < self.max_time && !ticket.is_abandoned.load(Relaxed) {
            match lines.recv_timeout(TICK.min(self.max_time)) {
                Ok(line) => match serde_json::from_str::<Progress>(&line) {
                    Ok(progress) => {
                        *lock(&ticket.progress) = progress;
                        // What goes into the index is done once, and for all later queries.
                        if progress.stage == Stage::Indexing && progress.done > 0 {
                            since = Instant::now();
                        }
                    }
                    Err(_) => messages = format!("{messages}\n{line}"),
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(messages),
            }
        }
        let limit = humantime::format_duration(self.max_time);
        let message = format!("this takes longer than {limit}; {ADVICE}, or raise --max-time");
        Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, message))
    }

    fn explain(&self, status: ExitStatus, messages: &str) -> Failure {
        let too_large = io::Error::from_raw_os_error(libc::EFBIG).to_string();
        let error = messages.lines().rev().find_map(|line| line.strip_prefix("error: "));
        match error {
            Some(error) if error.contains("out of memory") || error.contains(&too_large) => {
                let limit = self.max_memory >> 20;
                let message =
                    format!("this needs more than {limit} MiB; {ADVICE}, or raise --max-memory");
                Failure::new(StatusCode::SERVICE_UNAVAILABLE, message)
            }
            Some(error) => Failure::new(StatusCode::BAD_REQUEST, error),
            None => Failure::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("the query ended with {status}{messages}"),
            ),
        }
    }
}
