//! What the kernel says of the BPF programs and maps that a process holds.

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{fs, io, mem};

use aya_obj::generated::bpf_cmd::{
    self, BPF_BTF_GET_FD_BY_ID, BPF_MAP_GET_FD_BY_ID, BPF_MAP_LOOKUP_ELEM, BPF_OBJ_GET_INFO_BY_FD,
    BPF_PROG_GET_FD_BY_ID,
};
use aya_obj::generated::bpf_map_type::BPF_MAP_TYPE_PROG_ARRAY;
use aya_obj::generated::{bpf_btf_info, bpf_line_info, bpf_map_info, bpf_prog_info};

/// A program as the verifier has left it, without its dead code.
#[derive(Debug)]
pub struct Program {
    /// Cut to 15 bytes.
    pub name: String,
    /// The source file of each run of instructions.
    pub files: Vec<String>,
}

/// The names of the maps that a process has open.
pub fn maps_of(pid: u32) -> BTreeSet<String> {
    let open_maps = ids(pid, "map_id:").into_iter().filter_map(|id| open(BPF_MAP_GET_FD_BY_ID, id));
    open_maps
        .map(|map| text(&info(&map, |_: &mut bpf_map_info| {}).name.map(|it| it as u8)))
        .collect()
}

/// The size of all values of the array with that name, which a process has open.
pub fn bytes_of_array(pid: u32, name: &str) -> Option<u64> {
    let open_maps = ids(pid, "map_id:").into_iter().filter_map(|id| open(BPF_MAP_GET_FD_BY_ID, id));
    let mut all = open_maps.map(|map| info(&map, |_: &mut bpf_map_info| {}));
    let found = all.find(|map| text(&map.name.map(|it| it as u8)) == name)?;
    Some(u64::from(found.value_size) * u64::from(found.max_entries))
}

/// The programs that a process has open or attached, and those that they reach by tail calls.
/// One that is freed meanwhile is left out.
pub fn programs_of(pid: u32) -> Vec<Program> {
    let mut programs = ids(pid, "prog_id:");
    for map in ids(pid, "map_id:").into_iter().filter_map(|id| open(BPF_MAP_GET_FD_BY_ID, id)) {
        if info(&map, |_: &mut bpf_map_info| {}).type_ == BPF_MAP_TYPE_PROG_ARRAY as u32 {
            let (key, mut id) = (0_u32, 0_u32);
            let attr = [map.as_raw_fd() as u64, &raw const key as u64, &raw mut id as u64];
            programs.extend(call(BPF_MAP_LOOKUP_ELEM, attr).map(|_| id));
        }
    }
    programs
        .into_iter()
        .filter_map(|id| open(BPF_PROG_GET_FD_BY_ID, id))
        .map(|it| describe(&it))
        .collect()
}

fn describe(program: &OwnedFd) -> Program {
    let sizes = info(program, |_: &mut bpf_prog_info| {});
    let unset = bpf_line_info { insn_off: 0, file_name_off: 0, line_off: 0, line_col: 0 };
    let mut lines = vec![unset; sizes.nr_line_info as usize];
    info(program, |info: &mut bpf_prog_info| {
        (info.nr_line_info, info.line_info) = (sizes.nr_line_info, lines.as_mut_ptr() as u64);
        info.line_info_rec_size = size_of::<bpf_line_info>() as u32;
    });
    let btf = open(BPF_BTF_GET_FD_BY_ID, sizes.btf_id).expect("the program's BTF");
    let mut bytes = vec![0_u8; info(&btf, |_: &mut bpf_btf_info| {}).btf_size as usize];
    info(&btf, |info: &mut bpf_btf_info| {
        (info.btf_size, info.btf) = (bytes.len() as u32, bytes.as_mut_ptr() as u64);
    });
    // `hdr_len` and `str_off` of `struct btf_header`.
    let strings: u32 =
        [1, 4].map(|word| u32::from_ne_bytes(bytes.as_chunks().0[word])).iter().sum();
    Program {
        name: text(&sizes.name.map(|it| it as u8)),
        files: lines
            .iter()
            .map(|it| text(&bytes[(strings + it.file_name_off) as usize..]))
            .collect(),
    }
}

fn text(bytes: &[u8]) -> String {
    std::ffi::CStr::from_bytes_until_nul(bytes).expect("a NUL").to_string_lossy().into()
}

/// The values of a field in all of `/proc/PID/fdinfo`.
fn ids(pid: u32, field: &str) -> BTreeSet<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/fdinfo")).expect("a running process");
    let all: String =
        entries.flatten().flat_map(|entry| fs::read_to_string(entry.path())).collect();
    all.lines().filter_map(|line| line.strip_prefix(field)?.trim().parse().ok()).collect()
}

/// `attr` is the start of a `union bpf_attr`.
fn call(command: bpf_cmd, mut attr: [u64; 3]) -> io::Result<i32> {
    // SAFETY: the callers' pointers in `attr` outlive the call, and come with their true lengths.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut attr, size_of_val(&attr)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// `None` if it has been freed.
fn open(command: bpf_cmd, id: u32) -> Option<OwnedFd> {
    match call(command, [id.into(), 0, 0]) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        // SAFETY: these commands return a new descriptor.
        result => Some(unsafe { OwnedFd::from_raw_fd(result.expect("CAP_SYS_ADMIN")) }),
    }
}

/// `T` is the kernel's structure for that kind of object. `ask` may point it to buffers.
fn info<T>(object: &OwnedFd, ask: impl FnOnce(&mut T)) -> T {
    // SAFETY: those structures hold only integers.
    let mut info: T = unsafe { mem::zeroed() };
    ask(&mut info);
    let fd_and_len = object.as_raw_fd() as u64 | (size_of::<T>() as u64) << 32;
    call(BPF_OBJ_GET_INFO_BY_FD, [fd_and_len, &raw mut info as u64, 0]).expect("an object's info");
    info
}
