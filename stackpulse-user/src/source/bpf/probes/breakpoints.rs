//! Which processes have which probes.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use crate::sys::procfs;
use crate::sys::uprobe::{Host, Uprobe};

/// One thread's events serve its whole process. The others get theirs so that their forks are
/// followed at once, and so that the probes outlive the first; up to this many for a process.
const EVENTS_OF_PROCESS: usize = 1024;
/// Stands for all processes.
pub const EVERYONE: u32 = 0;

/// A probe, and its place among all.
#[derive(Clone, Copy)]
pub struct Numbered {
    pub number: usize,
    pub probe: Uprobe,
    /// Planting must be quick, so one thread will do.
    pub is_switched: bool,
}

#[derive(Default)]
struct Process {
    events: Vec<(usize, OwnedFd)>,
    /// Those that newer ones have replaced: since the last sweep, and before it.
    replaced: [Vec<(usize, OwnedFd)>; 2],
    /// It was gone at the last sweep.
    is_gone: bool,
}

impl Process {
    /// The probe's old events stay for two sweeps, since a new child may have only what it inherited from them.
    fn replace(&mut self, number: usize, events: Vec<OwnedFd>) {
        if !events.is_empty() {
            self.replaced[0].extend(self.events.extract_if(.., |it| it.0 == number));
            self.events.extend(events.into_iter().map(|event| (number, event)));
        }
    }

    /// Both return how many events they have closed.
    fn remove(&mut self, is_unwanted: impl Fn(usize) -> bool) -> usize {
        let lists = self.replaced.iter_mut().chain([&mut self.events]);
        lists.map(|events| events.extract_if(.., |it| is_unwanted(it.0)).count()).sum()
    }

    fn sweep(&mut self) -> usize {
        self.replaced.swap(0, 1);
        std::mem::take(&mut self.replaced[0]).len()
    }
}

pub struct Breakpoints {
    processes: BTreeMap<u32, Process>,
    with_children: bool,
    /// How many more descriptors we may take.
    room: usize,
}

impl Breakpoints {
    pub fn new(with_children: bool) -> Self {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        let room = (limit.unwrap_or(u64::MAX) / 2).min(1 << 16) as usize;
        Self { processes: BTreeMap::new(), with_children, room }
    }

    pub fn pids(&self) -> Vec<u32> {
        self.processes.keys().copied().collect()
    }

    pub fn has(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| !process.is_gone)
    }

    /// A probe that is there already is planted anew: an `exec` can end the threads that had its events.
    /// It goes on after a failure, and returns the first, with the number of its probe.
    pub fn plant(
        &mut self,
        pid: u32,
        probes: &[Numbered],
        from_exec: bool,
    ) -> Result<(), (usize, io::Error)> {
        let process = self.processes.entry(pid).or_default();
        process.is_gone = false;
        let with_children = self.with_children;
        let thread = |tid| Host::Thread { tid, with_children, from_exec };
        let hosts: Vec<_> = match pid {
            _ if probes.is_empty() => return Ok(()),
            EVERYONE => vec![Host::Everyone],
            _ => procfs::threads(pid).into_iter().map(thread).collect(),
        };
        let most = (EVENTS_OF_PROCESS.min(self.room / 4) / probes.len()).max(1);
        let mut result = Ok(());
        for &Numbered { number, probe, is_switched } in probes {
            let full = || Err(io::Error::from_raw_os_error(libc::EMFILE));
            let has_room = self.room > 0;
            let events =
                hosts.iter().map(|&host| if has_room { probe.plant(host) } else { full() });
            let has_exited = |error: &io::Error| error.raw_os_error() == Some(libc::ESRCH);
            let events = events.filter(|event| !event.as_ref().is_err_and(has_exited));
            let mut planted = Vec::new();
            for event in events.take(if is_switched { 1 } else { most }) {
                match event {
                    Ok(event) => planted.push(event),
                    Err(error) => {
                        result = result.and(Err((number, error)));
                        break;
                    }
                }
                self.room = self.room.saturating_sub(1);
            }
            process.replace(number, planted);
        }
        result
    }

    pub fn remove(&mut self, is_unwanted: impl Fn(usize) -> bool) {
        for process in self.processes.values_mut() {
            self.room += process.remove(&is_unwanted);
        }
    }

    /// Forgets the processes that were gone at the last sweep too. Their children lose what they have
    /// inherited, but by now they have their own.
    pub fn sweep(&mut self, is_target: impl Fn(u32) -> bool) {
        self.processes.retain(|&pid, process| {
            let is_gone = pid != EVERYONE && !is_target(pid);
            let is_over = std::mem::replace(&mut process.is_gone, is_gone) && is_gone;
            self.room += if is_over { process.remove(|_| true) } else { process.sweep() };
            !is_over
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_that_is_planted_anew_loses_its_old_events_after_two_sweeps() {
        let events = |count| (0..count).map(|_| std::fs::File::open("/").unwrap().into()).collect();
        let mut process = Process::default();
        process.replace(0, events(3));
        process.replace(1, events(2));
        process.replace(0, events(1));
        // Planting has failed.
        process.replace(1, events(0));
        assert_eq!([(); 3].map(|()| process.sweep()), [0, 3, 0]);
        process.replace(0, events(4));
        assert_eq!([0, 1].map(|number| process.remove(|it| it == number)), [1 + 4, 2]);
    }
}
