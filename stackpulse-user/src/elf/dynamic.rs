//! The tables that the dynamic linker uses. They are found without section headers.

use object::elf::{self as abi, DynamicTag};
use rustc_hash::FxHashMap;

use super::file::ElfFile;
use super::number::number;
use super::raw_symbols::Place;
use super::relocate::Relocation;
use crate::model::{ElfAddress, FileOffset};

pub struct Dynamic<'a> {
    elf: &'a ElfFile,
    entries: Vec<u8>,
}

impl<'a> Dynamic<'a> {
    pub fn of(elf: &'a ElfFile) -> Option<Self> {
        let segment = elf.segment(abi::PT_DYNAMIC)?;
        Some(Self { elf, entries: elf.read(segment.offset, segment.file_size.min(64 << 10)).ok()? })
    }

    fn all(&self, tag: DynamicTag) -> impl Iterator<Item = u64> {
        let word = self.elf.word();
        let entries = self.entries.chunks_exact(2 * word);
        let own = entries.filter(move |entry| number(entry, 0, word) == Some(tag.0 as u64));
        own.filter_map(move |entry| number(entry, word, word))
    }

    fn get(&self, tag: DynamicTag) -> Option<u64> {
        self.all(tag).next()
    }

    fn texts(&self, tag: DynamicTag) -> Vec<String> {
        let names = self.offset(abi::DT_STRTAB);
        self.all(tag).filter_map(|offset| self.elf.text_at(names? + offset, 4096)).collect()
    }

    /// For each of `count` symbols, the offset among the names of the version that it is defined in,
    /// or 0: <https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html>.
    pub fn versions(&self, count: u64) -> Vec<u32> {
        const HIDDEN: u16 = 0x8000;
        const MAX_VERSIONS: usize = 1024;
        let field = |address, at, len| number(&self.elf.loaded(address, 20).ok()?, at, len);
        let next = |&own: &ElfAddress| Some(own + field(own, 16, 4).filter(|&step| step != 0)?);
        let definitions = std::iter::successors(self.address(abi::DT_VERDEF), next);
        // The first bears the name of the file.
        let names: FxHashMap<u16, u32> = (definitions.take(MAX_VERSIONS).skip(1))
            .filter_map(|own| {
                Some((field(own, 4, 2)? as u16, field(own + field(own, 12, 4)?, 0, 4)? as u32))
            })
            .collect();
        let table = self.address(abi::DT_VERSYM).filter(|_| !names.is_empty());
        let table = table.and_then(|table| self.elf.loaded(table, 2 * count.min(8 << 20)).ok());
        let name = |&index| names.get(&(u16::from_le_bytes(index) & !HIDDEN)).copied().unwrap_or(0);
        table.unwrap_or_default().as_chunks().0.iter().map(name).collect()
    }

    fn address(&self, tag: DynamicTag) -> Option<ElfAddress> {
        self.get(tag).map(ElfAddress)
    }

    fn offset(&self, tag: DynamicTag) -> Option<FileOffset> {
        Some(self.elf.place_of(self.address(tag)?)?.0)
    }

    pub fn symbols(&self) -> Option<Place> {
        let count = match self.address(abi::DT_HASH) {
            Some(address) => number(&self.elf.loaded(address, 8).ok()?, 4, 4)?,
            None => self.count_by_gnu_hash()?,
        };
        let (names, names_len) = (self.offset(abi::DT_STRTAB)?, self.get(abi::DT_STRSZ)?);
        Some(Place { offset: self.offset(abi::DT_SYMTAB)?, count, names, names_len })
    }

    /// Where the buckets are, how many, and the first symbol that the table has.
    fn gnu_hash(&self) -> Option<(ElfAddress, u64, u64)> {
        let table = self.address(abi::DT_GNU_HASH)?;
        let head = self.elf.loaded(table, 16).ok()?;
        let (buckets, first, filter) =
            (number(&head, 0, 4)?, number(&head, 4, 4)?, number(&head, 8, 4)?);
        Some((table + 16 + filter * self.elf.word() as u64, buckets, first))
    }

    fn words(&self, address: ElfAddress, count: u64) -> Vec<u32> {
        let bytes = self.elf.loaded(address, 4 * count.min(1 << 20)).unwrap_or_default();
        bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
    }

    /// The last symbol ends the chain of the highest bucket.
    fn count_by_gnu_hash(&self) -> Option<u64> {
        let (start, buckets, first) = self.gnu_hash()?;
        let last = u64::from(self.words(start, buckets).into_iter().max()?);
        let Some(index) = last.checked_sub(first) else { return Some(first) };
        let chain = self.words(start + 4 * (buckets + index), 1024);
        Some(last + chain.iter().position(|hash| hash & 1 == 1)? as u64 + 1)
    }

