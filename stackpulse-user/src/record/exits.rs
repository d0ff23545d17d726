//! The processes whose exit ends a recording.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::Error;
use super::capture::Capture;
use crate::sys::{procfs, shortage};

/// Tokens of watched descriptors.
const TARGET_EXITED: u64 = 0;
const COMPANION_EXITED: u64 = 1;
pub const INTERRUPTED: u64 = 2;

#[derive(Default)]
pub struct Exits {
    /// With their tokens.
    pidfds: Vec<(OwnedFd, u64)>,
    running_targets: usize,
    has_ended: bool,
}

impl Exits {
    /// The recording ends once all targets have exited. Returns the process that has the thread `id`.
    pub fn add_target(&mut self, id: u32) -> Result<u32, Error> {
        self.running_targets += 1;
        self.add(id, TARGET_EXITED)
    }

    /// It also ends with this process.
    pub fn add_companion(&mut self, pid: u32) -> Result<u32, Error> {
        self.add(pid, COMPANION_EXITED)
    }

    fn add(&mut self, id: u32, token: u64) -> Result<u32, Error> {
        let found = procfs::status(id, "Tgid").and_then(|pid| {
            let valid = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::NotFound)?;
            self.pidfds.push((pidfd_open(valid, PidfdFlags::empty())?, token));
            Ok(pid)
        });
        found.map_err(|error| match shortage::cure(&error) {
            Some(_) => Error::system("watch a process", error),
            None => Error::NoProcess(id),
        })
    }

    /// Has `capture` wake for each.
    pub fn watch(&self, capture: &Capture) -> Result<(), Error> {
        self.pidfds.iter().try_for_each(|(pidfd, token)| capture.watch(pidfd.as_fd(), *token))
    }

    /// Takes the tokens that `capture` has woken for, and tells whether the recording has ended.
    pub fn have_ended(&mut self, tokens: impl IntoIterator<Item = u64>) -> bool {
        for token in tokens {
            self.running_targets -= usize::from(token == TARGET_EXITED);
            self.has_ended |=
                token == COMPANION_EXITED || (token == TARGET_EXITED && self.running_targets == 0);
        }
        self.has_ended
    }
}
