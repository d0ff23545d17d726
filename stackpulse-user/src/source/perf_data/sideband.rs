//! From the records that are not samples to events.

use linux_perf_data::linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_MMAP_BUILD_ID,
};
use linux_perf_data::linux_perf_event_reader::{
    CpuMode, EventRecord, Mmap2FileId, RawData, RawEventRecord, RecordType,
};
use perf_event_open_sys::bindings::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
use stackpulse_common::FromBytes;

use super::names::Names;
use super::order::Queued;
use super::{Facts, Item, text};
use crate::model::{BuildId, Event, FileId, FileOffset, LossReason, Region, RuntimeAddress};
use crate::sys::procfs;

/// Marks samples that `perf record --filter` dropped on purpose.
const FILTERED: u16 = 1 << 15;

#[derive(Default)]
pub struct Sideband {
    pub throttles: u64,
    /// What the kernel reported while it ran.
    lost: u64,
    /// What perf 6.1 and later found in the event's own count at the end. It includes the former.
    lost_in_all: u64,
}

impl Sideband {
    /// `None` if the record is malformed.
    pub fn item(
        &mut self,
        record: &Queued,
        facts: &Facts,
        names: &mut Names,
    ) -> Option<Item<'static>> {
        let (kind, misc, mut body) = (RecordType(record.kind), record.misc, &record.body[..]);
        // The crate would panic at a build ID that is longer than its room.
        if kind == RecordType::MMAP2 && misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
            body.get(32).filter(|&&len| len <= 20)?;
        }
        let parsed = RawEventRecord::new(kind, misc, body.into(), facts.counters[0].layout).parse();
        let event = match parsed.ok()? {
            EventRecord::Mmap(map) => {
                let place = [map.address, map.length, map.page_offset];
                let region = region(place, map.path, FileId::default(), facts)?;
                return Some(mapping((map.pid, map.tid), map.cpu_mode, map.is_executable, region));
            }
            EventRecord::Mmap2(map) => {
                let place = [map.address, map.length, map.page_offset];
                let region = region(place, map.path, file_id(map.file_id), facts)?;
                let is_code = map.protection & libc::PROT_EXEC as u32 != 0;
                return Some(mapping((map.pid, map.tid), map.cpu_mode, is_code, region));
            }
            EventRecord::Comm(comm) => {
                let (pid, tid, name) = (comm.pid as u32, comm.tid as u32, comm.name.as_slice());
                names.rename(tid, &name);
                let name = text(&name);
                if comm.is_execve {
                    Event::Exec { pid, name }
                } else {
                    Event::Rename { pid, tid, name }
                }
            }
            EventRecord::Fork(fork) => {
                let (parent, pid, tid) = (fork.ppid as u32, fork.pid as u32, fork.tid as u32);
                names.fork(fork.ptid as u32, tid);
                // perf makes these up for what ran before it, and then lists all the mappings.
                if misc & PERF_RECORD_MISC_FORK_EXEC != 0 && pid == tid {
                    Event::Exec { pid, name: String::new() }
                } else {
                    Event::Fork { parent, pid, tid }
                }
            }
            EventRecord::Exit(exit) => {
                names.exit(exit.tid as u32);
                Event::Exit { pid: exit.pid as u32, tid: exit.tid as u32 }
            }
            EventRecord::Lost(lost) => {
                self.lost = self.lost.saturating_add(lost.count);
                Event::Lost { reason: LossReason::RingFull, count: lost.count }
            }
            _ if kind == RecordType::KSYMBOL => kernel_code(body)?,
            _ => {
                if kind == RecordType::LOST_SAMPLES && misc & FILTERED == 0 {
                    self.lost_in_all = self.lost_in_all.saturating_add(u64::take(&mut body)?);
                }
                self.throttles += u64::from(kind == RecordType::THROTTLE);
                return Some(Item::Other);
            }
        };
        Some(Item::Event(event))
    }

    /// At the end, and once: the losses that the kernel found no room to report.
    pub fn unreported(&mut self) -> Option<Event> {
        let count = std::mem::take(&mut self.lost_in_all).saturating_sub(self.lost);
        (count > 0).then_some(Event::Lost { reason: LossReason::RingFull, count })
    }
}

fn file_id(id: Mmap2FileId) -> FileId {
    match id {
        Mmap2FileId::BuildId(id) => {
            FileId { build_id: (!id.is_empty()).then(|| BuildId(id.into())), ..FileId::default() }
        }
        Mmap2FileId::InodeAndVersion(id) => FileId {
            device: (id.major, id.minor),
            inode: id.inode,
            generation: id.inode_generation,
            build_id: None,
        },
    }
}

fn region(
    [start, len, offset]: [u64; 3],
    path: RawData<'_>,
    mut file: FileId,
    facts: &Facts,
) -> Option<Region> {
    let path = procfs::file_path(&path.as_slice());
    file.build_id = file.build_id.or_else(|| facts.build_id(&path));
    let (start, offset) = (RuntimeAddress(start), FileOffset(offset));
    Some(Region { start, end: start.checked_add(len)?, offset, file, path })
}

fn mapping((pid, tid): (i32, i32), mode: CpuMode, is_code: bool, region: Region) -> Item<'static> {
    match mode {
        CpuMode::Kernel => Item::Event(Event::KernelMap(region)),
        CpuMode::GuestKernel | CpuMode::GuestUser => Item::Other,
        _ if is_code => Item::Event(Event::Map { pid: pid as u32, tid: tid as u32, region }),
        _ => Item::Data { pid: pid as u32, region },
    }
}

fn kernel_code(mut body: &[u8]) -> Option<Event> {
    let body = &mut body;
    let (start, len) = (RuntimeAddress(u64::take(body)?), u32::take(body)?);
    let (_kind, flags) = (u16::take(body)?, u16::take(body)?);
    let name = (u32::from(flags) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER == 0).then(|| text(body));
    Some(Event::KernelCode { start, end: start.checked_add(len.into())?, name })
}
