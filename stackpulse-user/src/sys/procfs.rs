//! Processes and settings, as `/proc` and `/sys` show them.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::model::{FileId, FileOffset, Region, RuntimeAddress};

/// The contents of a small file, without the final newline.
pub fn text(path: impl AsRef<Path>) -> io::Result<String> {
    let bytes = fs::read(path)?;
    Ok(String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into())
}

/// A numeric setting such as `kernel/kptr_restrict`.
pub fn sysctl(name: &str) -> Option<i64> {
    text(format!("/proc/sys/{name}")).ok()?.parse().ok()
}

/// The numbers on the line `key:` of a file such as `/proc/PID/status`.
pub fn numbers(path: impl AsRef<Path>, key: &str) -> io::Result<Vec<u32>> {
    let text = text(path)?;
    let line = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    Ok(line.unwrap_or_default().split_whitespace().filter_map(|word| word.parse().ok()).collect())
}

/// The first number on the line `key:` of a thread's status.
pub fn status(tid: u32, key: &str) -> io::Result<u32> {
    let numbers = numbers(format!("/proc/{tid}/status"), key)?;
    numbers.first().copied().ok_or(io::ErrorKind::NotFound.into())
}

fn ids(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn processes() -> Vec<u32> {
    ids("/proc")
}

/// The main thread comes first. Empty if the process is gone.
pub fn threads(pid: u32) -> Vec<u32> {
    ids(&format!("/proc/{pid}/task"))
}

pub fn parent(pid: u32) -> Option<u32> {
    stat(pid, 4)?.try_into().ok()
}

/// A number in `/proc/PID/stat`, by its place as proc(5) counts it.
pub fn stat(pid: u32, field: usize) -> Option<u64> {
    let line = text(format!("/proc/{pid}/stat")).ok()?;
    // The second field is the name, in parentheses, and may hold anything.
    line.rsplit(')').next()?.split_whitespace().nth(field - 3)?.parse().ok()
}

/// The CPUs that are `online`, `present` or `possible`, in order.
pub fn cpus(state: &str) -> io::Result<Vec<u32>> {
    let list = text(format!("/sys/devices/system/cpu/{state}"))?;
    cpu_list(&list).ok_or_else(|| io::Error::other(format!("cannot parse the CPU list {list:?}")))
}

pub fn cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        cpus.extend((low.parse::<u16>().ok()?..=high.parse().ok()?).map(u32::from));
    }
    Some(cpus)
}

/// What `/proc/PID/maps` tells of a process's code.
#[derive(Default)]
pub struct Maps {
    /// The executable mappings.
    pub regions: Vec<Region>,
    /// The private mappings from the middle of a file that follow code from elsewhere. They may be
    /// all that is left of a library whose code was replaced.
    pub neighbours: Vec<Region>,
    /// See [`process_context`].
    pub context: Option<u64>,
}

/// The code that the kernel maps into our own process.
pub fn own_vdso() -> Option<Vec<u8>> {
    let regions = regions(std::process::id()).ok()??;
    let region = regions.iter().find(|region| region.path.as_os_str() == "[vdso]")?;
    let mut bytes = vec![0; region.size() as usize];
    fs::File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, region.start.0).ok()?;
    Some(bytes)
}

/// The executable mappings that a thread sees, or `None` if it has no memory any more.
pub fn regions(tid: u32) -> io::Result<Option<Vec<Region>>> {
    Ok(maps(tid)?.map(|maps| maps.regions))
}

pub fn maps(tid: u32) -> io::Result<Option<Maps>> {
    let text = fs::read(format!("/proc/{tid}/maps"))?;
    let mut maps = Maps { context: process_context(&text), ..parse_maps(&text) };
    // Here the paths start at our root; the sideband's start at the process's.
    if let Ok(root) = fs::read_link(format!("/proc/{tid}/root")) {
        for region in maps.regions.iter_mut().chain(&mut maps.neighbours) {
            if let Ok(inside) = region.path.strip_prefix(&root) {
                region.path = Path::new("/").join(inside);
            }
        }
    }
    Ok((!text.is_empty()).then_some(maps))
}

/// Where, by the text of its `maps`, a process publishes OpenTelemetry's process context.
pub fn process_context(maps: &[u8]) -> Option<u64> {
    const NAMES: [&[u8]; 3] = [b"/memfd:OTEL_CTX", b"[anon:OTEL_CTX]", b"[anon_shmem:OTEL_CTX]"];
    let is_named = |line: &&[u8]| {
        let line = line.strip_suffix(b" (deleted)").unwrap_or(line);
        NAMES.iter().any(|name| line.ends_with(name))
    };
    Some(region(maps.split(|&byte| byte == b'\n').find(is_named)?)?.start.0)
}

