//! Every function that a file names, for a search by name.

use object::elf as abi;

use super::dynamic::Dynamic;
use super::file::ElfFile;
use super::raw_symbols::{Entry, Place};
use crate::model::{ElfAddress, until_nul};

const MAX_NAMES: u64 = 256 << 20;
const MAX_NAME: usize = 4096;

pub struct FunctionSymbol<'a> {
    /// Mangled, and without its version.
    pub name: &'a [u8],
    /// Empty if it has none.
    pub version: &'a [u8],
    pub address: ElfAddress,
    /// 0 if unknown.
    pub size: u64,
    /// An IFUNC: the code at `address` only chooses the function.
    pub is_indirect: bool,
}

impl ElfFile {
    /// Shows `visit` the functions of the dynamic symbol table.
    pub fn each_exported_function(&self, mut visit: impl FnMut(&FunctionSymbol<'_>)) {
        let Some(dynamic) = Dynamic::of(self) else { return };
        if let Some(place) = dynamic.symbols() {
            self.each_function_in(place, &dynamic.versions(place.count), &mut visit);
        }
    }

    /// Those, and those of `.symtab`, so some come twice.
    pub fn each_function(&self, mut visit: impl FnMut(&FunctionSymbol<'_>)) {
        self.each_exported_function(&mut visit);
        if let Some(place) = self.section(".symtab").and_then(|table| Place::of(self, table)) {
            self.each_function_in(place, &[], &mut visit);
        }
    }

    /// `versions` has, for each symbol, the offset of its version among the names.
    fn each_function_in(
        &self,
        place: Place,
        versions: &[u32],
        visit: &mut impl FnMut(&FunctionSymbol<'_>),
    ) {
        let names = self.read(place.names, place.names_len.min(MAX_NAMES)).unwrap_or_default();
        let text = |offset: u32| {
            let rest = names.get(offset as usize..).unwrap_or_default();
            until_nul(&rest[..rest.len().min(MAX_NAME)])
        };
        let mut versions = versions.iter();
        let _ =
            place.entries_where(self, |&Entry { name, address, size, kind, section, .. }| {
                let listed = versions.next().map_or(&[][..], |&offset| text(offset));
                // A label without a type may as well be data.
                if matches!(kind, abi::STT_FUNC | abi::STT_GNU_IFUNC) && section != 0 && name != 0 {
                    let mut parts = text(name).split(|&byte| byte == b'@');
                    visit(&FunctionSymbol {
                        name: parts.next().unwrap_or_default(),
                        version: parts.next_back().unwrap_or(listed),
                        address,
                        size: size.into(),
                        is_indirect: kind == abi::STT_GNU_IFUNC,
                    });
                }
                false
            });
    }
}
