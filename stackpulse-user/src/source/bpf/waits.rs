//! The reader's side of time off the CPU: visits to all threads, and the records about waits.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::mem::offset_of;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use stackpulse_common::FromBytes;
use stackpulse_common::record::{RecordHead, SampleHead};
use stackpulse_common::wait::{Report, Visit, occasion, state};

use super::Settings;
use super::error::{During, Error};
use super::loader::Loader;
use crate::model::{Occasion, State, Times, Wait};
use crate::sys::{bpf, btf::Btf, clock, shared::Shared};

/// Visits that only look for long waits take one part in this many of a CPU, at most.
const DUTY: u64 = 400;
/// Bounds the copies that wait for their threads to wake. The visits make up for those left out.
const MAX_HELD_BYTES: usize = 32 << 20;

/// Why the threads are visited.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanPurpose {
    /// To see the long waits that the hooks passed over.
    LongWaits,
    /// Also to have every thread's totals.
    Poll,
    /// The same, for a consumer that knows no stack yet. Even the youngest wait counts.
    Open,
    /// The same at the end of the recording, without the stacks that it knows.
    Close,
}

pub struct Programs {
    hooks: [OwnedFd; 2],
    visitor: OwnedFd,
}

impl Programs {
    pub fn load(loader: &Loader, btf: &Btf) -> Result<Self, Error> {
        let hooks = [loader.program("on_wakeup", btf)?, loader.program("on_switch", btf)?];
        let visitor = loader.program("on_visit", btf)?;
        Ok(Self { hooks, visitor: bpf::link_iterator(visitor.as_fd()).during("visit threads")? })
    }
}

pub struct Waits {
    programs: Programs,
    links: Vec<OwnedFd>,
    wishes: Shared,
    /// A wait of this length is long, and visits come no more often.
    period_ns: u64,
    /// If not, the samples on a CPU do not add up to the time there.
    samples_user_mode: bool,
    next_visit_ns: u64,
    /// By thread: the user half of a stack, as a ring's record, until its kernel half comes.
    held: FxHashMap<u32, Vec<u64>>,
    held_bytes: usize,
}

impl Waits {
    pub fn new(programs: Programs, wishes: Shared, settings: &Settings) -> Self {
        let (period_ns, samples_user_mode) = (settings.period_ns(), settings.max_stack != 0);
        let (links, held) = Default::default();
        Self {
            programs,
            links,
            wishes,
            period_ns,
            samples_user_mode,
            next_visit_ns: 0,
            held,
            held_bytes: 0,
        }
    }

    pub fn start(&mut self) -> Result<(), Error> {
        let attach = |hook: &OwnedFd| bpf::attach_tracepoint(hook.as_fd(), None);
        let links: Result<_, _> = self.programs.hooks.iter().map(attach).collect();
        self.links = links.during("watch the scheduler")?;
        Ok(())
    }

    pub fn stop(&mut self) {
        self.links.clear();
    }

    /// When to [`ScanPurpose::LongWaits`]. While every wait is copied as it begins, there is no need.
    pub fn next_look_ns(&self) -> Option<u64> {
        let is_wanted = self.wishes.word(offset_of!(Visit, is_wanted)).load(Relaxed) != 0;
        is_wanted.then_some(self.next_visit_ns)
    }

    pub fn begin_visit(&mut self, purpose: ScanPurpose) -> Result<Tour, Error> {
        let wish = |field: usize, value: u64| self.wishes.word(field).store(value, Relaxed);
        let takes_all = matches!(purpose, ScanPurpose::Open | ScanPurpose::Close);
        wish(offset_of!(Visit, is_wanted), 0);
        wish(offset_of!(Visit, least_age_ns), if takes_all { 0 } else { self.period_ns });
        wish(offset_of!(Visit, polls), (purpose != ScanPurpose::LongWaits).into());
        wish(offset_of!(Visit, repeats), (purpose == ScanPurpose::Open).into());
        let started_cpu_ns = clock::thread_cpu();
        let file = bpf::iterate(self.programs.visitor.as_fd()).during("visit threads")?.into();
        Ok(Tour { file, started_cpu_ns })
    }

    /// Lets the kernel go on, until the visit is over or its ring is full. Returns whether it is over.
    pub fn continue_visit(&mut self, tour: &mut Tour) -> Result<bool, Error> {
        match tour.file.read(&mut [0]) {
            Err(error)
                if [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind()) =>
            {
                Ok(false)
            }
            result => {
                let pause_ns = DUTY * (clock::thread_cpu() - tour.started_cpu_ns);
                self.next_visit_ns = clock::monotonic() + pause_ns.max(self.period_ns);
                result.map(|_| true).during("visit threads")
            }
        }
    }

    /// Keeps a record with the user stack of a wait.
    pub fn hold(&mut self, record: &[u8], is_of_visit: bool) {
        let mut heads = record.get(size_of::<RecordHead>()..).unwrap_or_default();
        let Some(SampleHead { tid, .. }) = SampleHead::take(&mut heads) else { return };
        self.release(tid);
        // A visit's is released by the very next record.
        if is_of_visit || self.held_bytes < MAX_HELD_BYTES {
            self.held_bytes += record.len();
            self.held.insert(
                tid,
                record.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect(),
            );
        }
    }

    fn release(&mut self, tid: u32) -> Option<Vec<u64>> {
        self.held.remove(&tid).inspect(|record| self.held_bytes -= size_of_val(&record[..]))
    }

    /// Reads a report.
    pub fn report<'a>(&mut self, mut record: &'a [u8]) -> Option<Reported<'a>> {
        let time_ns = RecordHead::take(&mut record)?.time_ns;
        let Report { clock, occasion, cpu, has_stack } = Report::take(&mut record)?;
        let odds = if has_stack != 0 && occasion == occasion::ARRIVED { clock.odds } else { 1 };
        let occasion = match occasion {
            occasion::ARRIVED | occasion::SEEN => Occasion::Wait,
            occasion::POLLED => Occasion::Poll,
            _ => Occasion::End,
        };
        let is_over = has_stack != 0 || occasion == Occasion::End;
        let user = is_over.then(|| self.release(clock.tid)).flatten().filter(|_| has_stack != 0);
        let (mut totals, spent) = (clock.totals, clock.spell(time_ns));
        let wait = if clock.state == state::RUNNING {
            totals[state::RUNNING as usize] += spent[0] + spent[1];
            None
        } else {
            Some(Wait {
                since_ns: clock.since_ns,
                state: State::from_code(clock.state.into())?,
                spent,
                odds,
            })
        };
        totals[state::RUNNING as usize] *= u64::from(self.samples_user_mode);
        let times = Times { tid: clock.tid, opened_ns: clock.opened_ns, occasion, totals, wait };
        Some(Reported { times, cpu, user, kernel: object::pod::slice_from_all_bytes(record).ok()? })
    }
}

/// A visit in progress.
pub struct Tour {
    file: File,
    started_cpu_ns: u64,
}

pub struct Reported<'a> {
    pub times: Times,
    pub cpu: u32,
    /// The record with the wait's user stack, if this is the first report of that wait.
    pub user: Option<Vec<u64>>,
    pub kernel: &'a [u64],
}
