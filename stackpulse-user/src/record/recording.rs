//! A live recording, from its start to its end.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::capture::Capture;
use super::exits::{Exits, INTERRUPTED};
use super::launch::Launched;
use super::live::Live;
use super::memory::MemoryWatch;
use super::setup::Setup;
use super::{Error, FollowDaemons, Options, Target};
use crate::model::Header;
use crate::pipeline::{Output, Pipeline, Progress, Sink};
use crate::source::bpf::ScanPurpose;
use crate::symbolize::DebugFiles;
use crate::symbolize::kernel::KernelLayout;
use crate::sys::limits::{FileLimit, Priority, READER_NICENESS};
use crate::sys::worker::{self, Workers};
use crate::sys::{budget, clock};

/// How often what has gathered goes to the sink.
const FLUSH_NS: u64 = 900_000_000;
/// After events, we let this pass before we look again: a starting process makes a dozen.
const SETTLE: Duration = Duration::from_millis(1);

/// The timer's place among the triggers.
const TIMER: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Running,
    /// The named processes, or the command, have exited, or the sink has failed.
    Ended,
}

/// It must be polled often, by the thread that started it.
pub struct Recording {
    capture: Capture,
    pipeline: Pipeline<Live>,
    output: Output,
    workers: Workers,
    memory: MemoryWatch,
    /// Earlier outputs that may still be naming.
    retiring: Vec<JoinHandle<io::Result<()>>>,
    /// If the period is not the one that was asked for.
    changed_period_ns: Option<u64>,
    exits: Exits,
    launched: Option<Launched>,
    flushed_ns: u64,
    stopped_ns: Option<u64>,
    saw_events: bool,
    priority: Priority,
}

impl Recording {
    /// `open_sink` is called once nothing but the launch of a command can still fail.
    pub fn start<S: Sink>(
        options: &Options,
        open_sink: impl FnOnce(&Header) -> io::Result<S>,
    ) -> Result<Self, Error> {
        let mut exits = Exits::default();
        let ids = if let Target::Processes(ids) = &options.target { &ids[..] } else { &[] };
        let roots: Vec<u32> =
            ids.iter().map(|&id| exits.add_target(id)).collect::<Result<_, _>>()?;
        let files = FileLimit::raise();
        options.max_memory.inspect(|&bytes| budget::set_limit(bytes));
        let debug_files = Arc::new(DebugFiles::new(&options.symbols.symbol_dirs));
        let Setup { mut capture, mut pipeline, workers } =
            Setup::new(options, &roots, &debug_files)?;
        pipeline.start_at(clock::monotonic());
        let output = open_output(options, &capture, &mut pipeline, debug_files, open_sink)?;
        capture.start(roots.is_empty(), &mut pipeline)?;
        let mut launched = None;
        if let Some((words, user)) = options.command() {
            let failed = |error| Error::Launch { program: words[0].display().to_string(), error };
            let targets = options.companion.is_none().then(|| capture.targets());
            let streams = &options.command_io;
            let child =
                Launched::spawn(words, user, options.environment(), streams, files, targets);
            let pid = launched.insert(child.map_err(failed)?).pid();
            if options.companion.is_some() {
                exits.add_companion(pid)?;
            } else {
                pipeline.launching = Some(exits.add_target(pid)?);
            }
        }
        exits.watch(&capture)?;
        let flushed_ns = pipeline.start_ns();
        Ok(Self {
            capture,
            pipeline,
            output,
            retiring: Vec::new(),
            changed_period_ns: None,
            workers,
            memory: MemoryWatch::default(),
            exits,
            launched,
            flushed_ns,
            stopped_ns: None,
            saw_events: false,
            priority: Priority::raise(READER_NICENESS),
        })
    }

    /// Makes [`Self::poll`] return early, once, when `fd` becomes readable.
    pub fn wake_on(&self, fd: BorrowedFd<'_>) -> Result<(), Error> {
        self.capture.watch(fd, INTERRUPTED)
    }

