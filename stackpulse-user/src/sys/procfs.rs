//! Processes and settings, as `/proc` and `/sys` show them.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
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

pub fn online_cpus() -> io::Result<Vec<u32>> {
    let list = text("/sys/devices/system/cpu/online")?;
    cpu_list(&list).ok_or_else(|| io::Error::other(format!("cannot parse the CPU list {list:?}")))
}

fn cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        cpus.extend((low.parse::<u16>().ok()?..=high.parse().ok()?).map(u32::from));
    }
    Some(cpus)
}

/// The executable mappings that a thread sees, or `None` if it has no memory any more.
pub fn regions(tid: u32) -> io::Result<Option<Vec<Region>>> {
    let maps = fs::read(format!("/proc/{tid}/maps"))?;
    let mut regions: Vec<Region> = maps.split(|&byte| byte == b'\n').filter_map(region).collect();
    // Here the paths start at our root; the sideband's start at the process's.
    if let Ok(root) = fs::read_link(format!("/proc/{tid}/root")) {
        for region in &mut regions {
            if let Ok(inside) = region.path.strip_prefix(&root) {
                region.path = Path::new("/").join(inside);
            }
        }
    }
    Ok((!maps.is_empty()).then_some(regions))
}

fn region(line: &[u8]) -> Option<Region> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let (start, end) = next()?.split_once('-')?;
    next().filter(|access| access.contains('x'))?;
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
    fn only_executable_mappings_count() {
        assert_eq!(region(b"1000-3000 rw-p 00000000 00:00 0 "), None);
        assert_eq!(region(b"1000-3000 rwxp 00000000 00:00 0").unwrap().path, Path::new(""));
    }

    #[test]
    fn cpus_may_be_sparse() {
        assert_eq!(cpu_list("0,2-4,9"), Some(vec![0, 2, 3, 4, 9]));
    }
}
