//! A recording that goes on for months, into a folder and from there to backends.
//!
//! ```text
//! Recording -> History (on the writer's thread) -> Folder -> a thread for each backend
//!     ^-- Governor                  all count in Metrics <-- the server's thread
//! ```

mod folder;
mod governor;
mod history;
mod metrics;
mod prometheus;
mod push;
mod segment;
mod server;

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

pub use folder::Retention;
pub use push::{Backend, Protocol};

use crate::model::Header;
use crate::record::{self, Launched, Options, Progress, Recording, Status};
use crate::sys::{clock, heap};
use folder::Folder;
use governor::{Governor, Usage};
use history::History;
use metrics::Metrics;
use push::Pushers;

pub struct Settings {
    pub folder: PathBuf,
    pub rotate: Duration,
    pub retention: Retention,
    /// A share of the profiled CPU time, or of one CPU if that is more.
    pub max_overhead: f64,
    /// For each spool's header.
    pub labels: Vec<(String, String)>,
    pub backends: Vec<Backend>,
    pub listen: Option<SocketAddr>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Record(#[from] record::Error),
    #[error("cannot use the folder {}: {error}; choose another with --dir", path.display())]
    Folder { path: PathBuf, error: io::Error },
    #[error("another agent writes to {}; stop it, or choose another folder with --dir", .0.display())]
    Taken(PathBuf),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("cannot push to {backend}: {problem}")]
    Backend { backend: &'static str, problem: String },
}

/// What the agent's threads share.
struct Shared {
    settings: Settings,
    folder: Folder,
    metrics: Metrics,
    /// Set by the user, and cleared by the history.
    should_rotate: Arc<AtomicBool>,
    /// Set by the history when its tables are large, and cleared by the recording's thread.
    should_renew: AtomicBool,
    /// How many histories there have been.
    histories: AtomicU64,
}

impl Shared {
    /// `origin` is what the wall clock would have shown when the monotonic one was 0.
    fn new(settings: Settings, origin: fn() -> u64) -> Result<Arc<Self>, Error> {
        let folder = Folder::open(&settings.folder, settings.retention, origin)?;
        let metrics = Metrics::new(settings.backends.iter().map(|it| it.protocol.name()));
        let (should_rotate, should_renew, histories) = Default::default();
        Ok(Arc::new(Self { settings, folder, metrics, should_rotate, should_renew, histories }))
    }
}

pub struct Agent(Arc<Shared>);

impl Agent {
    /// Takes the folder and the address. Nothing is recorded yet.
    pub fn open(settings: Settings) -> Result<Self, Error> {
        let shared = Shared::new(settings, || clock::unix_at(0))?;
        if let Some(address) = shared.settings.listen {
            server::start(address, shared.clone())
                .map_err(|error| Error::Listen(address, error))?;
        }
        Ok(Self(shared))
    }

    /// Setting this starts a new spool.
    pub fn rotation_flag(&self) -> Arc<AtomicBool> {
        self.0.should_rotate.clone()
    }

    /// Records until the target exits or `should_stop`, which is asked when `stop` is readable at
    /// the latest. Returns the launched command.
    pub fn run(
        self,
        options: &Options,
        stop: BorrowedFd<'_>,
        should_stop: impl Fn() -> bool,
    ) -> Result<Option<Launched>, Error> {
        let Shared { settings, metrics, should_rotate, should_renew, .. } = &*self.0;
        let pushers = Pushers::start(&self.0)?;
        let open_history = |header: &Header| Ok(History::new(header, self.0.clone()));
        let mut recording = Recording::start(options, open_history)?;
        heap::trim();
        recording.wake_on(stop)?;
        let mut governor = Governor::new(settings.max_overhead, options.frequency);
        let mut has_rotated = false;
        while !should_stop() && recording.poll(Duration::MAX)? == Status::Running {
            let is_asked = should_rotate.load(Ordering::Relaxed);
            if is_asked && !has_rotated {
                recording.flush();
            }
            has_rotated = is_asked;
            if recording.is_caught_up() && should_renew.swap(false, Ordering::Relaxed) {
                recording = recording.renew(options, open_history)?;
                metrics.renewals.add(1);
            }
            let (cost_ns, profiled_ns) = (recording.cost_ns(), metrics.profiled_ns.get());
            let usage = Usage { now_ns: clock::monotonic(), cost_ns, profiled_ns };
            if let Some(period_ns) = governor.review(usage) {
                recording.set_period(period_ns)?;
            }
            metrics.cost_ns.set(cost_ns);
            metrics.overhead_ppb.set((governor.overhead() * 1e9) as u64);
            let Progress { samples, complete, .. } = recording.progress();
            metrics.samples.set(samples);
            metrics.complete.set(complete);
            metrics.period_ns.set(governor.period_ns());
        }
        let launched = recording.take_launched();
        recording.finish()?;
        pushers.finish();
        Ok(launched)
    }
}
