//! From the fields of perf's sample to ours: which of them hold the user's stack.

use linux_perf_data::linux_perf_event_reader::{AttrFlags, SampleFormat as Has};

use super::counter::Counter;
use super::weights::Weight;
use crate::model::{Arch, Detail, RawSample, Span, State, Truncation, UserContext, UserStack};
use crate::source::records::{Chains, CpuMode, SampleFields, ThreadNames};

/// Unless the event says otherwise, the kernel ends a call chain here.
const MAX_CHAIN: usize = 127;

pub struct Sample<'a> {
    /// All but the weight and the user's stack.
    raw: RawSample<'a>,
    /// It has none while it waits for its user frames.
    weights: &'a [Weight],
    user: User<'a>,
}

#[expect(clippy::large_enum_variant, reason = "one exists at a time")]
enum User<'a> {
    Ready(UserStack<'a>),
    Copied(UserContext<'a>, Span<'a>),
}

impl<'a> Sample<'a> {
    /// `deferred` is the user's part of the chain, if that came in a record of its own.
    pub(super) fn new(
        (counter, arch): (&Counter, Arch),
        (mode, fields, deferred): (CpuMode, SampleFields<'a>, Option<&[u8]>),
        weights: &'a [Weight],
        names: &mut ThreadNames,
        chains: &'a mut Chains,
    ) -> Self {
        let attributes = &counter.attributes;
        let has_others = chains.split(fields.chain);
        let limit = Some(attributes.sample_max_stack.into()).filter(|&limit| limit > 0);
        let is_full = chains.kernel.len() + chains.user.len() >= limit.unwrap_or(MAX_CHAIN);
        let has_callers = attributes.sample_format.contains(Has::CALLCHAIN);
        let has_user_callers = has_callers
            && !attributes.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER)
            && (deferred.is_some() || fields.cookie().is_none());
        if !is_full {
            chains.add_user(deferred.unwrap_or_default());
        }
        match mode {
            CpuMode::Kernel if !has_callers => chains.kernel.extend(fields.ip),
            CpuMode::User if chains.user.is_empty() => chains.user.extend(fields.ip),
            _ => {}
        }
        // The hardware's calls need no frame pointers, so they take the place of the kernel's walk.
        let mut calls = fields.calls(&counter.layout).peekable();
        let are_calls = !chains.user.is_empty() && calls.peek().is_some();
        if are_calls {
            chains.user.splice(1.., calls);
        }

        let thread = names.thread(fields.tid);
        thread.is_new &= mode != CpuMode::User;
        let has_copies = attributes.sample_format.contains(Has::REGS_USER | Has::STACK_USER);
        let missing = |reason| User::Ready(UserStack::Missing(reason));
        let user = match fields.registers.filter(|_| has_copies).map(|it| it.decode(arch)) {
            // A guest's or a hypervisor's code.
            _ if has_others || !matches!(mode, CpuMode::Kernel | CpuMode::User) => {
                missing(Truncation::NotRecorded)
            }
            // The kernel's outer frames are missing, so the user's would not be their callers.
            _ if is_full && chains.user.is_empty() => missing(Truncation::NotRecorded),
            Some(None) => missing(Truncation::Unsupported),
            // The kernel's workers in a process have registers, which are all 0.
            Some(Some(registers)) if registers.pc != 0 => {
                let context = registers.context(mode, thread.is_new, fields.is_cut);
                User::Copied(context, Span { address: registers.sp, bytes: fields.stack })
            }
            _ if !chains.user.is_empty() => {
                let is_walked = has_user_callers && !is_full && !are_calls;
                let end = if is_walked { Truncation::NoRule } else { Truncation::NotRecorded };
                User::Ready(UserStack::Chain { addresses: &chains.user, are_calls, end })
            }
            _ if has_user_callers || (has_copies && has_callers) => User::Ready(UserStack::None),
            _ => missing(Truncation::NotRecorded),
        };
        let raw = RawSample {
            time_ns: fields.time_ns,
            pid: fields.pid,
            tid: fields.tid,
            cpu: fields.cpu,
            comm: thread.comm,
            cgroup: 0,
            state: State::Running,
            trigger: 0,
            weight: 0,
            detail: Detail::NONE,
            kernel: &chains.kernel,
            user: UserStack::None,
        };
        Self { raw, weights, user }
    }

    /// Shows `consume` the sample once for each stream in which it has a weight.
    pub fn for_each_raw(self, mut consume: impl FnMut(&RawSample<'_>)) {
        let mut each = |user: UserStack<'_>| {
            for &Weight { stream: trigger, amount: weight } in self.weights {
                consume(&RawSample { trigger, weight, user, ..self.raw });
            }
        };
        match self.user {
            User::Ready(user) => each(user),
            User::Copied(context, stack) => {
                each(UserStack::Copied(&UserContext { memory: &[stack], ..context }));
            }
        }
    }
}
