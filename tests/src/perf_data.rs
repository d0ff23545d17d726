//! Writes the perf.data streams that the tests' own perf cannot record.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// `IP`, `TID`, `TIME`, `CALLCHAIN`, `REGS_USER` and `STACK_USER`.
const SAMPLE_TYPE: u64 = 0x3027;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const KERNEL: u16 = 1;
const USER: u16 = 2;

/// A recording of `cpu-clock`, in perf's pipe form.
pub struct PerfData {
    bytes: Vec<u8>,
    time_ns: u64,
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn padded(text: &[u8]) -> Vec<u8> {
    [text, &[0; 8][text.len() % 8..]].concat()
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl PerfData {
    /// `arch` is as `uname -m` has it, and `registers` has a bit for each one that samples hold.
    pub fn new(arch: &str, registers: u64) -> Self {
        let mut data = Self { bytes: [*b"PERFILE2", 16_u64.to_le_bytes()].concat(), time_ns: 0 };
        let start = [pair(1, 96), 0, 1_000_000, SAMPLE_TYPE, 0, SAMPLE_ID_ALL];
        data.record(64, 0, &[words(&start), words(&[0, 0, 0, 0, registers, 8192])].concat());
        data.feature(6, arch);
        data
    }

    /// Names the recorded host. It must come before the other records.
    pub fn host(&mut self, name: &str) -> &mut Self {
        self.feature(3, name)
    }

    fn feature(&mut self, number: u64, text: &str) -> &mut Self {
        let len = (text.len() as u32).to_le_bytes();
        self.record(80, 0, &padded(&[&words(&[number]), &len[..], text.as_bytes()].concat()))
    }

    /// Adds any record.
    pub fn record(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        self.bytes.extend(words(&[pair(kind, u32::from(misc) | (body.len() as u32 + 8) << 16)]));
        self.bytes.extend(body);
        self
    }

    fn event(&mut self, kind: u32, misc: u16, head: &[u64], text: Option<&[u8]>) -> &mut Self {
        let parts = [words(head), text.map(padded).unwrap_or_default(), words(&[0, self.time_ns])];
        self.record(kind, misc, &parts.concat())
    }

    /// Sets the time of what follows.
    pub fn at(&mut self, time_ns: u64) -> &mut Self {
        self.time_ns = time_ns;
        self
    }

    /// A process starts a program.
    pub fn exec(&mut self, pid: u32, name: &str) -> &mut Self {
        self.event(3, 1 << 13, &[pair(pid, pid)], Some(name.as_bytes()))
    }

    /// A process is born.
    pub fn fork(&mut self, parent: u32, pid: u32) -> &mut Self {
        self.event(7, 0, &[pair(pid, parent), pair(pid, parent), self.time_ns], None)
    }

    /// Samples were lost.
    pub fn lost(&mut self, count: u64) -> &mut Self {
        self.event(2, 0, &[0, count], None)
    }

    /// Code is mapped, in the oldest form of record. The pid -1 is the kernel.
    pub fn map(&mut self, pid: u32, range: Range<u64>, offset: u64, path: &Path) -> &mut Self {
        let head = [pair(pid, pid), range.start, range.end - range.start, offset];
        let mode = if pid == u32::MAX { KERNEL } else { USER };
        self.event(1, mode, &head, Some(path.as_os_str().as_bytes()))
    }

    /// The kernel's core is mapped, as `perf record --buildid-mmap` tells it.
    pub fn map_kernel(&mut self, range: Range<u64>, build_id: [u8; 20]) -> &mut Self {
        const HAS_BUILD_ID: u16 = 1 << 14;
        let place = words(&[u64::MAX, range.start, range.end - range.start, range.start]);
        let (access, name) = (words(&[pair(5, 0)]), padded(b"[kernel.kallsyms]_text"));
        let parts =
            [&place[..], &[20, 0, 0, 0], &build_id, &access, &name, &words(&[0, self.time_ns])];
        self.record(10, KERNEL | HAS_BUILD_ID, &parts.concat())
    }

    /// A sample of a kernel thread.
    pub fn kernel_sample(&mut self, pid: u32, chain: &[u64]) -> &mut Self {
        let head =
            [chain[0], pair(pid, pid), self.time_ns, chain.len() as u64 + 1, -128_i64 as u64];
        self.record(9, KERNEL, &words(&[&head[..], chain, &[0, 0]].concat()))
    }

    /// A sample in user mode. `abi` is 1 for 32 bits and 2 for 64, and `registers` are in perf's order.
    pub fn sample(&mut self, pid: u32, abi: u64, registers: &[u64], stack: &[u64]) -> &mut Self {
        let (head, len) = ([0, pair(pid, pid), self.time_ns, 0, abi], 8 * stack.len() as u64);
        self.record(9, USER, &words(&[&head[..], registers, &[len + 8], stack, &[0, len]].concat()))
    }

    /// Writes the file.
    pub fn save(&self, path: &Path) {
        std::fs::write(path, &self.bytes).expect("a writable folder");
    }
}
