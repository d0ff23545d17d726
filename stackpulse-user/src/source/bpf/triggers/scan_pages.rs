//! Fetches the pages that the legacy object's thread scan asks for. [`ScanPages`] has the protocol.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use stackpulse_common::legacy::{PAGE_SLOTS, PROBES, PageCopy, ScanPages, page_slot};
use stackpulse_common::stack_hint::PAGE;

use crate::sys::shared::Shared;

/// For one thread. Each fetch repeats the sample so far, so their cost grows with the square.
const MAX_FETCHES: usize = PAGE_SLOTS / 4;

pub struct PageFetcher {
    /// A [`ScanPages`].
    table: Arc<Shared>,
    visit: u64,
    /// The visited thread's memory, unless it may not be read.
    memory: Option<File>,
    /// BPF reads them where they are.
    copies: Vec<Vec<u8>>,
}

impl PageFetcher {
    /// For one scan.
    pub fn new(table: Arc<Shared>) -> Self {
        table.word(offset_of!(ScanPages, tid)).store(0, Relaxed);
        table.word(offset_of!(ScanPages, wanted_len)).store(0, Relaxed);
        Self { table, visit: 0, memory: None, copies: Vec::new() }
    }

    /// Returns whether the scan had stopped for a page. It may block.
    pub fn fetch_wanted(&mut self) -> bool {
        let field = |offset| self.table.word(offset);
        let wanted_len = field(offset_of!(ScanPages, wanted_len)).swap(0, Relaxed);
        if wanted_len == 0 {
            return false;
        }
        let [visit, tid, page] = [
            offset_of!(ScanPages, visit),
            offset_of!(ScanPages, tid),
            offset_of!(ScanPages, wanted_page),
        ]
        .map(|offset| field(offset).load(Relaxed));
        if visit != self.visit {
            (self.visit, self.memory) = (visit, File::open(format!("/proc/{tid}/mem")).ok());
            self.copies.clear();
        }
        let starts = (0..PROBES).map(|probe| {
            offset_of!(ScanPages, copies) + page_slot(page, probe) * size_of::<PageCopy>()
        });
        let mut free = starts.filter(|start| {
            field(start + offset_of!(PageCopy, visit)).load(Relaxed) != visit
                || field(start + offset_of!(PageCopy, page)).load(Relaxed) == page
        });
        let (Some(start), Some(memory), ..MAX_FETCHES) =
            (free.next(), &self.memory, self.copies.len())
        else {
            field(offset_of!(ScanPages, refused_visit)).store(visit, Relaxed);
            return true;
        };
        let mut bytes = vec![0; wanted_len.next_multiple_of(PAGE) as usize];
        let len = memory.read_at(&mut bytes, page).unwrap_or(0);
        for (offset, value) in [
            (offset_of!(PageCopy, visit), visit),
            (offset_of!(PageCopy, page), page),
            (offset_of!(PageCopy, wanted_len), bytes.len() as u64),
            (offset_of!(PageCopy, len), len as u64),
            (offset_of!(PageCopy, local), bytes.as_ptr() as u64),
        ] {
            field(start + offset).store(value, Relaxed);
        }
        self.copies.push(bytes);
        true
    }
}
