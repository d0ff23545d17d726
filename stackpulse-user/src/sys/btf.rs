//! Just enough of BTF to find types and members. One pass notes where each type starts.

use std::io;

pub const PATH: &str = "/sys/kernel/btf/vmlinux";

#[derive(Clone, Copy)]
pub enum Kind {
    Struct = 4,
    Typedef = 8,
    Function = 12,
}
const UNION: u32 = 5;

pub struct Btf {
    bytes: Vec<u8>,
    strings: usize,
    /// By id, less one.
    types: Vec<Type>,
    /// The ids of the structures, which are a tenth of all.
    structs: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Type {
    name: u32,
    info: u32,
    start: u32,
}

impl Type {
    fn kind(self) -> u32 {
        self.info >> 24 & 0x7f
    }

    fn items(self) -> usize {
        (self.info & 0xff_ffff) as usize
    }
}

impl Btf {
    pub fn of_kernel() -> io::Result<Self> {
        Self::parse(std::fs::read(PATH)?).ok_or_else(|| io::Error::other("its format is unknown"))
    }

    fn parse(bytes: Vec<u8>) -> Option<Self> {
        let mut btf = Self { bytes, strings: 0, types: Vec::new(), structs: Vec::new() };
        if btf.word(0)? & 0xffff != 0xeb9f {
            return None;
        }
        let header = btf.word(4)? as usize;
        let mut at = header + btf.word(8)? as usize;
        let end = at + btf.word(12)? as usize;
        btf.strings = header + btf.word(16)? as usize;
        // A kernel that knows more kinds than we do says how long they are.
        let layouts = if header >= 32 { header + btf.word(24)? as usize } else { usize::MAX >> 1 };
        while at < end {
            let entry = Type { name: btf.word(at)?, info: btf.word(at + 4)?, start: at as u32 };
            let (fixed, each) = match entry.kind() as usize {
                2 | 7..=12 | 16 | 18 => (0, 0),
                1 | 14 | 17 => (4, 0),
                3 => (12, 0),
                6 | 13 => (0, 8),
                4 | 5 | 15 | 19 => (0, 12),
                kind => {
                    btf.word(layouts + 4 * kind).map(|sizes| (sizes & 0xff, sizes >> 8 & 0xff))?
                }
            };
            btf.types.push(entry);
            if entry.kind() == Kind::Struct as u32 {
                btf.structs.push(btf.types.len() as u32);
            }
            at += 12 + fixed as usize + each as usize * entry.items();
        }
        Some(btf)
    }

    fn word(&self, at: usize) -> Option<u32> {
        self.bytes.get(at..)?.first_chunk().copied().map(u32::from_ne_bytes)
    }

    fn is_named(&self, name: u32, wanted: &str) -> bool {
        let text = self.bytes.get(self.strings + name as usize..).unwrap_or_default();
        text.strip_prefix(wanted.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }

    pub fn id(&self, kind: Kind, name: &str) -> Option<u32> {
        let matches = |entry: &Type| entry.kind() == kind as u32 && self.is_named(entry.name, name);
        self.types.iter().position(matches).map(|index| index as u32 + 1)
    }

    /// The byte offset of a member such as `task_struct.thread.fsbase`.
    pub fn offset(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let name = names.next()?;
        let outer = *self
            .structs
            .iter()
            .find(|&&id| self.is_named(self.types[id as usize - 1].name, name))?;
        let step = |(bits, id): (u32, u32), name: &str| {
            self.member(id, name, 0).map(|(more, id)| (bits.wrapping_add(more), id))
        };
        names.try_fold((0, outer), step).map(|(bits, _)| bits / 8)
    }

    /// A member's bit offset and type, looking into anonymous structures and unions.
    fn member(&self, id: u32, name: &str, depth: u32) -> Option<(u32, u32)> {
        let outer = *self.types.get(id.checked_sub(1)? as usize)?;
        if depth > 8 || ![Kind::Struct as u32, UNION].contains(&outer.kind()) {
            return None;
        }
        let mask = if outer.info >> 31 == 1 { 0xff_ffff } else { u32::MAX };
        (0..outer.items()).find_map(|index| {
            let at = outer.start as usize + 12 + 12 * index;
            let (own, id, bits) = (self.word(at)?, self.word(at + 4)?, self.word(at + 8)? & mask);
            if own == 0 {
                self.member(id, name, depth + 1).map(|(more, id)| (bits.wrapping_add(more), id))
            } else {
                self.is_named(own, name).then_some((bits, id))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `struct outer { int a; struct { int b; }; }`, with the inner one at byte 8 and `b` 4 into it.
    fn example() -> Vec<u8> {
        let int = [0, 1 << 24, 4, 32];
        let inner = [0, 4 << 24 | 1, 8, 9, 1, 32];
        let outer = [1, 4 << 24 | 2, 16, 7, 1, 0, 0, 2, 64];
        let words = [&[0x1_eb9f_u32, 24, 0, 76, 76, 11][..], &int, &inner, &outer].concat();
        words.into_iter().flat_map(u32::to_ne_bytes).chain(*b"\0outer\0a\0b\0").collect()
    }

    #[test]
    fn members_are_found_through_anonymous_structures() {
        let btf = Btf::parse(example()).unwrap();
        assert_eq!(
            ["outer.a", "outer.b", "outer.c", "out.a"].map(|path| btf.offset(path)),
            [Some(0), Some(12), None, None]
        );
    }

    #[test]
    fn damage_is_survived() {
        let found = (0..2000).filter_map(|seed| {
            let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), example());
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            Btf::parse(bytes)?.offset("outer.b")
        });
        assert!((1..2000).contains(&found.count()));
    }
}
