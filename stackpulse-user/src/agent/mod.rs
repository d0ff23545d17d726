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
mod ranges;
mod segment;
mod server;

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

pub use folder::{Limits, MIN_BYTES, Retention};
pub use push::{Backend, BackendOptions, Protocol};

use crate::model::{Header, LossReason};
use crate::record::{self, FollowDaemons, Launched, Options, Progress, Recording, Status};
use crate::sys::shortage::cure_or;
use crate::sys::{admin, clock, heap, systemd};
use folder::Folder;
use governor::{Changes, Governor, Usage};
use history::History;
use metrics::Metrics;
use push::Pushers;

pub struct Settings {
    pub folder: PathBuf,
    pub rotate: Duration,
    pub limits: Limits,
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
    #[error("cannot use the folder {}: {error}; {}", path.display(), cure_or(error, "choose another with --dir"))]
    Folder { path: PathBuf, error: io::Error },
    #[error("another agent writes to {}; stop it, or choose another folder with --dir", .0.display())]
    Taken(PathBuf),
    #[error("{count} samples are lost, since {} could not be written", path.display())]
    Unwritten { path: PathBuf, count: u64 },
    #[error("cannot listen on {0}: {1}; {cure}", cure = cure_or(.1, "choose another address with --listen"))]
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
        let folder = Folder::open(&settings.folder, settings.limits, origin)?;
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

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub fn retention(&self) -> Retention {
        self.0.folder.retention
    }

    /// Fails if the run has ended while its samples could not be written.
    pub fn check_written(&self) -> Result<(), Error> {
        let Shared { folder, metrics, .. } = &*self.0;
        if !metrics.is_paused.load(Ordering::Relaxed) {
            return Ok(());
        }
        let unwritten = metrics.losses().find(|&(reason, _)| reason == LossReason::Unwritten);
        Err(Error::Unwritten { path: folder.path.clone(), count: unwritten.map_or(0, |it| it.1) })
    }

    /// Setting this starts a new spool.
    pub fn rotation_flag(&self) -> Arc<AtomicBool> {
        self.0.should_rotate.clone()
    }

    /// Records until the target exits or `should_stop`, which is asked when `stop` is readable at
    /// the latest. `launched` gets the command, which a failure does not end.
    pub fn run(
        &self,
        options: &Options,
        stop: BorrowedFd<'_>,
        should_stop: impl Fn() -> bool,
        launched: &mut Option<Launched>,
    ) -> Result<(), Error> {
        let Shared { settings, metrics, should_rotate, should_renew, .. } = &*self.0;
        let _pushers = Pushers::start(&self.0)?;
        let open_history = |header: &Header| Ok(History::new(header, self.0.clone()));
        let mut recording = Recording::start(options, open_history)?;
        *launched = recording.take_launched();
        admin::release();
        systemd::notify_ready();
        heap::trim();
        recording.wake_on(stop)?;
        recording.measure_costs();
        let mut governor = Governor::new(settings.max_overhead, options.frequency);
        let (mut has_rotated, mut status) = (false, Status::Running);
        while !should_stop() && !recording.is_over(status, launched, FollowDaemons::Always) {
            status = recording.poll(Duration::MAX)?;
            let is_asked = should_rotate.load(Ordering::Relaxed);
            if is_asked && !has_rotated {
                recording.flush();
            }
            has_rotated = is_asked;
            if recording.is_caught_up() && should_renew.swap(false, Ordering::Relaxed) {
                recording = recording.renew(options, open_history)?;
                metrics.renewals.add(1);
            }
            let usage = Usage {
                now_ns: clock::monotonic(),
                cost_ns: recording.cost_ns(),
                timer_ns: recording.timer_cost_ns(),
                waits_ns: recording.wait_cost_ns(),
                profiled_ns: metrics.profiled_ns.get(),
            };
            let Changes { period_ns, wait_stride } = governor.review(usage);
            if let Some(period_ns) = period_ns {
                recording.set_period(period_ns)?;
            }
            if let Some(stride) = wait_stride {
                recording.set_wait_stride(stride);
            }
            metrics.cost_ns.set(usage.cost_ns);
            metrics.sampling_ns.set(usage.timer_ns + usage.waits_ns);
            metrics.wait_stride.set(governor.wait_stride().into());
            metrics.overhead_ppb.set((governor.overhead() * 1e9) as u64);
            let Progress { samples, complete, .. } = recording.progress();
            metrics.samples.set(samples);
            metrics.complete.set(complete);
            metrics.period_ns.set(governor.period_ns());
        }
        recording.finish()?;
        Ok(())
    }
}

#[cfg(test)]
mod privileged {
    use std::os::fd::AsFd;

    use super::*;
    use crate::record::Target;

    #[test]
    fn a_failed_recording_spares_the_command() {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings {
            folder: folder.path().join("history"),
            rotate: Duration::from_mins(1),
            limits: Limits { age: None, bytes: None },
            max_overhead: 1.0,
            labels: Vec::new(),
            backends: Vec::new(),
            listen: None,
        };
        let (script, go) =
            (r#"until [ -e "$0" ]; do sleep 0.05; done; exit 7"#, folder.path().join("go"));
        let words = vec!["sh".into(), "-c".into(), script.into(), go.clone().into()];
        let options = Options::new(Target::Command { words, user: None });
        // epoll refuses a file, so the recording fails right after the launch.
        let (stop, mut launched) = (tempfile::tempfile().unwrap(), None);
        let agent = Agent::open(settings).unwrap();
        agent.run(&options, stop.as_fd(), || false, &mut launched).unwrap_err();
        std::fs::write(go, "").unwrap();
        assert_eq!(launched.unwrap().wait(Duration::MAX, || false).unwrap().code(), Some(7));
    }
}