    /// Waits for work, `timeout` at most, and does it.
    pub fn poll(&mut self, timeout: Duration) -> Result<Status, Error> {
        let reading_ns = self.stopped_ns.is_none().then(|| self.pipeline.poll()).flatten();
        let due = [self.capture.next_scan_ns(), reading_ns].into_iter().flatten();
        let due_ns = due.fold(self.flushed_ns + FLUSH_NS, u64::min);
        let until_due = Duration::from_nanos(due_ns.saturating_sub(clock::monotonic()));
        let is_behind = self.capture.is_behind();
        if self.saw_events && !is_behind {
            std::thread::sleep(SETTLE.min(timeout));
        }
        let tokens = self.capture.wait(if is_behind {
            Duration::ZERO
        } else {
            timeout.min(until_due).min(self.pipeline.max_delay())
        })?;
        let have_exited = self.exits.have_ended(tokens);
        self.saw_events = self.capture.drain(&mut self.pipeline);
        if let Some(members) = self.capture.follow_cgroup() {
            log::info!("The cgroup was made anew, and is recorded again");
            self.pipeline.attach(members);
        }
        // What is still pending shortens the next wait.
        let _ = self.pipeline.resume();

        let now = clock::monotonic();
        if now >= self.flushed_ns + FLUSH_NS || self.pipeline.holds_many_files() {
            self.capture.scan_threads(ScanPurpose::Poll, &mut self.pipeline)?;
            self.flush();
        } else if self.capture.next_scan_ns().is_some_and(|due_ns| now >= due_ns) {
            self.capture.scan_threads(ScanPurpose::LongWaits, &mut self.pipeline)?;
        }
        let has_ended = have_exited || self.output.has_failed();
        Ok(if has_ended { Status::Ended } else { Status::Running })
    }

    /// Hands the sink what has gathered, without waiting for it.
    pub fn flush(&mut self) {
        self.memory.review(&mut self.pipeline);
        self.flushed_ns = clock::monotonic();
        let drained_ns = self.capture.undrained_since_ns().unwrap_or(self.flushed_ns);
        let done_ns = self.pipeline.done_until(drained_ns).saturating_sub(self.pipeline.start_ns());
        self.output.send(self.pipeline.take(self.flushed_ns), done_ns);
        self.pipeline.is_discarding = self.output.is_full();
    }

    /// Samples at another period from now on. Each sample weighs the period that it was taken at.
    pub fn set_period(&mut self, period_ns: u64) -> Result<(), Error> {
        self.capture.drain(&mut self.pipeline);
        self.capture.set_period(period_ns)?;
        self.changed_period_ns = Some(period_ns);
        self.pipeline.change_period(clock::monotonic(), TIMER, period_ns);
        Ok(())
    }

    /// The CPU time of this process and its workers, and that which the BPF programs have taken from the targets.
    pub fn cost_ns(&self) -> u64 {
        worker::cpu_ns() + self.capture.busy_ns()
    }

    /// Copies this many times fewer stacks of waits and counted events from now on. Totals stay true.
    pub fn set_wait_stride(&mut self, stride: u32) {
        self.capture.set_wait_stride(stride);
    }

    /// From now on, measures the two costs below, which takes two system calls for each sample.
    pub fn measure_costs(&mut self) {
        self.capture.measure_costs();
    }

    /// The part of [`Self::cost_ns`] that falls with the rate: copying and unwinding the timer's samples.
    pub fn timer_cost_ns(&self) -> u64 {
        self.capture.timer_cost_ns()
    }

    /// The part that falls with [`Self::set_wait_stride`].
    pub fn wait_cost_ns(&self) -> u64 {
        self.capture.wait_cost_ns()
    }

