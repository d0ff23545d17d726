//! Whether a thread holds its interpreter's global lock, or waits for it: `Python/ceval_gil.c`.
//!
//! A waiter is known by the futex that it waits on, so no symbol is needed.

use stackpulse_common::runtime::python::gil;
use stackpulse_common::runtime::{Kinds, Runtime};

use crate::arch;
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;

/// The lock ends in a condition, a mutex, and another of each. Their futexes lie within this.
const FUTEXES_LEN: u64 = 152;
/// `FUTEX_WAIT | FUTEX_PRIVATE_FLAG`, and the bits that glibc adds for its bit set and its clock.
const FUTEX_WAIT: u32 = 0x80;
const FUTEX_OPTIONS: u32 = 0x109;

/// With musl, a condition's waiters each have a futex on their own stack, in a list that starts at
/// the newest: `struct waiter` in `src/thread/pthread_cond_timedwait.c`.
mod musl {
    pub const FIRST_WAITER: u64 = 8;
    pub const NEXT_WAITER: u64 = 8;
    pub const WAITER_FUTEX: u64 = 20;
    /// From the lock's first condition to its second.
    pub const SECOND_CONDITION: u64 = 88;
}

/// Sets `Walk::gil` for `Walk::thread`. Turns after the first search musl's waiters.
pub struct FindGil;

impl FindGil {
    pub const TURNS: u32 = 256;
}

impl Step for FindGil {
    const RUNTIME: Kinds = Kinds::PYTHON;

    #[inline(always)]
    fn run(turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        let (walk, layout) = (&mut ring.runtime_scratch().python, &process.python.layout);
        if turn != 0 {
            if walk.waiter.wrapping_add(musl::WAITER_FUTEX) == walk.futex {
                walk.gil = gil::WAITING;
                return None;
            }
            walk.waiter = memory.word(walk.waiter.wrapping_add(musl::NEXT_WAITER));
            return (walk.waiter != 0).then_some(());
        }
        walk.gil = gil::NONE;
        let lock = match layout.interpreter_gil {
            0 => process.python.runtime + u64::from(layout.runtime_gil),
            offset => {
                let interpreter =
                    memory.word(walk.thread.wrapping_add(layout.thread_interpreter.into()));
                memory.word(interpreter.wrapping_add(offset.into()))
            }
        };
        let [holder, locked] = memory.words(lock.wrapping_add(layout.gil_holder.into()));
        if holder == 0 || (layout.gil_is_optional != 0 && memory.word(lock) as u32 == 0) {
            return None;
        }
        walk.gil =
            if holder == walk.thread && locked as u32 == 1 { gil::HELD } else { gil::RELEASED };

        let registers = memory.task().user_registers();
        if arch::syscall_argument::<1>(registers) as u32 & !FUTEX_OPTIONS != FUTEX_WAIT {
            return None;
        }
        walk.futex = arch::syscall_argument::<0>(registers);
        let conditions = lock.wrapping_add(layout.gil_condition.into());
        let second =
            memory.word(conditions.wrapping_add(musl::SECOND_CONDITION + musl::FIRST_WAITER));
        if walk.futex.wrapping_sub(conditions) < FUTEXES_LEN
            || second.wrapping_add(musl::WAITER_FUTEX) == walk.futex
        {
            walk.gil = gil::WAITING;
            return None;
        }
        // glibc has counters there, which lead nowhere.
        walk.waiter = memory.word(conditions.wrapping_add(musl::FIRST_WAITER));
        Some(())
    }
}
