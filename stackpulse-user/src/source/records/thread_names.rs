//! The name of each thread. perf's samples do not carry it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

/// A thread is still sampled after its exit, so its name stays until this many more have gone.
const MAX_EXITED: usize = 4096;

pub type Comm = [u8; 16];

pub struct Thread {
    pub comm: Comm,
    /// We saw its birth, and no sample of it in user mode since.
    pub is_new: bool,
    has_exited: bool,
}

#[derive(Default)]
pub struct ThreadNames {
    threads: FxHashMap<u32, Thread>,
    exited: VecDeque<u32>,
}

fn comm(name: &[u8]) -> Comm {
    std::array::from_fn(|at| name.get(at).copied().unwrap_or(0))
}

impl ThreadNames {
    /// One that was never named is called what perf calls it.
    pub fn thread(&mut self, tid: u32) -> &mut Thread {
        self.threads.entry(tid).or_insert_with(|| {
            let name = if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32) };
            Thread { comm: comm(name.as_bytes()), is_new: false, has_exited: false }
        })
    }

    pub fn rename(&mut self, tid: u32, name: &[u8]) {
        self.threads.insert(tid, Thread { comm: comm(name), is_new: false, has_exited: false });
    }

    pub fn fork(&mut self, parent: u32, tid: u32) {
        match self.threads.get(&parent) {
            Some(&Thread { comm, .. }) => {
                self.threads.insert(tid, Thread { comm, is_new: true, has_exited: false })
            }
            None => self.threads.remove(&tid),
        };
    }

    pub fn exit(&mut self, tid: u32) {
        self.thread(tid).has_exited = true;
        self.exited.push_back(tid);
        if self.exited.len() > MAX_EXITED
            && let Some(oldest) = self.exited.pop_front()
            && self.thread(oldest).has_exited
        {
            self.threads.remove(&oldest);
        }
    }
}
