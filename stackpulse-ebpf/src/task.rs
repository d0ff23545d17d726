//! The kernel's `task_struct`, read at the offsets that the loader found.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::{bpf_probe_read_kernel, generated as helpers};

use crate::maps::config;

/// A kernel pointer whose type the verifier knows. It checks each read against BTF, and a read
/// that faults gives zero, so these plain loads are as safe as a helper and much cheaper.
///
/// Before Linux 5.15 no such pointer leads to a thread's registers, so the legacy objects call the helper.
#[derive(Clone, Copy)]
pub struct Kernel(pub *const u8);

impl Kernel {
    #[inline(always)]
    pub fn read<T: Copy>(self, offset: u32) -> T {
        if !cfg!(feature = "legacy") {
            return self.load(offset);
        }
        let (mut value, len) = (MaybeUninit::<T>::uninit(), size_of::<T>() as u32);
        let from = self.0.wrapping_add(offset as usize).cast();
        // SAFETY: the helper writes all of it, zeros if it fails, and `T` is an integer or a pointer.
        unsafe {
            helpers::bpf_probe_read_kernel(value.as_mut_ptr().cast(), len, from);
            value.assume_init()
        }
    }

    /// A plain load, which is the only way to read a program's context.
    #[inline(always)]
    pub fn load<T: Copy>(self, offset: u32) -> T {
        // SAFETY: see the type.
        unsafe { self.0.add(offset as usize).cast::<T>().read_volatile() }
    }

    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self(self.read(offset))
    }

    /// A read that BTF does not describe.
    #[inline(always)]
    pub fn probe<T: Copy>(self, offset: u32) -> Option<T> {
        // SAFETY: the helper fails on a bad address, and `T` is an integer or a pointer.
        unsafe { bpf_probe_read_kernel(self.0.add(offset as usize).cast::<T>()) }.ok()
    }
}

#[derive(Clone, Copy)]
pub struct Task(pub Kernel);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helpers have no preconditions.
        Self(Kernel(unsafe {
            if cfg!(feature = "legacy") {
                helpers::bpf_get_current_task() as *const u8
            } else {
                helpers::bpf_get_current_task_btf().cast()
            }
        }))
    }

    /// The process's id as the profiler sees it. 0 for the idle task, and outside our namespace.
    #[inline(always)]
    pub fn pid(self) -> u32 {
        if config!(pid_level) == 0 {
            return self.0.read(config!(offsets.task_tgid));
        }
        Self(self.0.follow(config!(offsets.task_group_leader))).nested_id().unwrap_or(0)
    }

    #[inline(always)]
    pub fn tid(self) -> u32 {
        if config!(pid_level) == 0 {
            return self.0.read(config!(offsets.task_pid));
        }
        self.nested_id().unwrap_or(0)
    }

    /// `thread_pid->numbers[level]`, a `struct upid { int nr; struct pid_namespace *ns; }`.
    #[inline(always)]
    fn nested_id(self) -> Option<u32> {
        let pid = self.0.follow(config!(offsets.task_thread_pid));
        if pid.read::<u32>(config!(offsets.pid_level)) < config!(pid_level) {
            return None;
        }
        let upid = config!(offsets.pid_numbers) + 16 * config!(pid_level);
        let inode: u32 = Kernel(pid.probe(upid + 8)?).probe(config!(offsets.pid_namespace_inum))?;
        if inode == config!(pid_namespace) { pid.probe(upid) } else { None }
    }

    #[inline(always)]
    pub fn comm(self) -> [u64; 2] {
        self.0.probe(config!(offsets.task_comm)).unwrap_or_default()
    }

    /// The first stack pointer of the task's program. There is none in a kernel thread, after the
    /// memory is gone in `exit`, or while `exec` loads the next program.
    #[inline(always)]
    pub fn start_stack(self) -> Option<u64> {
        const PF_IO_WORKER: u32 = 0x10;
        const PF_KTHREAD: u32 = 0x20_0000;
        let mm = self.0.follow(config!(offsets.task_mm));
        let in_kernel =
            self.0.read::<u32>(config!(offsets.task_flags)) & (PF_IO_WORKER | PF_KTHREAD);
        if in_kernel != 0 || mm.0.is_null() || mm.read::<u64>(config!(offsets.mm_end_code)) == 0 {
            return None;
        }
        Some(mm.read(config!(offsets.mm_start_stack)))
    }

    #[inline(always)]
    pub fn state(self) -> u32 {
        self.0.read(config!(offsets.task_state))
    }

    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        self.0.read::<u8>(config!(offsets.task_on_cpu)) != 0
    }

    /// Whether it is an idle task that, with this stack pointer, serves an interrupt. That
    /// work, softirqs included, runs on the CPU's interrupt stack and not on the task's own.
    #[inline(always)]
    pub fn is_idle_in_interrupt(self, sp: u64) -> bool {
        // The saved user registers end a task's stack.
        let own = self.0.read(config!(offsets.task_stack))..self.user_registers().0 as u64;
        self.0.read::<u32>(config!(offsets.task_pid)) == 0 && !own.contains(&sp)
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        const PF_EXITING: u32 = 4;
        self.0.read::<u32>(config!(offsets.task_flags)) & PF_EXITING != 0
    }

    #[inline(always)]
    pub fn cpu(self) -> u32 {
        self.0.read(config!(offsets.task_cpu))
    }

    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        self.0.read(config!(offsets.task_thread_pointer))
    }

    /// The lowest address of the stack for signals, if that holds `sp`.
    #[inline(always)]
    pub fn signal_stack_at(self, sp: u64) -> Option<u64> {
        let bottom = self.0.read(config!(offsets.task_sas_ss_sp));
        (sp.wrapping_sub(bottom) < self.0.read(config!(offsets.task_sas_ss_size))).then_some(bottom)
    }

    #[inline(always)]
    pub fn user_registers(self) -> Kernel {
        if cfg!(feature = "legacy") {
            let stack = self.0.follow(config!(offsets.task_stack));
            return Kernel(stack.0.wrapping_add(config!(legacy.stack_registers) as usize));
        }
        // SAFETY: the verifier checks that this is a task.
        Kernel(unsafe { helpers::bpf_task_pt_regs(self.0.0.cast_mut().cast()) } as *const u8)
    }

    #[inline(always)]
    pub fn cgroup(self) -> Cgroup {
        let css_set = self.0.follow(config!(offsets.task_cgroups));
        Cgroup(css_set.follow(config!(offsets.css_set_dfl_cgrp)))
    }
}

/// A cgroup of the unified hierarchy.
#[derive(Clone, Copy)]
pub struct Cgroup(Kernel);

impl Cgroup {
    #[inline(always)]
    pub fn id(self) -> u64 {
        self.0.follow(config!(offsets.cgroup_kn)).read(config!(offsets.kernfs_node_id))
    }

    #[inline(always)]
    pub fn parent(self) -> Option<Self> {
        let css = self.0.follow(config!(offsets.cgroup_parent));
        (!css.0.is_null()).then(|| Self(css.follow(config!(offsets.css_cgroup))))
    }
}
