//! What the loader finds out for the legacy object, whose reads of the kernel no verifier checks.

use std::os::fd::AsFd;
use std::path::Path;

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT;
use stackpulse_common::legacy::fingerprint;

use super::error::{During, Error};
use super::object::Hook;
use super::rings::Layout;
use super::triggers::Setup;
use crate::sys::{bpf, procfs};

/// The most that a ring may hold: a map's value is within `KMALLOC_MAX_SIZE`, which is 4 MiB or more.
const MAX_RING_BYTES: u32 = (4 << 20) - (64 << 10);
/// Leaves room for the runtimes' chunks, and for the next sample.
const MAX_STACK: u32 = 2 << 20;

/// Makes the rings as small as they must be.
pub fn fit(rings: Layout, max_stack: u32) -> Result<Layout, Error> {
    if max_stack > MAX_STACK {
        return Err(Error::StackTooLarge);
    }
    Ok(Layout { bytes: rings.bytes.min(MAX_RING_BYTES), ..rings })
}

/// Completes the settings. `btf_file` is where their offsets are from, unless from the kernel.
pub fn prepare(setup: &mut Setup<'_>, btf_file: Option<&Path>) -> Result<(), Error> {
    btf_file.map_or(Ok(()), |file| check_types(setup, file))?;
    find_offsets(setup)
}

fn run(setup: &mut Setup<'_>, name: &str) -> Result<u32, Error> {
    let program = setup.load(name, Hook::Any(BPF_PROG_TYPE_RAW_TRACEPOINT))?;
    bpf::run(program.as_fd()).during("run a BPF program")
}

/// Fills in [`Config::legacy`](stackpulse_common::config::Config::legacy).
fn find_offsets(setup: &mut Setup<'_>) -> Result<(), Error> {
    let paths = ["mm_struct.mm_rb", "vm_area_struct.vm_rb", "vm_area_struct.vm_start"];
    if let [Some(root), Some(node), Some(start)] = paths.map(|path| setup.btf.offset(path)) {
        let offsets = &mut setup.config.legacy;
        (offsets.mm_root, offsets.vma_node, offsets.vma_start) = (root, node, start);
    }
    // `task_pt_regs` puts them at the top of the stack, with FRED a little below it. BTF does not
    // have the stack's size, which depends on the page size and on KASAN.
    let len = setup.btf.size("pt_regs").ok_or_else(|| Error::UnknownKernel("pt_regs".into()))?;
    let tops = (14..=17).flat_map(|order| [1_u32 << order, (1 << order) - 16]);
    for top in tops {
        setup.config.legacy.stack_registers = top.saturating_sub(len);
        if run(setup, "finds_registers")? != 0 {
            return Ok(());
        }
    }
    Err(Error::UnknownKernel("place for a thread's registers".into()))
}

/// The types of another build would have BPF take one process for another.
fn check_types(setup: &mut Setup<'_>, file: &Path) -> Result<(), Error> {
    /// In `proc_pid_stat(5)`.
    const START_STACK: usize = 28;
    let (pid, tid) = (std::process::id(), rustix::thread::gettid().as_raw_nonzero().get() as u32);
    let name = rustix::thread::name().during("read our own name")?;
    let comm = [name.as_bytes_with_nul()[0].into(), 0];
    let expected = fingerprint(pid, tid, comm, procfs::stat(pid, START_STACK).unwrap_or(0));
    let is_right = run(setup, "own_fingerprint")? == expected;
    if is_right { Ok(()) } else { Err(Error::OtherBtf(file.into())) }
}
