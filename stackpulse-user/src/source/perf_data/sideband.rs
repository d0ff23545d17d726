//! What the records that are not samples mean in a perf.data.

use perf_event_open_sys::bindings::PERF_RECORD_MISC_FORK_EXEC;

use super::facts::Facts;
use super::item::Item;
use crate::model::{Event, LossReason};
use crate::source::records::{CpuMode, Record, Sideband, ThreadNames};

/// Marks samples that `perf record --filter` dropped on purpose.
const FILTERED: u32 = 1 << 15;

#[derive(Default)]
pub struct Translator {
    pub throttles: u64,
    /// What the kernel reported while it ran.
    lost: u64,
    /// What perf 6.1 and later found in the event's own count at the end. It includes the former.
    lost_in_all: u64,
}

impl Translator {
    /// `None` if the record is malformed.
    pub fn item(
        &mut self,
        record: &Record<'_>,
        facts: &Facts,
        names: &mut ThreadNames,
    ) -> Option<Item<'static>> {
        let parsed = Sideband::parse(record, &facts.counters[0].layout)?;
        match parsed {
            Sideband::Map { pid, tid, is_code, mut region } => {
                region.file.build_id =
                    region.file.build_id.or_else(|| facts.build_id(&region.path));
                return Some(match record.cpu_mode() {
                    CpuMode::Kernel => Item::Event(Event::KernelMap(region)),
                    CpuMode::Guest => Item::Other,
                    _ if is_code => Item::Event(Event::Map { pid, tid, region }),
                    _ => Item::Data { pid, region },
                });
            }
            Sideband::Comm { tid, name, .. } => names.rename(tid, name),
            Sideband::Fork { parent_tid, pid, tid, .. } => {
                names.fork(parent_tid, tid);
                // perf makes these up for what ran before it, and then lists all the mappings.
                if record.has_flag(PERF_RECORD_MISC_FORK_EXEC) && pid == tid {
                    return Some(Item::Event(Event::Exec { pid, name: String::new() }));
                }
            }
            Sideband::Exit { tid, .. } => names.exit(tid),
            Sideband::Lost(count) => {
                self.lost = self.lost.saturating_add(count);
                return Some(Item::Event(Event::Lost { reason: LossReason::RingFull, count }));
            }
            Sideband::LostSamples(count) if !record.has_flag(FILTERED) => {
                self.lost_in_all = self.lost_in_all.saturating_add(count);
            }
            Sideband::Throttle { .. } => self.throttles += 1,
            _ => {}
        }
        Some(parsed.into_event().map_or(Item::Other, Item::Event))
    }

    /// At the end, and once: the losses that the kernel found no room to report.
    pub fn unreported(&mut self) -> Option<Event> {
        let count = std::mem::take(&mut self.lost_in_all).saturating_sub(self.lost);
        (count > 0).then_some(Event::Lost { reason: LossReason::RingFull, count })
    }
}
