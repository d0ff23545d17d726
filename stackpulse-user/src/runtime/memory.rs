//! Typed reads of a target's memory, for one job of a worker.
//!
//! A runtime's objects lie close together, so whole pages are read and kept until the job ends. Every
//! pointer and length comes from the target, so the job has a budget, which ends any loop over them.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

use super::target::Target;

/// No real page is smaller, so one of these is readable whole or not at all.
const PAGE: usize = 4096;
/// What a job may read, unless it says otherwise.
const BUDGET: usize = 16 << 20;
/// What each read takes from the budget at least, even if its page is at hand.
const LEAST_COST: usize = 8;

/// Each read gives `None` where the memory cannot be read, and after the budget is spent.
pub struct Memory<'a> {
    target: &'a dyn Target,
    /// By their numbers. An unreadable one is empty.
    pages: RefCell<FxHashMap<u64, Vec<u8>>>,
    budget: Cell<usize>,
}

#[allow(dead_code, reason = "not every width is needed on every architecture")]
impl<'a> Memory<'a> {
    pub fn new(target: &'a dyn Target) -> Self {
        Self::with_budget(target, BUDGET)
    }

    pub fn with_budget(target: &'a dyn Target, bytes: usize) -> Self {
        Self { target, pages: RefCell::default(), budget: Cell::new(bytes) }
    }

    pub fn u8(&self, address: u64) -> Option<u8> {
        self.array(address).map(u8::from_le_bytes)
    }

    pub fn u16(&self, address: u64) -> Option<u16> {
        self.array(address).map(u16::from_le_bytes)
    }

    pub fn u32(&self, address: u64) -> Option<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    pub fn i32(&self, address: u64) -> Option<i32> {
        self.array(address).map(i32::from_le_bytes)
    }

    pub fn u64(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_le_bytes)
    }

    /// An unsigned number of `width` bytes, 8 at most.
    pub fn uint(&self, address: u64, width: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.fill(address, bytes.get_mut(..width)?)?;
        Some(u64::from_le_bytes(bytes))
    }

    /// All of the `len` bytes.
    pub fn bytes(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        self.spend(len)?;
        if len > PAGE {
            address.checked_add(len as u64)?;
            return Some(self.target.read(address, len)).filter(|bytes| bytes.len() == len);
        }
        let mut bytes = vec![0; len];
        self.fill(address, &mut bytes).map(|()| bytes)
    }

    /// The text before a NUL, if that comes within `max_len` bytes.
    pub fn c_string(&self, address: u64, max_len: usize) -> Option<String> {
        let mut text = Vec::new();
        while text.len() <= max_len {
            let next = address.checked_add(text.len() as u64)?;
            let is_whole = self.with_rest_of_page(next, |rest| {
                let end = rest.iter().position(|&byte| byte == 0);
                text.extend(&rest[..end.unwrap_or(rest.len())]);
                end.is_some()
            })?;
            if is_whole && text.len() <= max_len {
                self.spend(text.len())?;
                return Some(String::from_utf8_lossy(&text).into());
            }
        }
        None
    }

    fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(address, &mut bytes).map(|()| bytes)
    }

    fn fill(&self, address: u64, out: &mut [u8]) -> Option<()> {
        let mut done = 0;
        while done < out.len() {
            done += self.with_rest_of_page(address.checked_add(done as u64)?, |rest| {
                let len = rest.len().min(out.len() - done);
                out[done..done + len].copy_from_slice(&rest[..len]);
                len
            })?;
        }
        Some(())
    }

    /// `take` gets one byte at least.
    fn with_rest_of_page<T>(&self, address: u64, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let (number, offset) = (address / PAGE as u64, address as usize % PAGE);
        let mut pages = self.pages.borrow_mut();
        self.spend(if pages.contains_key(&number) { LEAST_COST } else { PAGE })?;
        let page =
            pages.entry(number).or_insert_with(|| self.target.read(number * PAGE as u64, PAGE));
        page.get(offset..).filter(|rest| !rest.is_empty()).map(take)
    }

    fn spend(&self, bytes: usize) -> Option<()> {
        self.budget.get().checked_sub(bytes).map(|left| self.budget.set(left))
    }
}

#[cfg(test)]
mod tests {
    use super::super::target::FakeTarget;
    use super::*;

    const START: u64 = 0x7000;

    #[test]
    fn reads_cross_pages_and_end_with_the_mapping() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bytes: Vec<u8> = (0..3 * PAGE).map(|_| rng.u8(..)).collect();
        let target = FakeTarget(vec![(START, bytes.clone())]);
        for _ in 0..2000 {
            let (offset, len) = (rng.usize(..=bytes.len()), rng.usize(1..2 * PAGE));
            let (memory, address) = (Memory::new(&target), START + offset as u64);
            assert_eq!(memory.bytes(address, len).as_deref(), bytes.get(offset..offset + len));
            let word = bytes[offset..].first_chunk().copied().map(u64::from_le_bytes);
            assert_eq!(memory.u64(address), word);
            let end = bytes[offset..].iter().position(|&byte| byte == 0).filter(|&end| end <= 200);
            let text = end.map(|end| String::from_utf8_lossy(&bytes[offset..][..end]).into_owned());
            assert_eq!(memory.c_string(address, 200), text);
        }
        let memory = Memory::new(&target);
        assert_eq!((memory.u64(u64::MAX - 3), memory.uint(START, 9)), (None, None));
        assert_eq!(memory.bytes(START, usize::MAX), None);
    }

    #[test]
    fn a_list_that_leads_to_itself_ends() {
        let target = FakeTarget(vec![(START, START.to_le_bytes().into())]);
        let memory = Memory::with_budget(&target, 2 * PAGE);
        let links = std::iter::successors(Some(START), |&link| memory.u64(link)).count();
        assert_eq!(links, 2 + PAGE / LEAST_COST);
    }
}
