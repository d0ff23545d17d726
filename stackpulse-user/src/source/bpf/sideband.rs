//! The events in one CPU's perf ring.

use crate::model::{Event, LossReason};
use crate::source::records::{Layout, Record, Sideband};
use crate::sys::perf;

const LAYOUT: Layout = Layout::SIDEBAND;

pub struct Reader {
    ring: perf::Sideband,
    buffer: Vec<u8>,
    throttled_at: Option<u64>,
}

impl Reader {
    pub fn new(ring: perf::Sideband) -> Self {
        Self { ring, buffer: Vec::new(), throttled_at: None }
    }

    pub fn is_alive(&self) -> bool {
        self.ring.is_alive()
    }

    pub fn read(&mut self, now: u64, period_ns: u64, events: &mut Vec<(u64, Event)>) {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        let was_full = self.ring.read(&mut buffer);
        let (mut rest, known) = (&buffer[..], events.len());
        while let Some(record) = Record::take(&mut rest) {
            events.extend(self.event(&record, period_ns));
        }
        if was_full {
            let since = events[known..].last().map_or(now, |&(time_ns, _)| time_ns);
            events.push((since, Event::Lost { reason: LossReason::Sideband, count: 0 }));
        }
        self.buffer = buffer;
    }

    fn event(&mut self, record: &Record<'_>, period_ns: u64) -> Option<(u64, Event)> {
        match Sideband::parse(record, &LAYOUT)? {
            Sideband::Throttle { time_ns } => {
                self.throttled_at = Some(time_ns);
                None
            }
            Sideband::Unthrottle { time_ns } => {
                let count = time_ns.saturating_sub(self.throttled_at.take()?) / period_ns;
                Some((time_ns, Event::Lost { reason: LossReason::Throttled, count }))
            }
            // A clock writes to this ring too, with no trailer, and this record may be one of its own.
            Sideband::Lost(count) => Some((0, Event::Lost { reason: LossReason::Sideband, count })),
            other => LAYOUT.time_ns(record).zip(other.into_event()),
        }
    }
}

#[cfg(test)]
mod privileged {
    use stackpulse_common::config::Config;

    use super::*;
    use crate::sys::clock;

    #[test]
    fn kernel_code_has_its_time_for_every_listener() {
        let mut cpus = rustix::thread::CpuSet::new();
        let cpu = rustix::thread::sched_getcpu();
        cpus.set(cpu);
        rustix::thread::sched_setaffinity(None, &cpus).unwrap();
        let before = clock::monotonic();
        let readers = [(); 3].map(|()| Reader::new(perf::Sideband::open(cpu as u32).unwrap()));
        let kind = aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT;
        let _program =
            super::super::privileged::load("on_module_load", kind, &Config::default()).unwrap();
        for mut reader in readers {
            let mut events = Vec::new();
            reader.read(0, 1, &mut events);
            events.retain(|(_, event)| matches!(event, Event::KernelCode { .. }));
            assert!(!events.is_empty());
            let meanwhile = before..=clock::monotonic();
            assert!(events.iter().all(|(time_ns, _)| meanwhile.contains(time_ns)));
        }
    }
}
