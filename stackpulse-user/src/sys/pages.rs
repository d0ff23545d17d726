//! Which of a process's pages are in memory. `tid` is any of its threads that lives.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::procfs;

/// `None` if it has no memory, or none any longer. It never waits for the process.
pub fn resident_bytes(tid: u32) -> Option<u64> {
    let text = procfs::text(format!("/proc/{tid}/statm")).ok()?;
    let pages: u64 = text.split(' ').nth(1)?.parse().ok()?;
    (pages > 0).then(|| pages * rustix::param::page_size() as u64)
}

/// <https://docs.kernel.org/admin-guide/mm/pagemap.html>
pub struct PageMap(File);

impl PageMap {
    pub fn open(tid: u32) -> std::io::Result<Self> {
        File::open(format!("/proc/{tid}/pagemap")).map(Self)
    }

    /// `None` once the process has given up its address space. It waits for that space's lock.
    pub fn is_present(&self, address: u64) -> Option<bool> {
        let (mut entry, page) = ([0; 8], address / rustix::param::page_size() as u64);
        self.0.read_exact_at(&mut entry, 8 * page).ok()?;
        Some(u64::from_ne_bytes(entry) >> 63 == 1)
    }
}
