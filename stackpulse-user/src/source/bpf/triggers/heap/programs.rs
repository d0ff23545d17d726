//! The BPF programs that go on allocators.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_KPROBE;

use crate::source::bpf::error::Error;
use crate::source::bpf::object::Hook;
use crate::source::bpf::probes::Handler;
use crate::source::bpf::triggers::Setup;
use crate::sys::bpf;

/// As a number, it is a site's handler. Those for an entry are named after a function that has its
/// size in the same arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Malloc,
    Calloc,
    Realloc,
    Reallocarray,
    PosixMemalign,
    Return,
    Clearing,
    Free,
    PreloadAlloc,
    PreloadFree,
    OwnAlloc,
    OwnFree,
    NewTlab,
    OutsideTlab,
}

/// In the order of [`Program`]: its name, whether it goes on in the sampler, and whether its probes
/// are there only part of the time.
const ALL: [(&str, bool, bool); 14] = [
    ("on_malloc", false, true),
    ("on_calloc", false, true),
    ("on_realloc", false, true),
    ("on_reallocarray", false, true),
    ("on_posix_memalign", false, true),
    ("on_allocated", true, true),
    ("on_clearing", true, true),
    ("on_free", false, false),
    ("on_preload_alloc", true, false),
    ("on_preload_free", false, false),
    ("on_program_alloc", true, false),
    ("on_program_free", false, false),
    ("on_new_tlab", true, false),
    ("on_outside_tlab", true, false),
];

/// They share one sampler, which is by far the largest to verify.
pub fn load(setup: &mut Setup<'_>) -> Result<Vec<Handler>, Error> {
    let hook = Hook::Any(BPF_PROG_TYPE_KPROBE);
    let (mut handlers, mut arrays) = (Vec::new(), Vec::new());
    for (name, samples, is_switched) in ALL {
        let program = if samples {
            let caller = setup.object.program(name, hook, setup.btf)?;
            let (program, array) = setup.loader.load_caller(&caller, &setup.config)?;
            arrays.push(array);
            program
        } else {
            setup.load(name, hook)?
        };
        handlers.push(if is_switched {
            Handler::switched(program)
        } else {
            Handler::always(program)
        });
    }
    setup.add_sampler("sample_allocation", hook, move |sampler: OwnedFd| {
        let value = sampler.as_raw_fd().to_ne_bytes();
        arrays.iter().try_for_each(|array| bpf::set_only_value(array.fd().as_fd(), &value, false))
    })?;
    Ok(handlers)
}
