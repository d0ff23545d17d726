//! Opens a capture, and a pipeline that knows the targets which run already.

use std::sync::Arc;

use super::capture::Capture;
use super::live::Live;
use super::{Error, Options, method};
use crate::pipeline::{Pipeline, Streams};
use crate::source::{bpf, perf};
use crate::symbolize::DebugFiles;
use crate::symbolize::kernel::{KernelLayout, listed_symbols};
use crate::sys::limits::READER_NICENESS;
use crate::sys::worker::Workers;
use crate::sys::yama;

const HIDDEN: &str =
    "the mappings of some processes are hidden; run with sudo, or with CAP_SYS_PTRACE";
const DENIED: &str =
    "some of the target's descendants are another user's, and are not sampled; run with sudo";

pub struct Setup {
    pub capture: Capture,
    pub pipeline: Pipeline<Live>,
    pub workers: Workers,
}

impl Setup {
    /// `roots` are the processes that were named as targets.
    pub fn new(
        options: &Options,
        roots: &[u32],
        debug_files: &Arc<DebugFiles>,
    ) -> Result<Self, Error> {
        method::choose(
            options,
            || Self::with_bpf(options, roots, debug_files),
            |cure| Self::with_perf(options, roots, debug_files, cure),
        )
    }

    fn with_bpf(
        options: &Options,
        roots: &[u32],
        debug_files: &Arc<DebugFiles>,
    ) -> Result<Self, Error> {
        let Options { max_stack, kernel_stacks, .. } = *options;
        let verbose = log::log_enabled!(log::Level::Debug);
        let (triggers, streams) = options.triggers()?;
        let timer = options.has_timer().then_some(0);
        let (scope, btf) = (options.scope()?, options.btf.clone());
        let settings = bpf::Settings { scope, triggers, max_stack, kernel_stacks, btf, verbose };
        let (mut capture, runtimes) = bpf::Capture::open(&settings)?;
        if (kernel_stacks || options.selection.wakers) && capture.resolver().is_none() {
            // At the first sample, this would let the rings overflow.
            listed_symbols();
        }
        let pids = capture.targets().attach(roots);
        capture.prepare_probes(&pids, options.launched_program())?;
        let capture = Capture::Bpf { capture: capture.into(), timer };
        let mut setup = Self::join(options, (capture, Some(runtimes), streams), debug_files);
        setup.attach(pids, roots)?;
        if let Capture::Bpf { capture, .. } = &setup.capture {
            capture.load_samplers(options.target.expected_runtimes())?;
        }
        Ok(setup)
    }

    fn with_perf(
        options: &Options,
        roots: &[u32],
        debug_files: &Arc<DebugFiles>,
        cure: &str,
    ) -> Result<Self, Error> {
        bpf::check_rate(options.frequency)?;
        bpf::check_proc()?;
        yama::start_opener().map_err(|error| Error::system("start a thread", error))?;
        let mut capture = perf::Capture::open(&perf::Settings {
            descendants: options.children,
            period_ns: options.period_ns(),
            max_stack: options.max_stack,
            kernel_stacks: options.kernel_stacks,
        })?;
        if capture.sampling().kernel_stacks {
            // At the first sample, this would let the rings overflow.
            listed_symbols();
        }
        let (pids, are_some_denied) = capture.attach(roots)?;
        let note = method::announcement(options, capture.sampling(), cure);
        let capture = Capture::Perf { capture: capture.into(), note };
        let mut setup = Self::join(options, (capture, None, Streams::direct(1)), debug_files);
        setup.attach(pids, roots)?;
        if are_some_denied {
            setup.pipeline.note(DENIED.into());
        }
        Ok(setup)
    }

    fn join(
        options: &Options,
        (capture, runtimes, streams): (Capture, Option<bpf::Runtimes>, Streams),
        debug_files: &Arc<DebugFiles>,
    ) -> Self {
        let workers = Workers::new(c"loader", Some(READER_NICENESS));
        let host = Live::new(capture.targets(), runtimes, workers.clone());
        let kernel = KernelLayout::running(capture.resolver());
        let mut pipeline = Pipeline::new(host, kernel, debug_files.clone(), streams);
        pipeline.select(options.selection.clone());
        pipeline.slow_calls = options.slow_calls();
        pipeline.watch(options.subjects(), options.period_ns());
        Self { capture, pipeline, workers }
    }

    fn attach(&mut self, pids: Vec<u32>, roots: &[u32]) -> Result<(), Error> {
        self.pipeline.attach(pids);
        for pid in self.pipeline.await_attached() {
            if roots.contains(&pid) {
                return Err(Error::Hidden(pid));
            }
            self.pipeline.note(HIDDEN.into());
        }
        Ok(())
    }
}
