//! Joins the two records of a wait: the user stack, which is copied as the wait begins, and the
//! report with the kernel stack and the thread's clock, which comes when it ends or is scanned. The
//! user stack of a long wait can also follow its report.

use rustc_hash::FxHashMap;
use stackpulse_common::FromBytes;
use stackpulse_common::record::{RecordHead, SampleFlags, SampleHead, kind};
use stackpulse_common::wait::{Clock, Report, occasion, state, user_stack};

use super::interface::Output;
use crate::model::{Detail, Event, LabelSet, LossReason, Occasion, State, Times, Wait, lock};
use crate::source::bpf::parse::{SampleMeta, stack_pointer};
use crate::source::bpf::rings::Record;

/// Bounds the stacks whose threads have yet to wake. Thread scans make up for those left out.
const MAX_HELD_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct WaitRecords {
    /// By thread: the record that a hook wrote as the wait began.
    held: FxHashMap<u32, Vec<u64>>,
    held_bytes: usize,
    /// The last thread whose stack a scan has copied, and that record. Its report comes next.
    scanned: Option<(u32, Vec<u64>)>,
    /// By thread. Each is here for the moment that its thread takes to reach the next tracepoint.
    late: FxHashMap<u32, LateWait>,
}

struct LateWait {
    time_ns: u64,
    times: Times,
    /// As [`Report::place`].
    place: u64,
    kernel: Vec<u64>,
}

impl WaitRecords {
    /// BPF writes no record that is too short for its kind.
    pub fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) -> Option<()> {
        let mut body = record.bytes;
        let head = RecordHead::take(&mut body)?;
        if record.kind != kind::REPORT {
            let sample = SampleHead::take(&mut body)?;
            self.join_late(&sample, record, output);
            if record.kind == kind::WAITING {
                self.hold(sample.tid, record);
            }
            return Some(());
        }
        let (report, time_ns) = (Report::take(&mut body)?, record.time_ns);
        let (times, kernel) = (times(&report, head.time_ns)?, bytemuck::try_cast_slice(body).ok()?);
        // This report's totals hold that wait, so it can wait for its stack no longer.
        if let Some(late) = self.late.remove(&times.tid) {
            deliver(late.time_ns, late.times, None, output);
        }
        if report.user_stack == user_stack::LATER {
            let (place, kernel) = (report.place, Vec::from(kernel));
            self.late.insert(times.tid, LateWait { time_ns, times, place, kernel });
            return Some(());
        }
        let has_stack = report.user_stack == user_stack::EARLIER;
        let mut user = None;
        if has_stack || times.occasion == Occasion::End {
            user = self.release(times.tid);
        }
        if record.cpu.is_none() {
            user = self.scanned.take().filter(|(tid, _)| *tid == times.tid).map(|(_, words)| words);
        }
        let user = user.as_deref().filter(|_| has_stack).map(bytemuck::cast_slice);
        deliver(time_ns, times, user.map(|user| (user, kernel)), output);
        Some(())
    }

    /// Passes on the wait that the thread has come out of, if that lacks its user stack.
    fn join_late(&mut self, sample: &SampleHead, record: Record<'_>, output: &mut Output<'_>) {
        let Some(late) = self.late.remove(&sample.tid) else { return };
        let [.., pc] = sample.registers;
        let is_in_place = stack_pointer(sample).wrapping_add(pc) == late.place;
        // A thread of the kernel has no user stack that could change.
        let is_same = is_in_place || !sample.flags.contains(SampleFlags::USER);
        if !is_same {
            output
                .consumer
                .event(late.time_ns, Event::Lost { reason: LossReason::Changed, count: 1 });
        }
        deliver(late.time_ns, late.times, is_same.then_some((record.bytes, &late.kernel)), output);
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
}

/// `stack` is the record of the user stack, and the kernel's addresses.
fn deliver(time_ns: u64, times: Times, stack: Option<(&[u8], &[u64])>, output: &mut Output<'_>) {
    if let Some(((user, kernel), Wait { state, futex, .. })) = stack.zip(times.wait) {
        let futex = futex.map(|futex| futex.address);
        let label = |address: u64| LabelSet::from_iter([(lock::FUTEX, format!("{address:#x}"))]);
        let labels = futex.map(label);
        let (detail, kernel) =
            (Detail { labels: labels.as_ref(), futex, ..Detail::NONE }, Some(kernel));
        let meta =
            SampleMeta { state, detail, kernel, ..SampleMeta::running(time_ns, times.cpu, 0) };
        output.sample(user, meta);
    }
    output.consumer.event(time_ns, Event::Times(times));
}

fn times(report: &Report, time_ns: u64) -> Option<Times> {
    let Report { clock, comm, cgroup, cpu, occasion, futex, .. } = *report;
    let one_in = match occasion {
        occasion::SWITCHED_IN => clock.one_in,
        _ => (report.user_stack != user_stack::NONE || clock.seen_ns == clock.since_ns).into(),
    };
    let occasion = match occasion {
        occasion::SWITCHED_IN | occasion::LONG_WAIT => Occasion::Wait,
        occasion::POLLED => Occasion::Poll,
        _ => Occasion::End,
    };
    let Clock { pid, tid, opened_ns, since_ns, mut totals, mut by_chance, .. } = clock;
    let (spent, running) = (clock.interval(time_ns), state::RUNNING as usize);
    let wait = if clock.state == state::RUNNING {
        totals[running] += spent[0] + spent[1];
        None
    } else {
        let (state, is_throttled) =
            (State::from_code(clock.state.into())?, report.is_throttled != 0);
        let futex = Some(futex).filter(|futex| futex.address != 0);
        Some(Wait { since_ns, state, spent, one_in, is_throttled, futex })
    };
    // The timer's samples stand for all of it.
    by_chance[running] = totals[running];
    let comm = bytemuck::cast(comm);
    Some(Times { pid, tid, comm, cgroup, cpu, opened_ns, occasion, totals, by_chance, wait })
}
