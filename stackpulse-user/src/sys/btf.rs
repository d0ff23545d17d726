//! Just enough of BTF to find types and members. One pass notes where each type starts.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use object::{Object, ObjectSection, ReadCache};

use super::shared::Constant;

pub const PATH: &str = "/sys/kernel/btf/vmlinux";
/// Ten times as much as a kernel has.
const MAX_LEN: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub enum Kind {
    Struct = 4,
    Typedef = 8,
    Function = 12,
}
const ARRAY: u32 = 3;
const UNION: u32 = 5;

pub struct Btf {
    bytes: Box<dyn Deref<Target = [u8]>>,
    strings: usize,
    /// Where each type starts, by its id less one.
    starts: Vec<u32>,
    /// The [`prefix`] and the id of each structure and typedef, which are a tenth of all.
    named: Vec<(u32, u32)>,
}

#[derive(Clone, Copy)]
struct Type {
    name: u32,
    info: u32,
    start: u32,
}

impl Type {
    fn at(bytes: &[u8], start: usize) -> Option<Self> {
        let [name, info] = bytemuck::pod_read_unaligned(bytes.get(start..start + 8)?);
        Some(Self { name, info, start: start as u32 })
    }

    fn kind(self) -> u32 {
        self.info >> 24 & 0x7f
    }

    fn items(self) -> usize {
        (self.info & 0xff_ffff) as usize
    }
}

/// The first bytes of a name, by which most others are passed over.
fn prefix(name: &[u8]) -> u32 {
    name.iter().take(4).take_while(|&&byte| byte != 0).fold(0, |all, &it| all << 8 | u32::from(it))
}

fn unknown_format() -> io::Error {
    io::Error::other("its format is unknown")
}

impl Btf {
    /// From Linux 6.16 on its megabytes need not be copied: `btf_sysfs_vmlinux_mmap` in `kernel/bpf/sysfs_btf.c`.
    pub fn of_kernel() -> io::Result<Self> {
        let (mut file, mut bytes) = (File::open(PATH)?, Vec::new());
        if let Some(mapped) = Constant::map(&file) {
            return Self::parse(mapped).ok_or_else(unknown_format);
        }
        file.read_to_end(&mut bytes)?;
        Self::parse(bytes).ok_or_else(unknown_format)
    }

    /// From a file that holds just BTF, or from the `.BTF` section of a `vmlinux`.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let range = |elf: object::File<'_, _>| elf.section_by_name(".BTF")?.file_range();
        let cache = ReadCache::new(File::open(path)?);
        let (start, len) = object::File::parse(&cache).ok().and_then(range).unwrap_or((0, MAX_LEN));
        let (mut file, mut bytes) = (cache.into_inner(), Vec::new());
        io::Seek::seek(&mut file, io::SeekFrom::Start(start))?;
        file.take(len.min(MAX_LEN)).read_to_end(&mut bytes)?;
        Self::parse(bytes).ok_or_else(unknown_format)
    }

    /// The same BTF, with global linkage for each function whose name starts with `prefix`.
    pub fn with_globals(mut bytes: Vec<u8>, prefix: &str) -> Option<Vec<u8>> {
        const GLOBAL: u8 = 1;
        let btf = Self::parse(bytes.clone())?;
        let types = (1..).map_while(|id| btf.get(id));
        for entry in types.filter(|entry| entry.kind() == Kind::Function as u32) {
            if btf.name(entry.name).starts_with(prefix.as_bytes()) {
                // A function has its linkage where other kinds have their count of items.
                bytes[entry.start as usize + 4] = GLOBAL;
            }
        }
        Some(bytes)
    }

    fn parse(bytes: impl Deref<Target = [u8]> + 'static) -> Option<Self> {
        let mut btf =
            Self { bytes: Box::new(bytes), strings: 0, starts: Vec::new(), named: Vec::new() };
        if btf.word(0)? & 0xffff != 0xeb9f {
            return None;
        }
        let header = btf.word(4)? as usize;
        let mut at = header + btf.word(8)? as usize;
        let end = at + btf.word(12)? as usize;
        btf.strings = header + btf.word(16)? as usize;
        // A kernel that knows more kinds than we do says how long they are.
        let layouts = if header >= 32 { header + btf.word(24)? as usize } else { usize::MAX >> 1 };
        let bytes: &[u8] = &btf.bytes;
        while at < end {
            let entry = Type::at(bytes, at)?;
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
            btf.starts.push(entry.start);
            if [Kind::Struct as u32, Kind::Typedef as u32].contains(&entry.kind()) {
                let name = bytes.get(btf.strings + entry.name as usize..).unwrap_or_default();
                btf.named.push((prefix(name), btf.starts.len() as u32));
            }
            at += 12 + fixed as usize + each as usize * entry.items();
        }
        Some(btf)
    }

    fn word(&self, at: usize) -> Option<u32> {
        self.bytes.get(at..)?.first_chunk().copied().map(u32::from_ne_bytes)
    }

    /// It goes on beyond its end.
    fn name(&self, name: u32) -> &[u8] {
        self.bytes.get(self.strings + name as usize..).unwrap_or_default()
    }

    fn is_named(&self, name: u32, wanted: &str) -> bool {
        self.name(name).strip_prefix(wanted.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }

    fn get(&self, id: u32) -> Option<Type> {
        Type::at(&self.bytes, *self.starts.get(id.checked_sub(1)? as usize)? as usize)
    }

    /// The third word of a type: its size, or the type that it refers to.
    fn size_or_target(&self, id: u32) -> Option<u32> {
        self.word(self.get(id)?.start as usize + 8)
    }

    pub fn id(&self, kind: Kind, name: &str) -> Option<u32> {
        let matches = |&id: &u32| {
            self.get(id).is_some_and(|it| it.kind() == kind as u32 && self.is_named(it.name, name))
        };
        if let Kind::Function = kind {
            return (1..=self.starts.len() as u32).find(matches);
        }
        let wanted = prefix(name.as_bytes());
        self.named.iter().filter(|&&(own, _)| own == wanted).map(|&(_, id)| id).find(matches)
    }

    /// The size of a structure.
    pub fn size(&self, name: &str) -> Option<u32> {
        self.size_or_target(self.id(Kind::Struct, name)?)
    }

    /// How many parameters a typedef of a pointer to a function has.
    pub fn parameters(&self, name: &str) -> Option<usize> {
        let pointer = self.size_or_target(self.id(Kind::Typedef, name)?)?;
        Some(self.get(self.size_or_target(pointer)?)?.items())
    }

    /// The byte offset of a member such as `task_struct.thread.fsbase`.
    pub fn offset(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let outer = self.id(Kind::Struct, names.next()?)?;
        let step = |(bits, id): (u32, u32), name: &str| {
            self.member(id, name, 0).map(|(more, id)| (bits.wrapping_add(more), id))
        };
        names.try_fold((0, outer), step).map(|(bits, _)| bits / 8)
    }

    /// The byte offset of a member of `outer`, if it is an array of the structure `element`.
    pub fn array_of(&self, outer: &str, member: &str, element: &str) -> Option<u32> {
        let (bits, id) = self.member(self.id(Kind::Struct, outer)?, member, 0)?;
        let array = self.get(id).filter(|it| it.kind() == ARRAY)?;
        let own = self.get(self.word(array.start as usize + 12)?)?;
        self.is_named(own.name, element).then_some(bits / 8)
    }

    /// A member's bit offset and type, looking into anonymous structures and unions.
    fn member(&self, id: u32, name: &str, depth: u32) -> Option<(u32, u32)> {
        let outer = self.get(id)?;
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
