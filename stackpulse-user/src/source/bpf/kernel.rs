//! What the running kernel allows, and where it keeps things.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use aya::util::KernelVersion;
use stackpulse_common::config::Offsets;

use super::error::{During, Error};
use crate::sys::{bpf, btf::Btf, capability, procfs};

pub fn check_privileges() -> Result<(), Error> {
    let missing = capability::ALL.iter().filter(|needed| needed.essential && !needed.is_held());
    let names: Vec<&str> = missing.map(|needed| needed.name).collect();
    if names.is_empty() { Ok(()) } else { Err(Error::Privilege(names.join(" and "))) }
}

/// aya finds the true version on Debian and Ubuntu too, whose release strings hide it.
pub fn check_version() -> Result<(), Error> {
    match KernelVersion::current() {
        Ok(version) if can_freeze(version) => Err(Error::Freezes(version.to_string())),
        _ => Ok(()),
    }
}

/// There `bpf_probe_read_user` takes a lock that the interrupted code may hold.
fn can_freeze(version: KernelVersion) -> bool {
    let new = KernelVersion::new;
    (new(5, 19, 0)..new(6, 1, 36)).contains(&version)
        || (new(6, 2, 0)..new(6, 3, 10)).contains(&version)
}

pub fn check_lockdown() -> Result<(), Error> {
    let levels = procfs::text("/sys/kernel/security/lockdown").unwrap_or_default();
    if levels.contains("[confidentiality]") { Err(Error::Lockdown) } else { Ok(()) }
}

pub fn check_rate(wanted: u32) -> Result<(), Error> {
    // The clock's timer does not go below 10 µs, whatever the setting.
    let allowed =
        procfs::sysctl("kernel/perf_event_max_sample_rate").unwrap_or(i64::MAX).min(100_000);
    if i64::from(wanted) > allowed { Err(Error::Rate { wanted, allowed }) } else { Ok(()) }
}

/// The likely cause behind a failed set-up. An old version is not refused beforehand, because
/// distributions backport BPF.
pub fn explain(error: Error) -> Error {
    match KernelVersion::current() {
        Ok(version) if version < KernelVersion::new(6, 1, 0) => Error::TooOld(version.to_string()),
        _ => check_lockdown().err().unwrap_or(error),
    }
}

pub fn offsets(btf: &Btf) -> Result<Offsets, Error> {
    let of = |path: &str| btf.offset(path).ok_or_else(|| Error::UnknownKernel(path.into()));
    let thread_pointer = if cfg!(target_arch = "x86_64") { "fsbase" } else { "uw.tp_value" };
    Ok(Offsets {
        task_flags: of("task_struct.flags")?,
        task_state: of("task_struct.__state")?,
        task_on_cpu: of("task_struct.on_cpu")?,
        task_cpu: of("task_struct.thread_info.cpu")?,
        task_pid: of("task_struct.pid")?,
        task_tgid: of("task_struct.tgid")?,
        task_comm: of("task_struct.comm")?,
        task_mm: of("task_struct.mm")?,
        task_group_leader: of("task_struct.group_leader")?,
        task_thread_pid: of("task_struct.thread_pid")?,
        task_cgroups: of("task_struct.cgroups")?,
        task_sas_ss_sp: of("task_struct.sas_ss_sp")?,
        task_sas_ss_size: of("task_struct.sas_ss_size")?,
        task_thread_pointer: of(&format!("task_struct.thread.{thread_pointer}"))?,
        mm_start_stack: of("mm_struct.start_stack")?,
        mm_end_code: of("mm_struct.end_code")?,
        vma_end: of("vm_area_struct.vm_end")?,
        pid_level: of("pid.level")?,
        pid_numbers: of("pid.numbers")?,
        pid_namespace_inum: of("pid_namespace.ns.inum")?,
        css_set_dfl_cgrp: of("css_set.dfl_cgrp")?,
        cgroup_kn: of("cgroup.kn")?,
        cgroup_parent: of("cgroup.self.parent")?,
        css_cgroup: of("cgroup_subsys_state.cgroup")?,
        kernfs_node_id: of("kernfs_node.id")?,
    })
}

/// The depth and the inode number of our pid namespace. `load_probe` loads the program `pid_level`.
pub fn pid_namespace(
    load_probe: impl FnOnce() -> Result<OwnedFd, Error>,
) -> Result<(u32, u32), Error> {
    /// `PROC_PID_INIT_INO` in `linux/proc_ns.h`.
    const INITIAL: u64 = 0xefff_fffc;
    let ids = procfs::numbers("/proc/self/status", "NSpid").unwrap_or_default();
    if ids != [std::process::id()] {
        return Err(Error::ForeignProc);
    }
    let inode = std::fs::metadata("/proc/self/ns/pid").during("find our pid namespace")?.ino();
    if inode == INITIAL {
        return Ok((0, 0));
    }
    // No file tells a namespace how deep it is, so we ask BPF.
    let level = bpf::run(load_probe()?.as_fd()).during("find our pid namespace")?;
    Ok((level, inode as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_unfixed_kernels_can_freeze() {
        let freezes = |(major, minor, patch)| can_freeze(KernelVersion::new(major, minor, patch));
        assert!(
            [(5, 19, 0), (6, 0, 19), (6, 1, 35), (6, 2, 16), (6, 3, 9)].into_iter().all(freezes)
        );
        assert!(
            ![(5, 18, 9), (6, 1, 36), (6, 1, 300), (6, 3, 10), (6, 4, 0)].into_iter().any(freezes)
        );
    }
}
