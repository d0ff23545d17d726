//! The commands of `bpf(2)` that aya offers only after it has parsed all of the kernel's BTF.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use aya_obj::Function;
use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd};

fn call(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<(i64, bpf_attr)> {
    // SAFETY: `bpf_attr` is a union of structures of integers.
    let mut attr: bpf_attr = unsafe { std::mem::zeroed() };
    fill(&mut attr);
    // SAFETY: the pointers that the callers below put in `attr` come from references that outlive
    // this call, with their true lengths.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut attr, size_of::<bpf_attr>()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok((result, attr)) }
}

fn create(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    // SAFETY: the commands that come here return a new descriptor.
    call(command, fill).map(|(fd, _)| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// A member of the union, to be filled in.
macro_rules! member {
    ($attr:ident.$member:ident) => {
        // SAFETY: the union is zeroed, and zeros are a value of every member.
        unsafe { &mut $attr.$member }
    };
}

/// Sets the only value of an array, and with `freeze` makes it constant.
pub fn set_only_value(map: BorrowedFd<'_>, value: &[u8], freeze: bool) -> io::Result<()> {
    let key = 0_u32;
    call(bpf_cmd::BPF_MAP_UPDATE_ELEM, |attr| {
        let attr = member!(attr.__bindgen_anon_2);
        attr.map_fd = map.as_raw_fd() as u32;
        attr.key = &raw const key as u64;
        attr.__bindgen_anon_1.value = value.as_ptr() as u64;
    })?;
    if freeze {
        call(bpf_cmd::BPF_MAP_FREEZE, |attr| {
            attr.__bindgen_anon_2.map_fd = map.as_raw_fd() as u32
        })?;
    }
    Ok(())
}

pub fn load_btf(btf: &[u8]) -> io::Result<OwnedFd> {
    create(bpf_cmd::BPF_BTF_LOAD, |attr| {
        let attr = member!(attr.__bindgen_anon_7);
        (attr.btf, attr.btf_size) = (btf.as_ptr() as u64, btf.len() as u32);
    })
}

/// What `BPF_PROG_LOAD` is told of where a program will run.
#[derive(Clone, Copy, Default)]
pub struct ProgramType {
    pub kind: u32,
    pub attach_type: u32,
    pub attach_btf_id: u32,
    pub flags: u32,
}

pub struct Program<'a> {
    /// With the descriptors of its maps.
    pub function: &'a Function,
    pub license: &'a CStr,
    pub btf: BorrowedFd<'a>,
    pub kind: ProgramType,
}

impl Program<'_> {
    /// Loads the program. If `log` is not empty, the verifier explains itself there.
    pub fn load(&self, log: &mut [u8]) -> io::Result<OwnedFd> {
        let Self { function, kind, .. } = self;
        let (functions, lines) =
            (function.func_info.func_info_bytes(), function.line_info.line_info_bytes());
        create(bpf_cmd::BPF_PROG_LOAD, |attr| {
            let attr = member!(attr.__bindgen_anon_3);
            (attr.prog_type, attr.prog_flags) = (kind.kind, kind.flags);
            (attr.expected_attach_type, attr.attach_btf_id) =
                (kind.attach_type, kind.attach_btf_id);
            attr.insns = function.instructions.as_ptr() as u64;
            attr.insn_cnt = function.instructions.len() as u32;
            attr.license = self.license.as_ptr() as u64;
            attr.prog_btf_fd = self.btf.as_raw_fd() as u32;
            attr.func_info = functions.as_ptr() as u64;
            attr.func_info_cnt = function.func_info.len() as u32;
            attr.func_info_rec_size = function.func_info_rec_size as u32;
            attr.line_info = lines.as_ptr() as u64;
            attr.line_info_cnt = function.line_info.len() as u32;
            attr.line_info_rec_size = function.line_info_rec_size as u32;
            for (to, byte) in attr.prog_name[..15].iter_mut().zip(function.name.bytes()) {
                *to = byte as _;
            }
            if !log.is_empty() {
                (attr.log_level, attr.log_size) = (1, log.len() as u32);
                attr.log_buf = log.as_mut_ptr() as u64;
            }
        })
    }
}

/// Attaches to a tracepoint, until the result is closed. A program typed by BTF knows its own.
pub fn attach_tracepoint(program: BorrowedFd<'_>, name: Option<&CStr>) -> io::Result<OwnedFd> {
    create(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, |attr| {
        let attr = member!(attr.raw_tracepoint);
        attr.name = name.map_or(0, |name| name.as_ptr() as u64);
        attr.prog_fd = program.as_raw_fd() as u32;
    })
}

/// Runs a program once, in this thread, and returns its result.
pub fn run(program: BorrowedFd<'_>) -> io::Result<u32> {
    let (_, mut attr) =
        call(bpf_cmd::BPF_PROG_TEST_RUN, |attr| attr.test.prog_fd = program.as_raw_fd() as u32)?;
    Ok(member!(attr.test).retval)
}

/// Makes an iterator's program ready for [`iterate`].
pub fn link_iterator(program: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    create(bpf_cmd::BPF_LINK_CREATE, |attr| {
        attr.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        attr.link_create.attach_type = bpf_attach_type::BPF_TRACE_ITER as u32;
    })
}

/// Attaches to a perf event, with a value for `bpf_get_attach_cookie`, until the result is closed.
pub fn link_perf_event(
    program: BorrowedFd<'_>,
    event: BorrowedFd<'_>,
    cookie: u64,
) -> io::Result<OwnedFd> {
    create(bpf_cmd::BPF_LINK_CREATE, |attr| {
        attr.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        attr.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd() as u32;
        attr.link_create.attach_type = bpf_attach_type::BPF_PERF_EVENT as u32;
        attr.link_create.__bindgen_anon_3.perf_event.bpf_cookie = cookie;
    })
}

/// A file whose reading runs the iterator's program on each object.
pub fn iterate(link: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    create(bpf_cmd::BPF_ITER_CREATE, |attr| attr.iter_create.link_fd = link.as_raw_fd() as u32)
}
