//! Times the calls of a function, from a probe at its entry and one at each of its exits.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::{map, uprobe};
use aya_ebpf::maps::{LruHashMap, PerCpuArray};
use aya_ebpf::programs::ProbeContext;
use stackpulse_common::choice::{MAX_TRIGGERS, Taken};
use stackpulse_common::probe::{Call, CallKey, EndedCall, MAX_CALLS, value_of_call};
use stackpulse_common::record::kind;

use super::{counted, sampler};
use crate::instruction::add;
use crate::maps::config;
use crate::memory::Current;
use crate::probe::{Registers, goroutine_top};
use crate::ring::{Ring, now_ns};
use crate::task::Task;
use crate::{arch, sample, target};

/// A scan can find a wait that is this long, though nothing was written when it began.
const SCANNED_NS: u64 = 1_000_000;

/// A call that never returns stays until another takes its place.
#[map]
static CALLS: LruHashMap<CallKey, Call> = LruHashMap::with_max_entries(MAX_CALLS, 0);

/// By trigger: entries, less the exits that were matched.
#[map]
static UNENDED: PerCpuArray<u64> = PerCpuArray::with_max_entries(MAX_TRIGGERS, 0);

#[uprobe]
fn on_call(context: ProbeContext) -> u32 {
    if let Some(key) = key_in_target(&context) {
        count(1);
        let (progress, tid) = (Ring::progress_of_cpu(), Task::current().tid().into());
        let call = Call { start_ns: now_ns(), duration_ns: 0, progress, tid };
        // To replace a value takes a spare element, which may cost another call its own.
        if CALLS.insert(key, call, BPF_NOEXIST.into()).is_err()
            && let Some(left) = CALLS.get_ptr_mut(key)
        {
            // SAFETY: it is a map's value, and only this thread has the key.
            unsafe { *left = call };
        }
    }
    0
}

#[uprobe]
fn on_return(context: ProbeContext) -> u32 {
    end(&context);
    0
}

#[uprobe]
fn sample_return(context: ProbeContext) -> u32 {
    let pid = Task::current().pid();
    let Some(duration_ns) = take(key(&context, pid)) else { return 0 };
    Ring::with(|ring| {
        let (time_ns, value) = (now_ns(), value_of_call(duration_ns));
        let weight =
            if is_slow(duration_ns) { value } else { counted::weigh(ring, value, time_ns)? };
        // The reader knows the value from the duration.
        ring.scratch().taken = Taken { weight, value: duration_ns };
        sample::write(ring, Current, pid, true, |_| 0)?;
        *ring.push()? = ring.scratch().taken;
        ring.charge_wait(time_ns);
        ring.commit(kind::SAMPLE, time_ns)
    });
    0
}

#[inline(always)]
fn end(context: &ProbeContext) -> Option<()> {
    let (end_ns, key) = (now_ns(), key_in_target(context)?);
    // SAFETY: it is a map's value, and only this thread has the key.
    let call = unsafe { &mut *CALLS.get_ptr_mut(key)? };
    let duration_ns = end_ns.saturating_sub(call.start_ns).max(1);
    call.duration_ns = duration_ns;
    count(u64::MAX);
    // The reader marks the samples within a call, so it need not hear of one that has none.
    if config!(slow_call_us) != 0
        && (duration_ns >= SCANNED_NS || call.progress != Ring::progress_of_cpu())
    {
        Ring::with(|ring| {
            ring.begin(size_of::<EndedCall>() as u64)?;
            *ring.push()? = EndedCall { key, call: *call };
            ring.commit(kind::CALL, end_ns)
        });
    }
    if is_slow(duration_ns) {
        sampler::tail_call(context);
    } else {
        counted::filter(context, || value_of_call(duration_ns));
    }
    CALLS.remove(key).ok()
}

#[inline(always)]
fn take(key: CallKey) -> Option<u64> {
    // SAFETY: it is a map's value, and only this thread has the key.
    let duration_ns = unsafe { CALLS.get(key) }?.duration_ns;
    CALLS.remove(key).ok().map(|()| duration_ns)
}

#[inline(always)]
fn is_slow(duration_ns: u64) -> bool {
    let limit_us = u64::from(config!(slow_call_us));
    limit_us != 0 && duration_ns >= 1000 * limit_us
}

#[inline(always)]
fn count(change: u64) {
    if let Some(unended) = UNENDED.get_ptr_mut(config!(trigger)) {
        // SAFETY: it is a map's value.
        unsafe { add(unended, change) };
    }
}

#[inline(always)]
fn key_in_target(context: &ProbeContext) -> Option<CallKey> {
    let task = Task::current();
    let pid = task.pid();
    target::includes(task, pid).then(|| key(context, pid))
}

#[inline(always)]
fn key(context: &ProbeContext, pid: u32) -> CallKey {
    let registers = Registers::of(context);
    let (sp, g) = (registers.sp(), registers.get(arch::GO_G));
    let top = goroutine_top(Current, g, sp);
    let (goroutine, frame) = if top == 0 { (0, sp) } else { (g, top - sp) };
    CallKey {
        pid,
        trigger: config!(trigger),
        goroutine,
        frame,
        return_address: registers.return_address(),
    }
}
