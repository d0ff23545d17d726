//! Joins the two records of a wait: the user stack, which is copied as the wait begins, and the
//! report with the kernel stack and the thread's clock, which comes when it ends or is scanned.

use rustc_hash::FxHashMap;
use stackpulse_common::FromBytes;
use stackpulse_common::record::{RecordHead, SampleHead, kind};
use stackpulse_common::wait::{Report, occasion, state};

use super::interface::Output;
use crate::model::{Event, Occasion, State, Times, Wait};
use crate::source::bpf::parse::SampleMeta;
use crate::source::bpf::rings::Record;

/// Bounds the stacks whose threads have yet to wake. Thread scans make up for those left out.
const MAX_HELD_BYTES: usize = 32 << 20;

pub struct WaitRecords {
    /// If not, the samples on a CPU do not add up to the time there.
    samples_user_mode: bool,
    /// By thread: the record that a hook wrote as the wait began.
    held: FxHashMap<u32, Vec<u64>>,
    held_bytes: usize,
    /// The last thread whose stack a scan has copied, and that record. Its report comes next.
    scanned: Option<(u32, Vec<u64>)>,
}

impl WaitRecords {
    pub fn new(samples_user_mode: bool) -> Self {
        Self { samples_user_mode, held: FxHashMap::default(), held_bytes: 0, scanned: None }
    }

    /// BPF writes no record that is too short for its kind.
    pub fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) -> Option<()> {
        let mut body = record.bytes;
        let head = RecordHead::take(&mut body)?;
        if record.kind == kind::WAITING {
            self.hold(SampleHead::take(&mut body)?.tid, record);
            return Some(());
        }
        let (report, time_ns) = (Report::take(&mut body)?, record.time_ns);
        let times = self.times(&report, head.time_ns)?;
        let has_stack = report.has_stack != 0;
        let mut user = None;
        if has_stack || times.occasion == Occasion::End {
            user = self.release(times.tid);
        }
        if record.cpu.is_none() {
            user = self.scanned.take().filter(|(tid, _)| *tid == times.tid).map(|(_, words)| words);
        }
        if let Some((user, Wait { state, .. })) = user.filter(|_| has_stack).zip(times.wait) {
            let (cpu, kernel) = (report.cpu, Some(bytemuck::try_cast_slice(body).ok()?));
            let meta = SampleMeta { time_ns, cpu, state, weight: 0, kernel };
            output.sample(bytemuck::cast_slice(&user), meta);
        }
        output.consumer.event(time_ns, Event::Times(times));
        Some(())
    }

    fn hold(&mut self, tid: u32, record: Record<'_>) {
        let words = || bytemuck::cast_slice(record.bytes).to_vec();
        if record.cpu.is_none() {
            self.scanned = Some((tid, words()));
            return;
        }
        self.release(tid);
        if self.held_bytes < MAX_HELD_BYTES {
            self.held_bytes += record.bytes.len();
            self.held.insert(tid, words());
        }
    }

    fn release(&mut self, tid: u32) -> Option<Vec<u64>> {
        self.held.remove(&tid).inspect(|record| self.held_bytes -= size_of_val(&record[..]))
    }

    fn times(&self, report: &Report, time_ns: u64) -> Option<Times> {
        let Report { clock, occasion, has_stack, .. } = *report;
        let is_of_hook = has_stack != 0 && occasion == occasion::SWITCHED_IN;
        let one_in = if is_of_hook { clock.one_in } else { 1 };
        let occasion = match occasion {
            occasion::SWITCHED_IN | occasion::LONG_WAIT => Occasion::Wait,
            occasion::POLLED => Occasion::Poll,
            _ => Occasion::End,
        };
        let (mut totals, spent) = (clock.totals, clock.interval(time_ns));
        let wait = if clock.state == state::RUNNING {
            totals[state::RUNNING as usize] += spent[0] + spent[1];
            None
        } else {
            let state = State::from_code(clock.state.into())?;
            Some(Wait { since_ns: clock.since_ns, state, spent, one_in })
        };
        totals[state::RUNNING as usize] *= u64::from(self.samples_user_mode);
        Some(Times { tid: clock.tid, opened_ns: clock.opened_ns, occasion, totals, wait })
    }
}
