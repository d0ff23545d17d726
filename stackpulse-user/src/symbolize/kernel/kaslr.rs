//! Symbols for a kernel that hides its own: those of its build, moved to where it runs.

use std::fs::File;
use std::io::Read;
use std::ops::Range;

use super::kallsyms::{Kallsyms, fields};
use super::vmlinux::{release, system_map};
use crate::elf::Elf;
use crate::model::RuntimeAddress;

/// How many symbols must have moved by the same distance for a map to be this kernel's.
const MIN_ANCHORS: usize = 3;

/// The true addresses of a few symbols. The notes at the start of `/proc/kcore` have them for crash
/// dumps: <https://docs.kernel.org/admin-guide/kdump/vmcoreinfo.html>. `None` unless we are root.
fn running_anchors() -> Option<Vec<(String, u64)>> {
    let mut notes = Vec::new();
    File::open("/proc/kcore").ok()?.take(64 << 10).read_to_end(&mut notes).ok()?;
    Some(anchors(&String::from_utf8_lossy(&notes)))
}

/// The address of `_stext`.
pub fn hidden_text() -> Option<RuntimeAddress> {
    let (_, address) = running_anchors()?.into_iter().find(|(name, _)| name == "_stext")?;
    Some(RuntimeAddress(address))
}

/// From `_stext` to the first of the others, which are all data.
pub fn hidden_range() -> Option<Range<RuntimeAddress>> {
    let start = hidden_text()?;
    let others = running_anchors()?.into_iter().map(|(_, address)| RuntimeAddress(address));
    Some(start..others.filter(|&address| address > start).min()?)
}

/// The symbols, and where they came from.
pub fn moved_symbols(vmlinux: Option<&Elf>) -> Option<(Kallsyms, String)> {
    let (anchors, release) = (running_anchors()?, release());
    let places = ["/usr/lib/debug/boot/System.map-", "/boot/System.map-"]
        .map(|start| format!("{start}{release}"));
    let places = places
        .into_iter()
        .chain(["", "build/"].map(|folder| format!("/lib/modules/{release}/{folder}System.map")));
    let maps = places.filter_map(|path| Some((std::fs::read(&path).ok()?, path)));
    let mut maps = maps.chain(
        vmlinux.into_iter().filter_map(|elf| Some((map_of(elf, &anchors)?, "vmlinux".into()))),
    );
    maps.find_map(|(map, source)| {
        Some((Kallsyms::parse(&map[..], shift(&map, &anchors)?)?, source))
    })
}

/// From lines such as `SYMBOL(_stext)=ffffffff8a200000`.
fn anchors(notes: &str) -> Vec<(String, u64)> {
    let anchor = |line: &str| {
        let (name, address) = line.strip_prefix("SYMBOL(")?.split_once(")=")?;
        Some((name.into(), u64::from_str_radix(address, 16).ok()?))
    };
    // `mem_section` is listed by its value, not its address.
    notes
        .lines()
        .filter_map(anchor)
        .filter(|(name, _): &(String, u64)| name != "mem_section")
        .collect()
}

/// How far the kernel is from `map`'s addresses, if all anchors that the map has agree.
fn shift(map: &[u8], anchors: &[(String, u64)]) -> Option<u64> {
    let distance = |(address, _, name): (u64, u8, &[u8])| {
        anchors
            .iter()
            .find(|(own, _)| own.as_bytes() == name)
            .map(|(_, running)| running.wrapping_sub(address))
    };
    let distances: Vec<u64> =
        map.split(|&byte| byte == b'\n').filter_map(fields).filter_map(distance).collect();
    let first = *distances.first()?;
    (distances.len() >= MIN_ANCHORS && distances.iter().all(|&distance| distance == first))
        .then_some(first)
}

fn map_of(vmlinux: &Elf, anchors: &[(String, u64)]) -> Option<Vec<u8>> {
    let map = system_map(vmlinux, |name| anchors.iter().any(|(anchor, _)| anchor == name));
    (!map.is_empty()).then(|| map.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_of_another_build_is_refused() {
        let anchors = anchors(
            "OSRELEASE=6\nSYMBOL(a)=ffffffff8a000000\nSYMBOL(b)=ffffffff8a000100\nSYMBOL(c)=ffffffff8a000200\n",
        );
        let map = "ffffffff81000000 T a\nffffffff81000100 D b\nffffffff81000200 D c\n";
        assert_eq!(shift(map.as_bytes(), &anchors), Some(0x900_0000));
        assert_eq!(shift(map.replace("200", "240").as_bytes(), &anchors), None);
        assert_eq!(shift(&map.as_bytes()[..21], &anchors), None);
    }
}
