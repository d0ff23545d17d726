//! How much history a folder keeps. It remembers that, so only an option can shorten it.

use std::fmt;
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::claim::read_state;
use super::spools::Spools;
use crate::sys::dir::Dir;

pub const FILE: &str = ".retention";
/// A smaller history would have no room for a few spools.
pub const MIN_BYTES: u64 = 64 << 10;
/// How many spools of the largest size fit.
pub const SHARES: u64 = 8;
const DEFAULT: Retention = Retention { age: Duration::from_hours(7 * 24), bytes: 1 << 30 };
/// A folder that was kept for the default time has aged by this much at most during an upgrade.
const DOWNTIME: Duration = Duration::from_hours(1);

/// What the options say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub age: Option<Duration>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// `Duration::MAX` if there is no limit.
    pub age: Duration,
    pub bytes: u64,
}

impl Retention {
    /// What an agent would apply, without taking the folder.
    pub fn preview(path: &Path, limits: Limits) -> Self {
        let choose = |dir: Dir| Self::choose(&dir, &Spools::list(&dir)?, limits);
        Dir::open(path).and_then(choose).unwrap_or(DEFAULT.with(limits))
    }

    /// The options come first, then what the folder remembers, and then what its spools show.
    pub(super) fn choose(dir: &Dir, spools: &Spools, limits: Limits) -> io::Result<Self> {
        let path = dir.path().display();
        let remembered = read_state(dir, FILE)?.and_then(|text| serde_json::from_str(&text).ok());
        if let Some(old) = remembered.filter(|old: &Self| old.bytes >= MIN_BYTES) {
            let new = old.with(limits);
            if new.age < old.age || new.bytes < old.bytes {
                log::warn!("{path} was kept {old}; what is beyond the new limits will be deleted");
            }
            return Ok(new);
        }
        let new = Self::that_keeps(spools).with(limits);
        if new != DEFAULT.with(limits) {
            log::warn!(
                "{path} holds more than the default limits allow, and has no record of its own, \
                 so it is kept {new}; set them with --max-age and --max-size"
            );
        }
        Ok(new)
    }

    fn with(self, limits: Limits) -> Self {
        Self { age: limits.age.unwrap_or(self.age), bytes: limits.bytes.unwrap_or(self.bytes) }
    }

    /// Spools beyond a default show that the limit was higher, but not how high.
    fn that_keeps(spools: &Spools) -> Self {
        let is_older = spools.greatest_age() > DEFAULT.age + DOWNTIME;
        // The last one was closed at the agent's exit, when nothing is deleted any more.
        let is_larger = spools.bytes() - spools.last_bytes() > DEFAULT.closed_bytes();
        let needed = spools.bytes().div_ceil(SHARES - 1) * SHARES;
        Self {
            age: if is_older { Duration::MAX } else { DEFAULT.age },
            bytes: if is_larger { needed.next_multiple_of(DEFAULT.bytes) } else { DEFAULT.bytes },
        }
    }

    /// The size without the part that is set aside for the spool that is being written.
    pub(super) fn closed_bytes(self) -> u64 {
        self.bytes - self.bytes / SHARES
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.age {
            Duration::MAX => f.write_str("for any time")?,
            age => write!(f, "for {}", humantime::format_duration(age))?,
        }
        write!(f, " within {} KiB", self.bytes >> 10)
    }
}
