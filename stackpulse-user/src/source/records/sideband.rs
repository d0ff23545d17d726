//! The records that are not samples.

use perf_event_open_sys::bindings as abi;
use stackpulse_common::FromBytes;

use super::layout::Layout;
use super::record::Record;
use crate::model::{BuildId, Event, FileId, FileOffset, Region, RuntimeAddress, until_nul};
use crate::sys::procfs;

#[derive(Debug, PartialEq, Eq)]
pub enum Sideband<'a> {
    Map {
        pid: u32,
        tid: u32,
        is_code: bool,
        region: Region,
    },
    Comm {
        pid: u32,
        tid: u32,
        is_exec: bool,
        name: &'a [u8],
    },
    Fork {
        parent: u32,
        parent_tid: u32,
        pid: u32,
        tid: u32,
    },
    Exit {
        pid: u32,
        tid: u32,
    },
    /// The ring had no room for this many records.
    Lost(u64),
    LostSamples(u64),
    /// The kernel has paused the event, because it fires too often.
    Throttle {
        time_ns: u64,
    },
    Unthrottle {
        time_ns: u64,
    },
    /// Generated code has come, or with no name has gone.
    Ksymbol {
        start: RuntimeAddress,
        end: RuntimeAddress,
        name: Option<&'a [u8]>,
    },
    /// A kind that we have no use for.
    Other,
}

impl<'a> Sideband<'a> {
    pub fn parse(record: &Record<'a>, layout: &Layout) -> Option<Self> {
        let body = &mut { record.body };
        Some(match record.kind {
            abi::PERF_RECORD_MMAP | abi::PERF_RECORD_MMAP2 => return Self::map(record, layout),
            abi::PERF_RECORD_COMM => {
                let [pid, tid] = <[u32; 2]>::take(body)?;
                let is_exec = record.has_flag(abi::PERF_RECORD_MISC_COMM_EXEC);
                Self::Comm { pid, tid, is_exec, name: until_nul(body) }
            }
            abi::PERF_RECORD_FORK => {
                let [pid, parent, tid, parent_tid] = <[u32; 4]>::take(body)?;
                Self::Fork { parent, parent_tid, pid, tid }
            }
            abi::PERF_RECORD_EXIT => {
                let [pid, _parent, tid, _parent_tid] = <[u32; 4]>::take(body)?;
                Self::Exit { pid, tid }
            }
            abi::PERF_RECORD_LOST => {
                let [_id, count] = <[u64; 2]>::take(body)?;
                Self::Lost(count)
            }
            abi::PERF_RECORD_LOST_SAMPLES => Self::LostSamples(u64::take(body)?),
            abi::PERF_RECORD_THROTTLE => Self::Throttle { time_ns: u64::take(body)? },
            abi::PERF_RECORD_UNTHROTTLE => Self::Unthrottle { time_ns: u64::take(body)? },
            abi::PERF_RECORD_KSYMBOL => {
                let (start, len) = (RuntimeAddress(u64::take(body)?), u32::take(body)?);
                let [_kind, flags] = <[u16; 2]>::take(body)?;
                let is_new = u32::from(flags) & abi::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER == 0;
                let name = is_new.then(|| until_nul(body));
                Self::Ksymbol { start, end: start.checked_add(len.into())?, name }
            }
            _ => Self::Other,
        })
    }

    fn map(record: &Record<'a>, layout: &Layout) -> Option<Self> {
        let body = &mut { record.body };
        let ([pid, tid], [start, len, offset]) = (<[u32; 2]>::take(body)?, <[u64; 3]>::take(body)?);
        let (file, is_code) = if record.kind == abi::PERF_RECORD_MMAP {
            (FileId::default(), !record.has_flag(abi::PERF_RECORD_MISC_MMAP_DATA))
        } else {
            let by_id = layout.build_id && record.has_flag(abi::PERF_RECORD_MISC_MMAP_BUILD_ID);
            let file = if by_id { file_by_build_id(body) } else { file_by_inode(body) }?;
            let [protection, _flags] = <[u32; 2]>::take(body)?;
            (file, protection & libc::PROT_EXEC as u32 != 0)
        };
        let (start, path) = (RuntimeAddress(start), procfs::file_path(until_nul(body)));
        let end = start.checked_add(len)?;
        let region = Region { start, end, offset: FileOffset(offset), file, path };
        Some(Self::Map { pid, tid, is_code, region })
    }

    /// What it means for the processes or the kernel's code. Sources count losses in their own ways.
    pub fn into_event(self) -> Option<Event> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
        Some(match self {
            Self::Map { pid, tid, is_code: true, region } => Event::Map { pid, tid, region },
            Self::Comm { pid, is_exec: true, name, .. } => Event::Exec { pid, name: text(name) },
            Self::Comm { pid, tid, name, .. } => Event::Rename { pid, tid, name: text(name) },
            Self::Fork { parent, pid, tid, .. } => Event::Fork { parent, pid, tid },
            Self::Exit { pid, tid } => Event::Exit { pid, tid },
            Self::Ksymbol { start, end, name } => {
                Event::KernelCode { start, end, name: name.map(text) }
            }
            _ => return None,
        })
    }
}

fn file_by_inode(body: &mut &[u8]) -> Option<FileId> {
    let (device, [inode, generation]) = (<[u32; 2]>::take(body)?, <[u64; 2]>::take(body)?);
    Some(FileId { device: device.into(), inode, generation, build_id: None })
}

fn file_by_build_id(body: &mut &[u8]) -> Option<FileId> {
    let [len, _, _, _, room @ ..] = <[u8; 24]>::take(body)?;
    let id = room.get(..len.into())?;
    Some(FileId { build_id: (len > 0).then(|| BuildId(id.into())), ..FileId::default() })
}
