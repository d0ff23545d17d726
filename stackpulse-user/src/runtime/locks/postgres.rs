//! The names of PostgreSQL's locks, as `pg_stat_activity` has them. A backend publishes what it waits for:
//! <https://github.com/postgres/postgres/blob/REL_15_STABLE/src/include/utils/wait_event.h>.

use std::sync::{Arc, OnceLock};

use crate::elf::{Elf, Variables};
use crate::model::LoadBias;
use crate::runtime::interface::{AwaitedLock, AwaitedLocks, LockReader};
use crate::runtime::memory::Memory;
use crate::runtime::target::Target;

/// An event's top byte, its name, and the array that names its lower half. The names of other
/// `LWLocks` are in no exported variable.
const CLASSES: [(u32, &str, &str); 2] =
    [(1, "LWLock", "IndividualLWLockNames"), (3, "Lock", "LockTagTypeNames")];
const MAX_NAME: usize = 64;

/// Its backends are forks, so one serves them all.
pub struct Postgres {
    elf: Arc<Elf>,
    bias: LoadBias,
    /// The address and the size of the pointer to the event, and then of each of [`CLASSES`].
    variables: OnceLock<[Option<(u64, u64)>; 3]>,
}

impl Postgres {
    pub const PROGRAM: &str = "/postgres";

    pub fn new(elf: Arc<Elf>, bias: LoadBias) -> Self {
        Self { elf, bias, variables: OnceLock::new() }
    }

    pub fn is(&self, elf: &Arc<Elf>, bias: LoadBias) -> bool {
        Arc::ptr_eq(&self.elf, elf) && self.bias == bias
    }

    fn awaited(&self, memory: &Memory<'_>) -> Option<AwaitedLock> {
        let [event, arrays @ ..] = self.variables.get_or_init(|| {
            let names = ["my_wait_event_info", CLASSES[0].2, CLASSES[1].2];
            let found = Variables::read(&self.elf).named(&self.elf, names);
            found.map(|it| it.map(|(address, size)| (self.bias.to_runtime(address).0, size)))
        });
        let event = memory.u32(memory.u64(event.as_ref()?.0)?)?;
        let ((_, class, _), array) = CLASSES.iter().zip(arrays).find(|it| it.0.0 == event >> 24)?;
        let ((start, size), offset) = ((*array)?, 8 * u64::from(event & 0xffff));
        let name = memory.u64(start.wrapping_add(offset)).filter(|_| offset < size)?;
        Some(AwaitedLock {
            name: Some(format!("{class}:{}", memory.c_string(name, MAX_NAME)?)),
            owner: None,
        })
    }
}

impl LockReader for Postgres {
    fn open<'a>(&'a self, target: &'a dyn Target) -> Option<AwaitedLocks<'a>> {
        Some(Box::new(move |_| self.awaited(&Memory::new(target))))
    }
}
