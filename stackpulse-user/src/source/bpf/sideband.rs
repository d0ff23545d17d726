//! From perf's records to events. `linux/perf_event.h` has their layouts.

use perf_event_open_sys::bindings as abi;
use stackpulse_common::FromBytes;

use crate::model::{Event, FileId, FileOffset, LossReason, Region, RuntimeAddress, until_nul};
use crate::sys::{perf, perf_record, procfs};

pub struct Reader {
    ring: perf::Sideband,
    buffer: Vec<u8>,
    pub period_ns: u64,
    throttled_at: Option<u64>,
}

impl Reader {
    pub fn new(ring: perf::Sideband, period_ns: u64) -> Self {
        Self { ring, buffer: Vec::new(), period_ns, throttled_at: None }
    }

    pub fn read(&mut self, now: u64, events: &mut Vec<(u64, Event)>) {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        let was_full = self.ring.read(&mut buffer);
        let (mut rest, known) = (&buffer[..], events.len());
        while let Some((kind, misc, body)) = split(&mut rest) {
            events.extend(self.event(kind, misc, body));
        }
        if was_full {
            let since = events[known..].last().map_or(now, |&(time_ns, _)| time_ns);
            events.push((since, Event::Lost { reason: LossReason::Sideband, count: 0 }));
        }
        self.buffer = buffer;
    }

    fn event(&mut self, kind: u32, misc: u32, mut body: &[u8]) -> Option<(u64, Event)> {
        let body = &mut body;
        if kind == abi::PERF_RECORD_THROTTLE {
            self.throttled_at = u64::take(body);
            return None;
        }
        if kind == abi::PERF_RECORD_UNTHROTTLE {
            let time_ns = u64::take(body)?;
            let count = time_ns.saturating_sub(self.throttled_at.take()?) / self.period_ns;
            return Some((time_ns, Event::Lost { reason: LossReason::Throttled, count }));
        }
        let time_ns = u64::from_ne_bytes(*perf_record::trimmed(kind, body, 8).last_chunk()?);
        let event = match kind {
            abi::PERF_RECORD_MMAP2 => {
                let (pid, tid) = (u32::take(body)?, u32::take(body)?);
                let (start, len, offset) = (u64::take(body)?, u64::take(body)?, u64::take(body)?);
                let device = (u32::take(body)?, u32::take(body)?);
                let file = FileId {
                    device,
                    inode: u64::take(body)?,
                    generation: u64::take(body)?,
                    build_id: None,
                };
                let path = procfs::file_path(until_nul(body.get(8..)?));
                Event::Map {
                    pid,
                    tid,
                    region: Region {
                        start: RuntimeAddress(start),
                        end: RuntimeAddress(start).checked_add(len)?,
                        offset: FileOffset(offset),
                        file,
                        path,
                    },
                }
            }
            abi::PERF_RECORD_COMM => {
                let (pid, tid) = (u32::take(body)?, u32::take(body)?);
                let name = String::from_utf8_lossy(until_nul(body)).into();
                if misc & abi::PERF_RECORD_MISC_COMM_EXEC == 0 {
                    Event::Rename { pid, tid, name }
                } else {
                    Event::Exec { pid, name }
                }
            }
            abi::PERF_RECORD_FORK | abi::PERF_RECORD_EXIT => {
                let (pid, parent, tid) = (u32::take(body)?, u32::take(body)?, u32::take(body)?);
                if kind == abi::PERF_RECORD_FORK {
                    Event::Fork { parent, pid, tid }
                } else {
                    Event::Exit { pid, tid }
                }
            }
            // A clock's own records carry no time, and this one may come before any of them.
            abi::PERF_RECORD_LOST => {
                let count = u64::take(&mut body.get(8..)?)?;
                return Some((0, Event::Lost { reason: LossReason::Sideband, count }));
            }
            abi::PERF_RECORD_KSYMBOL => {
                let (start, len) = (RuntimeAddress(u64::take(body)?), u32::take(body)?);
                let (_kind, flags) = (u16::take(body)?, u16::take(body)?);
                let is_new = u32::from(flags) & abi::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER == 0;
                let name = is_new.then(|| String::from_utf8_lossy(until_nul(body)).into());
                Event::KernelCode { start, end: start.checked_add(len.into())?, name }
            }
            _ => return None,
        };
        Some((time_ns, event))
    }
}

/// Takes a record's type, flags and body off the front of `bytes`.
fn split<'a>(bytes: &mut &'a [u8]) -> Option<(u32, u32, &'a [u8])> {
    let (kind, misc, len) = (u32::take(bytes)?, u16::take(bytes)?, u16::take(bytes)?);
    Some((kind, misc.into(), bytes.split_off(..usize::from(len).checked_sub(8)?)?))
}

#[cfg(test)]
mod tests {
    use stackpulse_common::config::Config;

    use super::super::loader::Loader;
    use super::*;
    use crate::sys::btf::Btf;
    use crate::sys::clock;

    #[test]
    fn kernel_code_has_its_time_for_every_listener() {
        let mut cpus = rustix::thread::CpuSet::new();
        let cpu = rustix::thread::sched_getcpu();
        cpus.set(cpu);
        rustix::thread::sched_setaffinity(None, &cpus).unwrap();
        let before = clock::monotonic();
        let readers = [(); 3].map(|()| Reader::new(perf::Sideband::open(cpu as u32).unwrap(), 1));
        let loader = Loader::new(&Config::default(), 1, false).unwrap();
        let _program = loader.program("on_module_load", &Btf::of_kernel().unwrap()).unwrap();
        for mut reader in readers {
            let mut events = Vec::new();
            reader.read(0, &mut events);
            events.retain(|(_, event)| matches!(event, Event::KernelCode { .. }));
            assert!(!events.is_empty());
            let meanwhile = before..=clock::monotonic();
            assert!(events.iter().all(|(time_ns, _)| meanwhile.contains(time_ns)));
        }
    }
}
