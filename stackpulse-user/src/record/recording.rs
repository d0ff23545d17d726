//! A live recording, from its start to its end.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::launch::Launched;
use super::live::Live;
use super::{Error, Options, Target};
use crate::model::Header;
use crate::pipeline::{Output, Pipeline, Progress, Sink};
use crate::source::bpf::{Capture, ScanPurpose, Settings};
use crate::symbolize::DebugFiles;
use crate::symbolize::kernel::KernelLayout;
use crate::sys::limits::{FileLimit, Priority, READER_NICENESS};
use crate::sys::worker::{self, Workers};
use crate::sys::{clock, procfs};

/// How often what has gathered goes to the sink.
const FLUSH_NS: u64 = 900_000_000;
/// After events, we let this pass before we look again: a starting process makes a dozen.
const SETTLE: Duration = Duration::from_millis(1);

/// The timer's place among the triggers.
const TIMER: usize = 0;

/// Tokens of watched descriptors.
const EXITED: u64 = 0;
const INTERRUPTED: u64 = 1;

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
    /// Earlier outputs that may still be naming.
    retiring: Vec<JoinHandle<io::Result<()>>>,
    /// If the period is not the one that was asked for.
    changed_period_ns: Option<u64>,
    /// The processes whose exit ends the recording, and how many of them still run.
    exits: Vec<OwnedFd>,
    running: usize,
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
        let (roots, mut exits): (Vec<u32>, Vec<OwnedFd>) = match &options.target {
            Target::Processes(ids) => {
                ids.iter().map(|&id| find_process(id)).collect::<Result<_, Error>>()?
            }
            _ => Default::default(),
        };
        let Options { max_stack, kernel_stacks, .. } = *options;
        let verbose = log::log_enabled!(log::Level::Debug);
        let (triggers, streams) = options.triggers();
        let settings =
            Settings { scope: options.scope()?, triggers, max_stack, kernel_stacks, verbose };
        let files = FileLimit::raise();
        let (mut capture, runtimes) = Capture::open(&settings)?;

        let debug_files = Arc::new(DebugFiles::new(&options.symbols.symbol_dirs));
        let workers = Workers::new(c"loader", Some(READER_NICENESS));
        let host = Live::new(capture.targets().clone(), runtimes, workers.clone());
        let kernel = KernelLayout::running(capture.resolver());
        let mut pipeline = Pipeline::new(host, kernel, debug_files.clone(), streams);
        pipeline.attach(capture.targets().attach(&roots));
        for pid in pipeline.await_attached() {
            if roots.contains(&pid) {
                return Err(Error::Hidden(pid));
            }
            pipeline.note(
                "the mappings of some processes are hidden; run with sudo, or with CAP_SYS_PTRACE"
                    .into(),
            );
        }

        capture.load_samplers(options.target.expected_runtimes())?;
        pipeline.start_at(clock::monotonic());
        let output = open_output(options, pipeline.start_ns(), debug_files, open_sink)?;
        capture.start(&mut pipeline)?;
        let mut launched = None;
        if let Target::Command { words, user } = &options.target {
            let failed =
                |error: io::Error| Error::Launch { program: options.target.to_string(), error };
            let child = Launched::spawn(
                words,
                *user,
                options.jit_flags,
                options.silences_command,
                files,
                capture.targets().clone(),
            )
            .map_err(failed)?;
            exits.push(find_process(child.pid())?.1);
            pipeline.launching = Some(child.pid());
            launched = Some(child);
        }
        exits.iter().try_for_each(|exit| capture.watch(exit.as_fd(), EXITED))?;
        let (running, flushed_ns) = (exits.len(), pipeline.start_ns());
        Ok(Self {
            capture,
            pipeline,
            output,
            retiring: Vec::new(),
            changed_period_ns: None,
            workers,
            exits,
            running,
            launched,
            flushed_ns,
            stopped_ns: None,
            saw_events: false,
            priority: Priority::raise(READER_NICENESS),
        })
    }

    /// Makes [`Self::poll`] return early, once, when `fd` becomes readable.
    pub fn wake_on(&self, fd: BorrowedFd<'_>) -> Result<(), Error> {
        Ok(self.capture.watch(fd, INTERRUPTED)?)
    }

    /// Waits for work, `timeout` at most, and does it.
    pub fn poll(&mut self, timeout: Duration) -> Result<Status, Error> {
        let due_ns =
            self.capture.next_scan_ns().unwrap_or(u64::MAX).min(self.flushed_ns + FLUSH_NS);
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
        self.running -= tokens.into_iter().filter(|&token| token == EXITED).count();
        self.saw_events = self.capture.drain(&mut self.pipeline) > 0;
        // What is still pending shortens the next wait.
        let _ = self.pipeline.resume();

        let now = clock::monotonic();
        if now >= self.flushed_ns + FLUSH_NS {
            self.capture.scan_threads(ScanPurpose::Poll, &mut self.pipeline)?;
            self.flush();
        } else if self.capture.next_scan_ns().is_some_and(|due_ns| now >= due_ns) {
            self.capture.scan_threads(ScanPurpose::LongWaits, &mut self.pipeline)?;
        }
        let has_ended = (self.running == 0 && !self.exits.is_empty()) || self.output.has_failed();
        Ok(if has_ended { Status::Ended } else { Status::Running })
    }

    /// Hands the sink what has gathered, without waiting for it.
    pub fn flush(&mut self) {
        self.flushed_ns = clock::monotonic();
        let done_ns =
            self.pipeline.done_until(self.flushed_ns).saturating_sub(self.pipeline.start_ns());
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

    /// Goes on in a new sink, with no gap, and forgets every id and every cache. Times start at 0
    /// again. The old sink gets its last names, and ends, on a thread of its own.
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
        self.capture.scan_threads(ScanPurpose::Open, &mut pipeline)?;
        // New threads would inherit it.
        drop(self.priority);
        let (old, output) = (self.output, open_output(options, now, debug_files, open_sink)?);
        self.retiring.retain(|thread| !thread.is_finished());
        self.retiring.push(std::thread::spawn(move || old.finish(last, duration_ns)));
        Ok(Self {
            pipeline,
            output,
            flushed_ns: now,
            priority: Priority::raise(READER_NICENESS),
            ..self
        })
    }

    /// If not, [`Self::renew`] would wait for a file while the rings fill.
    pub fn is_caught_up(&self) -> bool {
        self.pipeline.is_caught_up()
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

    /// Stops sampling, if that is still to do.
    pub fn stop(&mut self) -> Result<(), Error> {
        if self.stopped_ns.is_none() {
            self.stopped_ns = Some(clock::monotonic());
            self.capture.stop(&mut self.pipeline)?;
        }
        Ok(())
    }

    /// Stops sampling, and returns when the sink has everything, names included.
    pub fn finish(mut self) -> Result<Progress, Error> {
        let stopped = self.stop();
        let now = self.stopped_ns.unwrap_or(self.flushed_ns);
        let last = self.pipeline.end(now);
        let (progress, duration_ns) = (self.pipeline.progress(), now - self.pipeline.start_ns());
        let written = self.output.finish(last, duration_ns);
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
    start_ns: u64,
    debug_files: Arc<DebugFiles>,
    open_sink: impl FnOnce(&Header) -> io::Result<S>,
) -> Result<Output, Error> {
    let start =
        |sink| Output::start(sink, &options.symbols, debug_files, Workers::new(c"namer", None));
    open_sink(&options.header(start_ns)).and_then(start).map_err(Error::Output)
}

/// The process that has the thread `id`, and a descriptor that tells of its exit.
fn find_process(id: u32) -> Result<(u32, OwnedFd), Error> {
    let pid = procfs::status(id, "Tgid").ok().and_then(|pid| Pid::from_raw(pid as i32));
    let found = pid.and_then(|pid| {
        Some((pid.as_raw_pid() as u32, pidfd_open(pid, PidfdFlags::empty()).ok()?))
    });
    found.ok_or(Error::NoProcess(id))
}

#[cfg(test)]
mod privileged {
    use std::process::Command;

    use stackpulse_tests::Running;

    use super::*;
    use crate::model::{Mode, Tables};
    use crate::pipeline::MemorySink;

    /// The depth and the total weight of the heaviest stack, and the duration.
    fn heaviest(sink: &MemorySink) -> (usize, f64, f64) {
        let (mut all, mut tables) = (sink.take(), Tables::default());
        tables.absorb(&mut all);
        let stack = all.samples.iter().max_by_key(|sample| sample.weight).unwrap().stack;
        let own = all.samples.iter().filter(|sample| sample.stack == stack);
        let weight: u64 = own.map(|sample| sample.weight).sum();
        (tables.walk(stack).count(), weight as f64, all.summary.unwrap().duration_ns as f64)
    }

    #[test]
    fn a_wait_goes_on_through_a_renewal() {
        let sleeper = Running::start(Command::new("sleep").arg("600"));
        sleeper.wait_until_blocked();
        let mut options = Options::new(Target::Processes(vec![sleeper.pid()]));
        options.modes = vec![Mode::Wall];
        let (before, after) = (MemorySink::default(), MemorySink::default());
        let recording = Recording::start(&options, |_| Ok(before.clone())).unwrap();
        std::thread::sleep(Duration::from_secs(2));
        let recording = recording.renew(&options, |_| Ok(after.clone())).unwrap();
        std::thread::sleep(Duration::from_secs(1));
        recording.finish().unwrap();
        let [before, after] = [&before, &after].map(heaviest);
        assert!(before.0 > 5 && before.0 == after.0, "{before:?} {after:?}");
        for (_, weight, duration) in [before, after] {
            assert!((weight / duration - 1.0).abs() < 0.2, "{before:?} {after:?}");
        }
    }
}
