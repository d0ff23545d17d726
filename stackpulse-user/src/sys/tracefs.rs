//! The kernel's list of tracepoints, and their fields: <https://docs.kernel.org/trace/events.html>.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

const PLACES: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

pub struct Tracefs {
    events: PathBuf,
    _mount: Option<OwnedFd>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracepoint {
    pub id: u64,
    /// Those that are whole numbers, without the ones that all tracepoints share.
    pub fields: Vec<TraceField>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceField {
    pub name: String,
    pub offset: u32,
    pub size: u32,
    pub is_signed: bool,
    pub is_pointer: bool,
}

impl Tracefs {
    /// Where it is not mounted, this makes a mount that is attached nowhere, which no other process sees.
    pub fn open() -> io::Result<Self> {
        if let Some(events) = PLACES.into_iter().find(|place| fs::read_dir(place).is_ok()) {
            return Ok(Self::at(events));
        }
        let mount = detached_mount()?;
        let events = format!("/proc/self/fd/{}/events", mount.as_raw_fd()).into();
        Ok(Self { events, _mount: Some(mount) })
    }

    pub fn at(events: impl Into<PathBuf>) -> Self {
        Self { events: events.into(), _mount: None }
    }

    /// The file in which probes in user code are defined.
    pub fn uprobe_list(&self) -> PathBuf {
        self.events.with_file_name("uprobe_events")
    }

    /// Each as `system:name`, in order.
    pub fn names(&self) -> Vec<String> {
        // These are the tracers' own records, which no program can be attached to.
        let systems = folders(&self.events).filter(|system| system != "ftrace");
        let of_system = |system: String| {
            folders(&self.events.join(&system)).map(move |name| format!("{system}:{name}"))
        };
        let mut names: Vec<String> = systems.flat_map(of_system).collect();
        names.sort();
        names
    }

    pub fn tracepoint(&self, system: &str, name: &str) -> io::Result<Tracepoint> {
        let format = fs::read_to_string(self.events.join(system).join(name).join("format"))?;
        let id = format.lines().find_map(|line| line.strip_prefix("ID:")?.trim().parse().ok());
        let fields = format.lines().filter_map(field).collect();
        Ok(Tracepoint { id: id.ok_or(io::ErrorKind::InvalidData)?, fields })
    }
}

fn folders(path: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Reads `field:size_t count; offset:32; size:8; signed:0;`.
fn field(line: &str) -> Option<TraceField> {
    let value = |key| line.split(';').find_map(|part| part.trim().strip_prefix(key));
    let declaration = value("field:").filter(|it| !it.contains('[') && !it.contains("_loc "))?;
    let (kind, name) = declaration.rsplit_once([' ', '*'])?;
    let (kind, is_pointer) = (kind.trim_start_matches("const ").trim(), declaration.contains('*'));
    // The argument of a system call takes a whole unsigned word, whatever its type.
    let (size, is_signed) = match kind {
        "int" | "pid_t" | "__s32" => (4, true),
        "unsigned int" | "unsigned" | "u32" | "__u32" => (4, false),
        "long" | "ssize_t" | "off_t" | "loff_t" => (8, true),
        _ => (value("size:")?.parse().ok()?, value("signed:")? == "1"),
    };
    let offset = value("offset:")?.parse().ok()?;
    let is_own = !name.starts_with("common_") && name != "__syscall_nr";
    (is_own && [1, 2, 4, 8].contains(&size)).then(|| TraceField {
        name: name.into(),
        offset,
        size,
        is_signed,
        is_pointer,
    })
}

/// <https://man7.org/linux/man-pages/man2/fsmount.2.html>. It needs `CAP_SYS_ADMIN`.
fn detached_mount() -> io::Result<OwnedFd> {
    const CLOEXEC: libc::c_uint = 1;
    const CREATE: libc::c_uint = 6;
    let check = |result| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    // SAFETY: the calls whose results come here return a new descriptor.
    let own = |fd| unsafe { OwnedFd::from_raw_fd(fd as i32) };
    // SAFETY: the name is a C string.
    let context =
        own(check(unsafe { libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOEXEC) })?);
    let (fd, none) = (context.as_raw_fd(), std::ptr::null::<u8>());
    // SAFETY: this command takes no key and no value.
    check(unsafe { libc::syscall(libc::SYS_fsconfig, fd, CREATE, none, none, 0) })?;
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::syscall(libc::SYS_fsmount, fd, CLOEXEC, 0) }).map(own)
}