    /// Whether the GNU hash table has the hash of `name`.
    fn may_export(&self, name: &str) -> Option<bool> {
        let Some((start, buckets, first)) = self.gnu_hash() else {
            return self.has_in_old_table(name);
        };
        let hash = abi::gnu_hash(name.as_bytes());
        let bucket = *self.words(start + 4 * u64::from(hash).checked_rem(buckets)?, 1).first()?;
        let chain = self.words(start + 4 * (buckets + u64::from(bucket).checked_sub(first)?), 256);
        let own = chain.split_inclusive(|hash| hash & 1 == 1).next()?;
        Some(own.iter().any(|other| other | 1 == hash | 1))
    }

    /// The relocations for the PLT, or the others.
    pub fn relocations(&self, for_plt: bool) -> Vec<Relocation> {
        let (table, len) = match (for_plt, self.elf.is_64) {
            (true, _) => (abi::DT_JMPREL, abi::DT_PLTRELSZ),
            (false, true) => (abi::DT_RELA, abi::DT_RELASZ),
            (false, false) => (abi::DT_REL, abi::DT_RELSZ),
        };
        let bytes = self
            .address(table)
            .zip(self.get(len))
            .and_then(|(table, len)| self.elf.loaded(table, len.min(64 << 20)).ok());
        Relocation::parse(&bytes.unwrap_or_default(), self.elf.is_64).collect()
    }

    /// Go's linker writes only the System V table, whose chains hold no hashes.
    fn has_in_old_table(&self, name: &str) -> Option<bool> {
        const MAX_CHAIN: usize = 256;
        let word = |address| self.words(address, 1).first().copied().map(u64::from);
        let (table, symbols) = (self.address(abi::DT_HASH)?, self.address(abi::DT_SYMTAB)?);
        let (names, buckets) = (self.address(abi::DT_STRTAB)?, word(table)?);
        let first =
            word(table + 8 + 4 * u64::from(abi::hash(name.as_bytes())).checked_rem(buckets)?);
        let chain = std::iter::successors(first, |index| word(table + 8 + 4 * (buckets + index)));
        let (symbol_len, wanted) = (if self.elf.is_64 { 24 } else { 16 }, format!("{name}\0"));
        let is_it = |index: u64| {
            let own = word(symbols + symbol_len * index).map(|offset| names + offset);
            own.and_then(|own| self.elf.loaded(own, wanted.len() as u64).ok())
                .is_some_and(|own| own == wanted.as_bytes())
        };
        Some(chain.take_while(|&index| index != 0).take(MAX_CHAIN).any(is_it))
    }

    pub fn got(&self) -> Option<ElfAddress> {
        self.address(abi::DT_PLTGOT)
    }
}

impl ElfFile {
    /// The names of the libraries that it is linked to.
    pub fn needed_libraries(&self) -> Vec<String> {
        Dynamic::of(self).map(|dynamic| dynamic.texts(abi::DT_NEEDED)).unwrap_or_default()
    }

    /// Its own lists of the folders that have those.
    pub fn library_paths(&self) -> Vec<String> {
        let lists =
            |dynamic: Dynamic<'_>| [abi::DT_RUNPATH, abi::DT_RPATH].map(|it| dynamic.texts(it));
        Dynamic::of(self).map(lists).unwrap_or_default().concat()
    }

    /// `false` if the file exports no such symbol. It takes a few small reads, so it can be asked of
    /// every file before [`Self::addresses_of`] is.
    pub fn may_export(&self, name: &str) -> bool {
        Dynamic::of(self).and_then(|dynamic| dynamic.may_export(name)).unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use stackpulse_tests::{Session, succeed};

    use crate::elf::Elf;

    #[test]
    fn either_hash_table_tells_what_is_exported() {
        let session = Session::empty();
        let source: Vec<String> = (0..300).map(|number| format!("int name{number};")).collect();
        std::fs::write(session.path("lib.c"), source.concat()).unwrap();
        for style in ["gnu", "sysv"] {
            succeed(&mut session.tool(&format!("gcc -shared lib.c -Wl,--hash-style={style}")));
            let elf = Elf::open(std::fs::File::open(session.path("a.out")).unwrap()).unwrap();
            for number in 0..600 {
                assert_eq!(elf.may_export(&format!("name{number}")), number < 300, "{style}");
            }
        }
    }
}