fn parse_maps(text: &[u8]) -> Maps {
    // The file of the last code, until another file's mapping follows it.
    let (mut maps, mut last_code) = (Maps::default(), None);
    for line in text.split(|&byte| byte == b'\n') {
        let access = line.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
        let is_code = access.contains(&b'x');
        let Some(region) = (is_code || last_code.is_some()).then(|| region(line)).flatten() else {
            continue;
        };
        let follows_other = last_code.take_if(|_| region.file.inode != 0);
        if follows_other.is_some_and(|file| file != region.file)
            && region.offset.0 > 0
            && access.contains(&b'p')
        {
            maps.neighbours.push(region.clone());
        }
        if is_code {
            last_code = Some(region.file.clone());
            maps.regions.push(region);
        }
    }
    maps
}

fn region(line: &[u8]) -> Option<Region> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let ((start, end), _access) = (next()?.split_once('-')?, next()?);
    let offset = FileOffset(hex(next()?)?);
    let (major, minor) = next()?.split_once(':')?;
    let device = (hex(major)? as u32, hex(minor)? as u32);
    let file = FileId { device, inode: next()?.parse().ok()?, ..FileId::default() };
    let path = file_path(&unescape(fields.next().unwrap_or_default().trim_ascii_start(), b"\n"));
    Some(Region {
        start: RuntimeAddress(hex(start)?),
        end: RuntimeAddress(hex(end)?),
        offset,
        file,
        path,
    })
}

/// A path as the kernel prints it, without the mark of a deleted file.
pub fn file_path(printed: &[u8]) -> PathBuf {
    OsString::from_vec(printed.strip_suffix(b" (deleted)").unwrap_or(printed).into()).into()
}

/// The first 16 KiB of a process's arguments. There are none until `exec` has put them in place.
pub fn arguments(pid: u32) -> Vec<String> {
    let mut bytes = Vec::new();
    let file = fs::File::open(format!("/proc/{pid}/cmdline"));
    let _ = file
        .and_then(|file| io::Read::read_to_end(&mut io::Read::take(file, 16 << 10), &mut bytes));
    // A process that sets its title pads that with NULs.
    let text = String::from_utf8_lossy(&bytes);
    text.trim_end_matches('\0').split_terminator('\0').map(Into::into).collect()
}

pub fn executable(tid: u32) -> Option<PathBuf> {
    Some(file_path(fs::read_link(format!("/proc/{tid}/exe")).ok()?.as_os_str().as_bytes()))
}

/// Undoes the kernel's `\012` notation for the bytes in `escaped`.
pub fn unescape(mut text: &[u8], escaped: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    while let Some(&byte) = text.split_off_first() {
        let octal = || u8::from_str_radix(str::from_utf8(text.get(..3)?).ok()?, 8).ok();
        match (byte == b'\\').then(octal).flatten().filter(|code| escaped.contains(code)) {
            Some(code) => {
                plain.push(code);
                text = &text[3..];
            }
            None => plain.push(byte),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_any_byte() {
        let line = b"1000-3000 r-xp 00002000 fd:01 77      /a b\\012\xff\\101 (deleted)";
        let region = region(line).unwrap();
        assert_eq!(region.path.as_os_str().as_bytes(), b"/a b\n\xff\\101");
        assert_eq!((region.start.0, region.end.0, region.offset.0), (0x1000, 0x3000, 0x2000));
        assert_eq!((region.file.device, region.file.inode), ((0xfd, 1), 77));
    }

    #[test]
    fn only_code_counts_and_the_rest_of_a_file_that_follows_other_code() {
        let maps = parse_maps(
            b"1000-2000 r--p 00000000 fd:01 7 /moved\n2000-3000 r-xp 00000000 00:00 0\n\
              3000-4000 rw-p 00000000 00:00 0 \n4000-5000 r--p 00003000 fd:01 7 /moved\n\
              5000-6000 rwxp 00000000 00:00 0\n6000-7000 r-xp 00000000 fd:01 8 /whole\n\
              7000-8000 rw-p 00001000 fd:01 8 /whole\n8000-9000 r--p 00001000 fd:01 9 /data\n",
        );
        let starts = |regions: &[Region]| regions.iter().map(|it| it.start.0).collect::<Vec<_>>();
        assert_eq!(starts(&maps.regions), [0x2000, 0x5000, 0x6000]);
        assert_eq!(starts(&maps.neighbours), [0x4000]);
        assert_eq!(maps.regions[0].path, Path::new(""));
    }

    #[test]
    fn cpus_may_be_sparse() {
        assert_eq!(cpu_list("0,2-4,9"), Some(vec![0, 2, 3, 4, 9]));
    }
}
