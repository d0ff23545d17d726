//! Tells from a thread's saved registers whether it is in a system call.

/// What the kernel has saved of a 64-bit thread, in `struct pt_regs`.
#[derive(Clone, Copy, Default)]
#[expect(missing_docs, reason = "the names are the kernel's")]
pub struct Entry {
    pub orig_ax: u64,
    pub ax: u64,
    pub cx: u64,
    pub dx: u64,
    pub si: u64,
    pub ip: u64,
    pub sp: u64,
    pub ss: u64,
}

impl Entry {
    /// Whether `ip` is just after a `syscall` instruction. The call's number stays in `orig_ax` also when
    /// the kernel has moved `ip`: to a signal handler, to a new program, or back for a restart.
    #[inline]
    #[must_use]
    pub fn follows_syscall(&self) -> bool {
        /// `EVENT_TYPE_OTHER`, in `struct fred_ss`. Without FRED these bits are 0, and `exec` clears them.
        const FRED_SYSCALL: u64 = 7;
        /// `sizeof(struct ucontext)`.
        const CONTEXT_LEN: u64 = 304;
        if (self.orig_ax as i64) < 0 {
            return false;
        }
        if self.ss >> 48 & 0xf != FRED_SYSCALL {
            // The instruction leaves its return address in rcx.
            return self.cx == self.ip;
        }
        // With FRED it does not (`fred_other` in `arch/x86/entry/entry_fred.c`), so we look for what
        // `x64_setup_rt_frame` passes to a handler, and for the number that a restart puts back.
        let context = self.sp.wrapping_add(8);
        let enters_handler = self.dx == context && self.si == context.wrapping_add(CONTEXT_LEN);
        !enters_handler && self.ax != self.orig_ax
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_told_from_a_handler_a_restart_and_an_interrupt() {
        let (ip, sp, ax) = (0x1002, 0x7000, -38_i64 as u64);
        let classic = Entry { orig_ax: 7, ax, cx: ip, ip, sp, ss: 0x2b, ..Entry::default() };
        let fred = Entry { cx: 5, ss: 0x2207_0001_0002_002b, ..classic };
        for call in [classic, fred] {
            assert!(call.follows_syscall());
            let handler = Entry { ip: 0x2000, ax: 0, dx: sp + 8, si: sp + 312, ..call };
            let restart = Entry { ip: ip - 2, ax: 7, ..call };
            let program = Entry { orig_ax: 59, ip: 0x3000, sp, ss: 0x6_002b, ..Entry::default() };
            let interrupt = Entry { orig_ax: u64::MAX, ..call };
            assert!(![handler, restart, program, interrupt].iter().any(Entry::follows_syscall));
        }
    }
}
