//! What the running kernel allows, and where it keeps things.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use aya::util::KernelVersion;
use stackpulse_common::config::Offsets;

use super::error::{During, Error};
use crate::sys::{bpf, btf::Btf, capability, perf, procfs};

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
    let allowed = perf::max_rate();
    if u64::from(wanted) > allowed { Err(Error::Rate { wanted, allowed }) } else { Ok(()) }
}

/// Fails unless `/proc` has the ids that the kernel gives us.
pub fn check_proc() -> Result<(), Error> {
    let ids = match procfs::numbers("/proc/self/status", "NSpid") {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        ids => ids.during("find our pid namespace")?,
    };
    if ids == [std::process::id()] { Ok(()) } else { Err(Error::ForeignProc) }
}

/// The likely cause behind a failed set-up. An old version is not refused beforehand, because
/// distributions backport BPF.
pub fn explain(error: Error) -> Error {
    match (check_lockdown(), KernelVersion::current()) {
        (Err(lockdown), _) => lockdown,
        (_, Ok(version)) => blame_age(error, version),
        _ => error,
    }
}

/// Only a missing feature is the fault of an old kernel. A newer one would cure no other error.
fn blame_age(error: Error, version: KernelVersion) -> Error {
    /// The kernel's own `ENOTSUPP`, which BPF lets out.
    const NOT_SUPPORTED: i32 = 524;
    const UNKNOWN: [i32; 5] =
        [libc::EINVAL, libc::E2BIG, libc::ENOSYS, libc::EOPNOTSUPP, NOT_SUPPORTED];
    let lack = match &error {
        _ if version >= KernelVersion::new(5, 10, 0) => return error,
        Error::NoBtf(cause) if cause.kind() == std::io::ErrorKind::NotFound => "BTF".into(),
        Error::UnknownKernel(name) => name.clone(),
        Error::Refused { program, reason } => {
            format!("what the BPF program {program} uses ({reason})")
        }
        Error::System { action, error }
            if error.raw_os_error().is_some_and(|it| UNKNOWN.contains(&it)) =>
        {
            format!("a way to {action} ({error})")
        }
        _ => return error,
    };
    Error::TooOld { version: version.to_string(), lack }
}

pub fn offsets(btf: &Btf) -> Result<Offsets, Error> {
    let of = |path: &str| btf.offset(path).ok_or_else(|| Error::UnknownKernel(path.into()));
    let thread_pointer = if cfg!(target_arch = "x86_64") { "fsbase" } else { "uw.tp_value" };
    let throttled_time = btf.offset("cfs_rq.throttled_clock_pelt_time");
    let throttled_time = throttled_time.or_else(|| btf.offset("cfs_rq.throttled_clock_task_time"));
    let throttling =
        [btf.offset("task_struct.se.cfs_rq"), btf.offset("cfs_rq.throttle_count"), throttled_time];
    let [task_cfs_rq, cfs_rq_throttle_count, cfs_rq_throttled_time] =
        if throttling.contains(&None) { [0; 3] } else { throttling.map(Option::unwrap_or_default) };
    Ok(Offsets {
        task_flags: of("task_struct.flags")?,
        task_state: of("task_struct.__state").or_else(|_| of("task_struct.state"))?,
        task_stack: of("task_struct.stack")?,
        task_on_cpu: of("task_struct.on_cpu")?,
        task_cpu: of("task_struct.thread_info.cpu").or_else(|_| of("task_struct.cpu"))?,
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
        task_cfs_rq,
        cfs_rq_throttle_count,
        cfs_rq_throttled_time,
    })
}

/// The depth and the inode number of our pid namespace. `load_probe` loads the program `pid_level`.
pub fn pid_namespace(
    load_probe: impl FnOnce() -> Result<OwnedFd, Error>,
) -> Result<(u32, u32), Error> {
    /// `PROC_PID_INIT_INO` in `linux/proc_ns.h`.
    const INITIAL: u64 = 0xefff_fffc;
    check_proc()?;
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
    fn an_old_kernel_is_blamed_only_for_what_it_lacks() {
        let system =
            |code| Error::System { action: "x", error: std::io::Error::from_raw_os_error(code) };
        let told = |error, major| blame_age(error, KernelVersion::new(major, 4, 0)).to_string();
        let rate = Error::Rate { wanted: 9, allowed: 1 };
        for error in [rate, Error::ForeignProc, system(libc::EPERM), system(libc::EMFILE)] {
            assert_eq!(error.to_string(), told(error, 5));
        }
        let old = told(Error::UnknownKernel("task_struct.__state".into()), 5);
        assert!(old.contains("too old") && old.contains("task_struct.__state"), "{old}");
        assert!(told(system(libc::EINVAL), 5).contains("too old"));
        assert!(!told(system(libc::EINVAL), 6).contains("too old"));
    }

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
