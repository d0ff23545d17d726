//! What a process says of itself in OpenTelemetry's process context, such as its `service.name`.
//!
//! The kernel reports no mappings of data, so only a reading of all of them finds one that comes
//! late. A brief process is spared that, and a lasting one has it less and less often.

use std::sync::Arc;

use super::host::{Host, System};
use super::program::Program;
use super::threads::Threads;
use crate::model::LabelSet;
use crate::runtime::ProcessContext;
use crate::sys::clock;
use crate::sys::worker::{Caller, Calls, Lane, Pending};

const FIRST_GAP_NS: u64 = 100_000_000;
const MAX_GAP_NS: u64 = 60_000_000_000;
/// A process with very many mappings is read more rarely still: for one part in so many of the time.
const TIME_SHARE: u64 = 10_000;

/// That of one program.
#[derive(Default)]
pub struct Resource {
    pub labels: LabelSet,
    /// Of its header, if that has been seen.
    address: Option<u64>,
    /// `None` until its first sample.
    due_ns: Option<u64>,
    gap_ns: u64,
}

impl Resource {
    /// A scan at `time_ns` has found the mapping at `address`, or none.
    pub fn scanned(&mut self, time_ns: u64, address: Option<u64>) {
        if address != self.address {
            (self.address, self.due_ns) = (address, Some(0));
        } else if self.due_ns.is_none() {
            (self.due_ns, self.gap_ns) = (Some(time_ns + MAX_GAP_NS / 10), MAX_GAP_NS);
        }
    }
}

pub struct Resources {
    /// `None` if the processes are gone.
    system: Option<Arc<dyn System>>,
    /// Each with its CPU time.
    reads: Calls<u32, (Option<ProcessContext>, u64)>,
}

impl Resources {
    pub fn new(host: &impl Host, caller: &Caller) -> Self {
        Self { system: host.is_live().then(|| host.system()), reads: Calls::new(caller.clone()) }
    }

    /// Forgets the abandoned calls.
    pub fn sweep(&mut self) {
        self.reads.sweep();
    }

    /// Reads it again if that is due. `time_ns` is that of a sample.
    pub fn refresh(
        &mut self,
        pid: u32,
        time_ns: u64,
        program: &mut Program,
    ) -> Result<(), Pending> {
        let Some(system) = &self.system else { return Ok(()) };
        let (own, now_ns) = (&mut program.resource, clock::monotonic());
        let first_ns = || if program.runtimes.has_spans() { 0 } else { time_ns + FIRST_GAP_NS };
        if now_ns < *own.due_ns.get_or_insert_with(first_ns) {
            return Ok(());
        }
        let (system, address) = (system.clone(), own.address);
        let read = move || {
            let start_ns = clock::thread_cpu();
            let context =
                system.target(pid, pid).ok().and_then(|it| ProcessContext::read(&*it, address));
            (context, clock::thread_cpu() - start_ns)
        };
        let read = self.reads.get(pid, Lane::Process(pid), read);
        let (context, cost_ns) = read.or_else(|unready| unready.give_up().map(|()| (None, 0)))?;
        own.gap_ns = (own.gap_ns * 10).clamp(FIRST_GAP_NS, MAX_GAP_NS);
        own.due_ns = Some(
            now_ns + own.gap_ns.max(cost_ns * TIME_SHARE * u64::from(own.gap_ns > FIRST_GAP_NS)),
        );
        // A process that has ended, or is about to, is still the same service.
        let Some(ProcessContext { address, resource, .. }) = context else { return Ok(()) };
        own.address = Some(address);
        if resource != own.labels {
            (own.labels, program.threads) = (resource, Threads::default());
        }
        Ok(())
    }
}
