//! Live samples and events, from BPF and perf, in time order.

mod courier;
mod error;
mod hints;
mod kernel;
mod loader;
mod parse;
mod rings;
mod settings;
mod sideband;
mod skeletons;
mod targets;
pub mod triggers;
mod waits;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use aya::maps::{MapData, RingBuf};
use aya_log::EbpfLogger;
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use stackpulse_common::FromBytes;
use stackpulse_common::config::Config;
use stackpulse_common::record::kind;
use stackpulse_common::ring::Bell;

pub use error::Error;
pub use kernel::{check_lockdown, check_privileges, check_version};
pub use settings::Settings;
pub use targets::{Runtimes, Scope, Targets};
pub use waits::ScanPurpose;

use crate::model::{Consumer, Event, LossReason, State};
use crate::sys::{bpf, btf::Btf, clock, ksym::Resolver, perf, procfs};
use courier::Courier;
use error::During;
use loader::Loader;
use parse::Circumstances;
use rings::{Entry, Rings};
use waits::{Reported, Waits};

/// The token of our own descriptors in the epoll set.
const OURS: u64 = u64::MAX;

pub struct Capture {
    clocks: Vec<perf::Clock>,
    sidebands: Vec<sideband::Reader>,
    rings: Rings,
    courier: Courier,
    waits: Option<Waits>,
    targets: Arc<Targets>,
    resolver: Option<Arc<Resolver>>,
    bell: RingBuf<MapData>,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    epoll: OwnedFd,
    /// Keeps the tracepoints' programs attached.
    _links: Vec<OwnedFd>,
    period_ns: u64,
    indices: [usize; 2],
    /// Events that were read and are not yet due.
    events: Vec<(u64, Event)>,
    /// Empty between drains, and only kept for its allocation.
    entries: Vec<Entry>,
}

impl Capture {
    /// Loads and attaches everything. Events flow from here on, samples after [`Self::start`].
    pub fn open(settings: &Settings) -> Result<(Self, Runtimes), Error> {
        check_privileges()?;
        check_version()?;
        kernel::check_rate(settings.frequency())?;
        Self::assemble(settings).map_err(kernel::explain)
    }

