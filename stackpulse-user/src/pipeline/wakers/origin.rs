//! Tells from the kernel's frames whether a thread made a wake-up, or was only on the CPU for it.
//!
//! The kernel's own count of nested interrupts is out of BPF's reach on x86. Nor would it do: a packet
//! to the same host is received in a soft interrupt of its sender, which is the true waker.

use crate::model::WakeCause;

/// What a kernel function says of the frames within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Those within are our own.
    WakeUp,
    Cause(WakeCause),
    /// Takes packets from the queue that loopback and veth devices fill.
    LocalPackets,
    SoftInterrupt,
    Interrupt,
    /// The outermost frame of an interrupt.
    Entry,
    /// The loop of a kernel thread that only stands in for interrupts.
    StandIn,
    Other,
}

impl Role {
    pub fn of(function: &str) -> Self {
        // Compilers add suffixes such as `.isra.0`.
        match function.split('.').next().unwrap_or_default() {
            "try_to_wake_up" => Self::WakeUp,
            "__hrtimer_run_queues"
            | "hrtimer_wakeup"
            | "hrtimer_interrupt"
            | "call_timer_fn"
            | "run_timer_softirq" => Self::Cause(WakeCause::Timer),
            "net_rx_action"
            | "blk_update_request"
            | "blk_mq_end_request"
            | "blk_mq_end_request_batch"
            | "blk_complete_reqs"
            | "blk_done_softirq"
            | "iomap_dio_complete"
            | "folio_end_read"
            | "folio_end_writeback" => Self::Cause(WakeCause::Io),
            name if name.contains("end_io") || name.contains("endio") => Self::Cause(WakeCause::Io),
            "process_backlog" => Self::LocalPackets,
            "handle_softirqs" | "__do_softirq" => Self::SoftInterrupt,
            "asm_common_interrupt"
            | "el0t_64_irq"
            | "el1h_64_irq"
            | "el0_irq_naked"
            | "el1_irq" => Self::Entry,
            name if name.starts_with("asm_sysvec_") => Self::Entry,
            "common_interrupt" | "handle_irq_event" | "gic_handle_irq" | "irq_exit"
            | "irq_exit_rcu" | "__irq_exit_rcu" => Self::Interrupt,
            name if name.contains("sysvec_") => Self::Interrupt,
            "do_idle" | "run_ksoftirqd" => Self::StandIn,
            _ => Self::Other,
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Origin {
    /// `None` if it is the thread.
    pub cause: Option<WakeCause>,
    /// Without ours, and without a bystander's.
    pub frames: std::ops::Range<usize>,
}

impl Origin {
    /// `roles` start at the innermost frame. `None` if they do not show the wake-up.
    pub fn of(roles: &[Role]) -> Option<Self> {
        let start = roles.iter().position(|&role| role == Role::WakeUp)?;
        let (mut cause, mut end, mut is_local, mut is_interrupt) = (None, None, false, false);
        for (index, &role) in roles.iter().enumerate().skip(start) {
            match role {
                Role::Cause(own) => cause = cause.or(Some(own)),
                Role::LocalPackets => is_local = true,
                Role::SoftInterrupt => end = Some(index + 1),
                Role::Interrupt | Role::Entry => (end, is_interrupt) = (Some(index + 1), true),
                Role::StandIn => is_interrupt = true,
                Role::WakeUp | Role::Other => {}
            }
            if role == Role::Entry {
                break;
            }
        }
        if is_local && !is_interrupt {
            (cause, end) = (None, None);
        } else if is_interrupt || end.is_some() {
            cause = cause.or(Some(WakeCause::Interrupt));
        }
        Some(Self { cause, frames: start..end.unwrap_or(roles.len()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cause and the outermost frame that is kept.
    fn origin(callers: &str) -> (Option<WakeCause>, &str) {
        let names = ["bpf_trace_run1", "try_to_wake_up"].into_iter().chain(callers.split(' '));
        let names: Vec<&str> = names.collect();
        let roles: Vec<Role> = names.iter().map(|name| Role::of(name)).collect();
        let Origin { cause, frames } = Origin::of(&roles).unwrap();
        assert_eq!(frames.start, 1);
        (cause, names[frames.end - 1])
    }

    #[test]
    fn a_bystander_is_never_the_waker() {
        use WakeCause::{Interrupt, Io, Timer};
        let cases = [
            ("hrtimer_wakeup asm_sysvec_apic_timer_interrupt futex_wake", Timer, 1),
            ("call_timer_fn __do_softirq __irq_exit_rcu el1h_64_irq vfs_read", Timer, 3),
            ("bio_endio handle_irq_event common_interrupt asm_common_interrupt do_idle", Io, 3),
            ("blk_update_request handle_softirqs do_softirq tcp_sendmsg", Io, 1),
            ("process_backlog net_rx_action handle_softirqs run_ksoftirqd kthread", Io, 2),
            ("process_backlog net_rx_action __do_softirq irq_exit_rcu vfs_read", Io, 3),
            ("xfs_end_ioend.isra.0 worker_thread", Io, 1),
            ("irq_work_run fred_sysvec_irq_work vfs_read", Interrupt, 1),
            ("flush_smp_call_function_queue do_idle", Interrupt, 1),
        ];
        for (callers, cause, last) in cases {
            assert_eq!(origin(callers), (Some(cause), callers.split(' ').nth(last).unwrap()));
        }
    }

    #[test]
    fn a_sender_on_the_same_host_is() {
        let sent = "process_backlog net_rx_action handle_softirqs do_softirq tcp_sendmsg";
        assert_eq!(origin(sent), (None, "tcp_sendmsg"));
        assert_eq!(origin("futex_wake do_syscall_64"), (None, "do_syscall_64"));
        assert_eq!(Origin::of(&[Role::Other]), None);
    }
}
