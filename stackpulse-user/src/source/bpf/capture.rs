//! Sets up the triggers, and drains their records and perf's events in time order.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use aya::maps::{Map, MapData, RingBuf};
use aya_log::EbpfLogger;
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT;
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use stackpulse_common::FromBytes;
use stackpulse_common::config::Config;
use stackpulse_common::ring::Wakeup;
use stackpulse_common::runtime::Kinds;

use super::error::{During, Error};
use super::loader::{self, Loader};
use super::object::{Hook, Object};
use super::rings::{Entry, Layout, Rings};
use super::runtimes::{RuntimeNotes, Runtimes};
use super::samplers::Samplers;
use super::settings::Settings;
use super::stack_feedback::StackFeedback;
use super::targets::Targets;
use super::triggers::{Context, Loaded, Output, ScanPurpose, Setup};
use super::{kernel, sideband};
use crate::model::{Consumer, Event, LossReason};
use crate::sys::{bpf, btf::Btf, clock, ksym::Resolver, perf, procfs};

/// The token of our own descriptors in the epoll set.
const OURS: u64 = u64::MAX;
/// The most events that are kept for a later drain. Only those that come during a drain are early,
/// unless our clock is behind the kernel's, as it can be in a time namespace.
const MAX_EARLY_EVENTS: usize = 1 << 16;

pub struct Capture {
    /// In the order of [`Settings::triggers`].
    triggers: Vec<Box<dyn Loaded>>,
    pub(super) samplers: Arc<Samplers>,
    sidebands: Vec<sideband::Reader>,
    pub(super) rings: Rings,
    feedback: StackFeedback,
    targets: Arc<Targets>,
    notes: RuntimeNotes,
    resolver: Option<Arc<Resolver>>,
    wakeups: RingBuf<MapData>,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    epoll: OwnedFd,
    /// Keeps the tracepoints' programs attached.
    _links: Vec<OwnedFd>,
    period_ns: u64,
    /// Events that were read and are not yet due.
    events: Vec<(u64, Event)>,
    /// Empty between drains, and only kept for its allocation.
    entries: Vec<Entry>,
}

/// What all programs are loaded with, but for the pid namespace.
fn config(settings: &Settings, rings: Layout, btf: &Btf) -> Result<Config, Error> {
    let (scope, cgroup) = settings.scope.for_bpf();
    Ok(Config {
        cgroup,
        scope,
        ring_bytes: rings.bytes,
        wake_bytes: (rings.bytes / 4).min(512 << 10),
        max_stack: settings.max_stack & !7,
        kernel_stacks: settings.kernel_stacks.into(),
        first_cpu_ring: rings.first_cpu_ring,
        rings_per_cpu: rings.rings_per_cpu,
        offsets: kernel::offsets(btf)?,
        ..Config::default()
    })
}

impl Capture {
    /// Events flow from here on, and samples after [`Self::start`].
    pub fn open(settings: &Settings) -> Result<(Self, Runtimes), Error> {
        kernel::check_privileges()?;
        kernel::check_version()?;
        let cpus = procfs::online_cpus().during("list the CPUs")?;
        Self::open_on(&cpus, settings).map_err(kernel::explain)
    }