    fn assemble(settings: &Settings) -> Result<(Self, Runtimes), Error> {
        let btf = Btf::of_kernel().map_err(Error::NoBtf)?;
        let cpus = procfs::online_cpus().during("list the CPUs")?;
        let ring_count = cpus.iter().max().map_or(1, |last| last + 1);
        let (scope, cgroup) = settings.scope.for_bpf();
        let mut config = Config {
            cgroup,
            scope,
            ring_bytes: settings.ring_bytes(),
            wake_bytes: (settings.ring_bytes() / 4).min(512 << 10),
            max_stack: settings.max_stack & !7,
            kernel_stacks: settings.kernel_stacks.into(),
            visit_ring: ring_count,
            wait_gap_ns: settings.wait_gap_ns().unwrap_or(0),
            offsets: kernel::offsets(&btf)?,
            ..Config::default()
        };
        (config.pid_level, config.pid_namespace) = kernel::pid_namespace(&btf, &config)?;
        let times_waits = settings.find(true).is_some();
        let mut loader =
            Loader::new(&config, ring_count + u32::from(times_waits), settings.verbose)?;

        let on_tick = loader.program("on_tick", &btf)?;
        let on_fork = loader.program("on_fork", &btf)?;
        let mut links = vec![bpf::attach_tracepoint(on_fork.as_fd(), None).during("watch forks")?];
        if settings.kernel_stacks && std::path::Path::new("/proc/modules").exists() {
            let program = loader.program("on_module_load", &btf)?;
            links.push(
                bpf::attach_tracepoint(program.as_fd(), Some(c"module_load"))
                    .during("watch modules")?,
            );
        }
        let programs = times_waits.then(|| waits::Programs::load(&loader, &btf)).transpose()?;
        let names =
            settings.kernel_stacks.then(|| loader.program("name_address", &btf)).transpose()?;
        drop(btf);

        let period_ns = settings.period_ns();
        let (wishes, lookup) = (loader.mapped("VISIT")?, loader.mapped("LOOKUP")?);
        let mut capture = Self {
            clocks: Vec::new(),
            sidebands: Vec::new(),
            rings: Rings::new(loader.mapped("RINGS")?, ring_count, times_waits, config.ring_bytes),
            waits: programs.map(|programs| Waits::new(programs, wishes, settings)),
            courier: Courier::new(loader.mapped("HINTS")?, loader.mapped("SKELETONS")?),
            targets: Arc::new(Targets::new(loader.mapped("TARGETS")?, settings.scope.clone())),
            resolver: names.map(|program| Resolver::new(program, lookup).into()),
            bell: loader.bell()?,
            logger: settings.verbose.then(|| loader::logger(on_tick.as_fd())).flatten(),
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC).during("create an epoll set")?,
            _links: links,
            period_ns,
            indices: [false, true].map(|waits| settings.find(waits).unwrap_or(0)),
            events: Vec::new(),
            entries: Vec::new(),
        };
        capture.add(capture.bell.as_fd(), OURS, epoll::EventFlags::IN)?;
        for cpu in cpus {
            let sideband = perf::Sideband::open(cpu).during("open a perf event for mappings")?;
            if settings.find(false).is_some() {
                let clock = perf::Clock::open(
                    cpu,
                    period_ns,
                    on_tick.as_fd(),
                    settings.max_stack == 0,
                    &sideband,
                );
                capture.clocks.push(clock.during("open a perf event for samples")?);
            }
            capture.add(sideband.as_fd(), OURS, epoll::EventFlags::IN)?;
            capture.sidebands.push(sideband::Reader::new(sideband, period_ns));
        }
        Ok((capture, loader.runtimes()?))
    }

    pub fn targets(&self) -> &Arc<Targets> {
        &self.targets
    }

    /// Names kernel frames, if there are any.
    pub fn resolver(&self) -> Option<Arc<Resolver>> {
        self.resolver.clone()
    }

    pub fn start(&mut self, consumer: &mut impl Consumer) -> Result<(), Error> {
        self.waits.iter_mut().try_for_each(Waits::start)?;
        self.clocks.iter().try_for_each(perf::Clock::start).during("start sampling")?;
        self.scan_threads(ScanPurpose::Open, consumer)
    }

    /// Changes the clocks' period, and so the weight of the samples that are drained from now on.
    pub fn set_period(&mut self, period_ns: u64) -> Result<(), Error> {
        self.period_ns = period_ns;
        self.sidebands.iter_mut().for_each(|sideband| sideband.period_ns = period_ns);
        self.clocks.iter().try_for_each(|it| it.set_period(period_ns)).during("change the rate")
    }

    /// The time that the BPF programs have spent on samples.
    pub fn busy_ns(&self) -> u64 {
        self.rings.busy_ns()
    }

    /// Ends sampling, and passes on what is left.
    pub fn stop(&mut self, consumer: &mut impl Consumer) -> Result<(), Error> {
        self.clocks.clear();
        let visited = self.scan_threads(ScanPurpose::Close, consumer);
        self.waits.iter_mut().for_each(Waits::stop);
        self.drain(consumer);
        visited
    }

    /// Visits all threads, if waits are recorded.
    pub fn scan_threads(
        &mut self,
        purpose: ScanPurpose,
        consumer: &mut impl Consumer,
    ) -> Result<(), Error> {
        let Some(waits) = &mut self.waits else { return Ok(()) };
        let mut tour = waits.begin_visit(purpose)?;
        while let Some(waits) = &mut self.waits {
            let is_over = waits.continue_visit(&mut tour)?;
            self.drain(consumer);
            if is_over {
                break;
            }
        }
        Ok(())
    }

    /// When a visit is due to [`ScanPurpose::LongWaits`] for long waits.
    pub fn next_scan_ns(&self) -> Option<u64> {
        self.waits.as_ref()?.next_look_ns()
    }

    /// Makes [`Self::wait`] return `token`, once, when `fd` becomes readable.
    pub fn watch(&self, fd: BorrowedFd<'_>, token: u64) -> Result<(), Error> {
        self.add(fd, token, epoll::EventFlags::IN | epoll::EventFlags::ONESHOT)
    }

    fn add(&self, fd: BorrowedFd<'_>, token: u64, flags: epoll::EventFlags) -> Result<(), Error> {
        epoll::add(&self.epoll, fd, epoll::EventData::new_u64(token), flags)
            .during("watch a descriptor")
    }

    /// Waits until there is reason to drain, a signal arrives or the time is up.
    pub fn wait(&mut self, timeout: Duration) -> Result<Vec<u64>, Error> {
        let patience = self.courier.take_patience(self.period_ns);
        let timeout = if self.events.is_empty() { timeout.min(patience) } else { Duration::ZERO };
        let mut ready = Vec::with_capacity(64);
        match epoll::wait(
            &self.epoll,
            spare_capacity(&mut ready),
            Timespec::try_from(timeout).ok().as_ref(),
        ) {
            Err(rustix::io::Errno::INTR) => Ok(0),
            other => other.during("wait for samples"),
        }?;
        Ok(ready.iter().map(|event| event.data.u64()).filter(|&token| token != OURS).collect())
    }

    /// Passes on all that has happened until now, and returns how many events there were.
    ///
    /// No delay is needed to get the order right: the kernel reports a mapping before any code in
    /// it can run, so whatever a sample depends on is in the sideband by the time we look.
    pub fn drain(&mut self, consumer: &mut impl Consumer) -> usize {
        let now = clock::monotonic();
        self.read_events(now);
        let due = self.events.partition_point(|&(time_ns, _)| time_ns <= now);
        let mut events = self.events.drain(..due).peekable();
        self.rings.list(now, &mut self.entries);
        let mut entries = self.entries.drain(..);
        while let Some(entry) = entries.next() {
            entries.as_slice().first().inspect(|&&next| self.rings.warm(next));
            while let Some((time_ns, event)) =
                events.next_if(|&(time_ns, _)| time_ns <= entry.time_ns)
            {
                consumer.event(time_ns, event);
            }
            let Entry { time_ns, ring: cpu, .. } = entry;
            self.rings.consume(entry, |bytes| match (entry.kind, &mut self.waits) {
                (kind::WAITING, Some(waits)) => waits.hold(bytes, self.rings.is_of_visits(entry)),
                (kind::REPORT, Some(waits)) => {
                    let Some(Reported { times, cpu, user, kernel }) = waits.report(bytes) else {
                        return;
                    };
                    if let Some((user, wait)) = user.zip(times.wait) {
                        let waiting = Circumstances {
                            time_ns,
                            cpu,
                            state: wait.state,
                            trigger: self.indices[1],
                            weight: 0,
                            kernel: Some(kernel),
                        };
                        self.courier.deliver(object::pod::bytes_of_slice(&user), waiting, consumer);
                    }
                    consumer.event(time_ns, Event::Times(times));
                }
                _ => {
                    let (state, weight) = (State::Running, self.period_ns);
                    self.courier.deliver(
                        bytes,
                        Circumstances {
                            time_ns,
                            cpu,
                            state,
                            trigger: self.indices[0],
                            weight,
                            kernel: None,
                        },
                        consumer,
                    );
                }
            });
        }
        events.for_each(|(time_ns, event)| consumer.event(time_ns, event));
        match self.rings.take_lost() {
            0 => {}
            count => consumer.event(now, Event::Lost { reason: LossReason::RingFull, count }),
        }
        due
    }

    /// Whether samples have piled up so that no wake-up will come for them.
    pub fn is_behind(&self) -> bool {
        self.rings.is_filling()
    }

    fn read_events(&mut self, now: u64) {
        while let Some(bytes) = self.bell.next() {
            if let Some(Bell { module_loaded_ns: time_ns @ 1.. }) = Bell::take(&mut &*bytes) {
                self.events.push((time_ns, Event::ModuleLoaded));
            }
        }
        for sideband in &mut self.sidebands {
            sideband.read(now, &mut self.events);
        }
        self.events.sort_by_key(|&(time_ns, _)| time_ns);
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
    }
}