    /// Goes on in a new sink, with no gap, and forgets every id and every cache. Times start at 0
    /// again. The old sink gets its last names, and ends, on a thread of its own, unless the
    /// live streams need those names for what they still hold.
    pub fn renew<S: Sink>(
        mut self,
        options: &Options,
        open_sink: impl FnOnce(&Header) -> io::Result<S>,
    ) -> Result<Self, Error> {
        let now = clock::monotonic();
        self.capture.scan_threads(ScanPurpose::Poll, &mut self.pipeline)?;
        self.capture.drain(&mut self.pipeline);
        let duration_ns = now - self.pipeline.start_ns();
        let debug_files = Arc::new(DebugFiles::new(&options.symbols.symbol_dirs));
        let kernel = KernelLayout::running(self.capture.resolver());
        let (mut pipeline, last) = self.pipeline.renew(now, kernel, debug_files.clone());
        self.changed_period_ns.inspect(|&period_ns| pipeline.change_period(now, TIMER, period_ns));
        let mut old = Some((self.output, last));
        if let Some((old, last)) = old.take_if(|_| pipeline.holds_anything()) {
            pipeline.carry_over(&old.finish(last, duration_ns).map_err(Error::Output)?);
        }
        self.capture.scan_threads(ScanPurpose::Open, &mut pipeline)?;
        // New threads would inherit it.
        drop(self.priority);
        let output = open_output(options, &self.capture, &mut pipeline, debug_files, open_sink)?;
        self.retiring.retain(|thread| !thread.is_finished());
        self.retiring.extend(old.map(|(old, last)| {
            std::thread::spawn(move || old.finish(last, duration_ns).map(drop))
        }));
        Ok(Self {
            // What was carried over goes out at once, or a reader would miss it.
            flushed_ns: if pipeline.holds_anything() { 0 } else { now },
            pipeline,
            output,
            priority: Priority::raise(READER_NICENESS),
            ..self
        })
    }

    /// If not, [`Self::renew`] would wait for a file while the rings fill.
    pub fn is_caught_up(&self) -> bool {
        self.pipeline.is_caught_up()
    }

    /// [`Self::finish`] tells why.
    pub fn has_sink_failed(&self) -> bool {
        self.output.has_failed()
    }

    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(clock::monotonic() - self.pipeline.start_ns())
    }

    pub fn progress(&self) -> Progress {
        self.pipeline.progress()
    }

    /// Takes over the launched command. Otherwise it is ended with the recording.
    pub fn take_launched(&mut self) -> Option<Launched> {
        self.launched.take()
    }

    /// Whether it has ended, with the `status` of the last poll and the daemons of a recorded command.
    pub fn is_over(
        &self,
        status: Status,
        launched: &mut Option<Launched>,
        follow: FollowDaemons,
    ) -> bool {
        status == Status::Ended
            && (self.has_sink_failed() || !launched.as_mut().is_some_and(|it| it.goes_on(follow)))
    }

    /// Has the summary say that the command still ran.
    pub fn mark_as_stopped(&mut self) {
        self.output.is_stopped = true;
    }

    /// Stops sampling, if that is still to do.
    pub fn stop(&mut self) -> Result<(), Error> {
        if self.stopped_ns.is_none() {
            self.pipeline.stop_at(*self.stopped_ns.insert(clock::monotonic()));
            self.capture.stop(&mut self.pipeline)?;
        }
        Ok(())
    }

    /// Stops sampling, and returns when the sink has everything, names included.
    pub fn finish(mut self) -> Result<Progress, Error> {
        let stopped = self.stop();
        let now = self.stopped_ns.unwrap_or(self.flushed_ns);
        self.memory.review(&mut self.pipeline);
        let last = self.pipeline.end(now);
        let (progress, duration_ns) = (self.pipeline.progress(), now - self.pipeline.start_ns());
        let written = self.output.finish(last, duration_ns).map(drop);
        let retired =
            self.retiring.into_iter().flat_map(JoinHandle::join).collect::<io::Result<()>>();
        // The workers close the files that it holds.
        drop(self.pipeline);
        self.workers.finish();
        written.and(retired).map_err(Error::Output)?;
        stopped.map(|()| progress)
    }
}

fn open_output<S: Sink>(
    options: &Options,
    capture: &Capture,
    pipeline: &mut Pipeline<Live>,
    debug_files: Arc<DebugFiles>,
    open_sink: impl FnOnce(&Header) -> io::Result<S>,
) -> Result<Output, Error> {
    let header = options.header(pipeline.start_ns(), capture.method());
    let sink = open_sink(&header).map_err(Error::Output)?;
    capture.note().into_iter().for_each(|note| pipeline.note(note.into()));
    Output::start(sink, &options.symbols, debug_files, Workers::new(c"namer", None))
        .map_err(|error| Error::system("start a thread", error))
}