    pub(super) fn open_on(cpus: &[u32], settings: &Settings) -> Result<(Self, Runtimes), Error> {
        let (btf, object) =
            (Btf::of_kernel().map_err(Error::NoBtf)?, Object::parse(settings.verbose)?);
        let rings = settings.rings(cpus.iter().max().map_or(0, |last| last + 1));
        let (mut loader, mut samplers) = (Loader::new(&object, rings)?, Vec::new());
        let config = config(settings, rings, &btf)?;
        let mut setup = Setup {
            object: &object,
            btf: &btf,
            loader: &mut loader,
            samplers: &mut samplers,
            config,
        };
        let raw = Hook::Any(BPF_PROG_TYPE_RAW_TRACEPOINT);
        (setup.config.pid_level, setup.config.pid_namespace) =
            kernel::pid_namespace(|| setup.load("pid_level", raw))?;

        let on_fork = setup.load("on_fork", Hook::Tracepoint("sched_process_fork"))?;
        let mut links = vec![bpf::attach_tracepoint(on_fork.as_fd(), None).during("watch forks")?];
        let mut resolver = None;
        if settings.kernel_stacks {
            let program = setup.load("name_address", raw)?;
            resolver = Some(Resolver::new(program, setup.loader.mapped("LOOKUP")?).into());
        }
        if settings.kernel_stacks && std::path::Path::new("/proc/modules").exists() {
            let program = setup.load("on_module_load", raw)?;
            let link = bpf::attach_tracepoint(program.as_fd(), Some(c"module_load"));
            links.push(link.during("watch modules")?);
        }
        let (common, mut triggers) = (setup.config, Vec::new());
        for (index, trigger) in (0..).zip(&settings.triggers) {
            let claims_ring = (trigger.needs().context == Context::Any).into();
            setup.config = Config { trigger: index, claims_ring, ..common };
            triggers.push(trigger.load(&mut setup)?);
        }
        drop(btf);

        let rings = Rings::new(loader.mapped("RINGS")?, rings);
        let feedback =
            StackFeedback::new(loader.mapped("STACK_HINTS")?, loader.mapped("SPARSE_STACKS")?);
        let targets = Arc::new(Targets::new(loader.mapped("TARGETS")?, settings.scope.clone()));
        let wakeups = loader.typed("WAKEUPS", Map::RingBuf)?;
        let by_pid = loader.typed("RUNTIMES", Map::HashMap)?;
        let samplers = Arc::new(Samplers::new(&object, loader, samplers));
        let (runtimes, notes) = Runtimes::new(by_pid, samplers.clone());
        let mut capture = Self {
            triggers,
            samplers,
            sidebands: Vec::new(),
            rings,
            feedback,
            targets,
            notes,
            resolver,
            wakeups,
            logger: settings.verbose.then(|| loader::logger(on_fork.as_fd())).flatten(),
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC).during("create an epoll set")?,
            _links: links,
            period_ns: settings.period_ns(),
            events: Vec::new(),
            entries: Vec::new(),
        };
        capture.add(capture.wakeups.as_fd(), OURS, epoll::EventFlags::IN)?;
        cpus.iter().try_for_each(|&cpu| capture.open_cpu(cpu))?;
        Ok((capture, runtimes))
    }

    fn open_cpu(&mut self, cpu: u32) -> Result<(), Error> {
        let sideband = perf::Sideband::open(cpu).during("open a perf event for mappings")?;
        self.triggers.iter_mut().try_for_each(|trigger| trigger.open(cpu, &sideband))?;
        self.add(sideband.as_fd(), OURS, epoll::EventFlags::IN)?;
        self.sidebands.push(sideband::Reader::new(sideband, self.period_ns));
        Ok(())
    }

    pub fn targets(&self) -> &Arc<Targets> {
        &self.targets
    }

    /// Names kernel frames, if there are any.
    pub fn resolver(&self) -> Option<Arc<Resolver>> {
        self.resolver.clone()
    }

    /// Loads the programs that write samples, with the runtimes that were [set](Runtimes::set) so far
    /// and those that are `expected`. It blocks while they are verified. Any other runtime is loaded
    /// in the background when it appears, and its first samples are marked.
    pub fn load_samplers(&self, expected: Kinds) -> Result<(), Error> {
        self.samplers.want(expected);
        self.samplers.begin().map_err(kernel::explain)
    }

    /// Starts sampling, after [`Self::load_samplers`] if that is still to do.
    pub fn start(&mut self, consumer: &mut impl Consumer) -> Result<(), Error> {
        self.load_samplers(Kinds::empty())?;
        self.triggers.iter_mut().try_for_each(|trigger| trigger.start())?;
        self.scan_threads(ScanPurpose::Open, consumer)
    }

    /// Changes the timer's period, and so the weight of the samples that are drained from now on.
    pub fn set_period(&mut self, period_ns: u64) -> Result<(), Error> {
        self.period_ns = period_ns;
        self.sidebands.iter_mut().for_each(|sideband| sideband.period_ns = period_ns);
        self.triggers.iter_mut().try_for_each(|trigger| trigger.set_period(period_ns))
    }

    /// The time that the BPF programs have spent on samples.
    pub fn busy_ns(&self) -> u64 {
        self.rings.busy_ns()
    }

    /// Ends sampling, and passes on what is left.
    pub fn stop(&mut self, consumer: &mut impl Consumer) -> Result<(), Error> {
        // A trigger's last scan still needs its hooks. The others stop first, so that they take no
        // sample after the totals that it reports.
        let mut result = Ok(());
        let mut scanning = Vec::new();
        for (index, trigger) in self.triggers.iter_mut().enumerate() {
            match trigger.begin_scan(ScanPurpose::Close) {
                Ok(true) => scanning.push(index),
                other => {
                    trigger.stop();
                    result = result.and(other.map(drop));
                }
            }
        }
        for index in scanning {
            result = result.and(self.finish_scan(index, consumer));
            self.triggers[index].stop();
        }
        self.drain(consumer);
        let now = clock::monotonic();
        self.notes.take(true).for_each(|note| consumer.event(now, Event::Note(note)));
        result
    }

    /// Scans all threads, for each trigger that does so.
    pub fn scan_threads(
        &mut self,
        purpose: ScanPurpose,
        consumer: &mut impl Consumer,
    ) -> Result<(), Error> {
        for index in 0..self.triggers.len() {
            if self.triggers[index].begin_scan(purpose)? {
                self.finish_scan(index, consumer)?;
            }
        }
        Ok(())
    }

    fn finish_scan(&mut self, trigger: usize, consumer: &mut impl Consumer) -> Result<(), Error> {
        loop {
            let has_more = self.triggers[trigger].continue_scan()?;
            self.drain(consumer);
            if !has_more {
                return Ok(());
            }
        }
    }

    /// When a scan for [`ScanPurpose::LongWaits`] is due.
    pub fn next_scan_ns(&self) -> Option<u64> {
        self.triggers.iter().filter_map(|trigger| trigger.next_scan_ns()).min()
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
        let max_delay = self.feedback.take_max_delay(self.period_ns);
        let timeout = if self.events.is_empty() { timeout.min(max_delay) } else { Duration::ZERO };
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
        let due = due.max(self.events.len().saturating_sub(MAX_EARLY_EVENTS));
        let mut events = self.events.drain(..due).peekable();
        self.rings.list(now, &mut self.entries);
        let mut entries = self.entries.drain(..);
        while let Some(entry) = entries.next() {
            entries.as_slice().first().inspect(|&&next| self.rings.prefetch(next));
            while let Some((time_ns, event)) =
                events.next_if(|&(time_ns, _)| time_ns <= entry.time_ns)
            {
                consumer.event(time_ns, event);
            }
            self.rings.consume(entry, |record| {
                let (trigger, feedback) = (record.trigger, &mut self.feedback);
                self.triggers[trigger].read(record, &mut Output { trigger, feedback, consumer });
            });
        }
        events.for_each(|(time_ns, event)| consumer.event(time_ns, event));
        match self.rings.take_lost() {
            0 => {}
            count => consumer.event(now, Event::Lost { reason: LossReason::RingFull, count }),
        }
        self.notes.take(false).for_each(|note| consumer.event(now, Event::Note(note)));
        due
    }

    /// Whether samples have piled up so that no wake-up will come for them.
    pub fn is_behind(&self) -> bool {
        self.rings.is_filling()
    }

    fn read_events(&mut self, now: u64) {
        while let Some(bytes) = self.wakeups.next() {
            if let Some(Wakeup { module_loaded_ns: time_ns @ 1.. }) = Wakeup::take(&mut &*bytes) {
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
