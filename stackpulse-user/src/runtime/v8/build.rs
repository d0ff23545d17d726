//! A file that holds V8.

use super::builtins::Builtins;
use super::layout::{Layout, Published, VERSIONS, wanted_name};
use crate::elf::{Elf, number};
use crate::model::{Abi, ElfAddress};
use crate::symbolize::{CodeFile, DebugFiles};

/// V8 alone has more code than this.
const MIN_CODE: u64 = 8 << 20;
/// An embedder exports the first for its addons, and Node the second for debuggers.
const SIGNS: [&str; 2] = ["_ZN2v87Isolate10GetCurrentEv", "v8dbg_SmiTag"];
const VERSION: [&str; 2] = ["_ZN2v88internal7Version6major_E", "_ZN2v88internal7Version6minor_E"];
const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
/// Bounds what a file's symbols can make us keep.
const MAX_SYMBOLS: usize = 1 << 14;

pub struct Build {
    pub abi: Abi,
    pub layout: Layout,
    pub builtins: Builtins,
    /// The size of each bytecode, when its operands have one, two and four bytes. Empty if unknown.
    pub bytecode_sizes: Vec<Vec<u8>>,
}

impl Build {
    /// `None` if the file has no V8. The error says what kind it is that we cannot read.
    pub fn read(file: &CodeFile) -> Option<Result<Self, String>> {
        let elf = file.elf.as_deref()?;
        let is_large = elf.loads().any(|it| it.is_executable && it.file_size >= MIN_CODE);
        (is_large && SIGNS.iter().any(|sign| elf.may_export(sign))).then(|| Self::of_v8(file, elf))
    }

    fn of_v8(file: &CodeFile, elf: &Elf) -> Result<Self, String> {
        let debug = elf.section(".symtab").is_none().then(|| DebugFiles::default().find(file));
        let debug = debug.flatten().filter(|debug| debug.elf.section(".symtab").is_some());
        let (mut integers, mut builtins, mut sizes) = (Vec::new(), Vec::new(), None);
        debug.as_ref().map_or(elf, |debug| &debug.elf).each_symbol(|name, address, _| {
            let is_likely = name.starts_with(b"v8dbg_")
                || name.starts_with(b"Builtins_")
                || (name.ends_with(b"E") && name.starts_with(b"_ZN2v88internal"));
            if !is_likely || integers.len() + builtins.len() > MAX_SYMBOLS {
                return;
            }
            let name = str::from_utf8(name).unwrap_or_default();
            if let Some(name) = wanted_name(name).or(VERSION.contains(&name).then_some(name)) {
                integers.push((Box::from(name), address));
            } else if name.starts_with("Builtins_") {
                builtins.push((address, name.into()));
            } else if name == BYTECODE_SIZES {
                sizes = Some(address);
            }
        });
        // One that is 0 is not in the file.
        let value = |address| number(&elf.loaded(address, 4).ok()?, 0, 4);
        let published: Published =
            integers.into_iter().map(|(name, at)| (name, value(at).unwrap_or(0) as u32)).collect();
        let (abi, layout) = layout(elf.abi, &published)?;
        Ok(Self {
            abi,
            layout,
            builtins: Builtins::read(elf, builtins).ok_or("a V8 whose builtins cannot be found")?,
            bytecode_sizes: sizes.and_then(|at| bytecode_sizes(elf, at)).unwrap_or_default(),
        })
    }
}

fn layout(abi: Option<Abi>, published: &Published) -> Result<(Abi, Layout), String> {
    let [Some(&major), Some(&minor)] = VERSION.map(|name| published.get(name)) else {
        return Err("a V8 of an unknown version".into());
    };
    let name = format!("V8 {major}.{minor}");
    let version = VERSIONS.into_iter().find(|it| it.number == (major, minor)).ok_or(&name)?;
    let abi = abi.filter(|abi| abi.word() == 8).ok_or_else(|| format!("a 32-bit {name}"))?;
    if published.get("TaggedSize") == Some(&4) {
        return Err(format!("{name} with pointer compression"));
    }
    let layout = Layout::new(version, published);
    Ok((abi, layout.ok_or_else(|| format!("{name} without its metadata for debuggers"))?))
}

/// The table has three rows. Each starts with four prefixes and a bytecode without operands, and
/// then has one with one operand.
fn bytecode_sizes(elf: &Elf, address: ElfAddress) -> Option<Vec<Vec<u8>>> {
    let table = elf.loaded(address, 3 * 256).ok()?;
    let starts_row = |row: usize, count: usize| {
        let start = [1, 1, 1, 1, 1, 1 + (1 << row)];
        table.get(row * count..).is_some_and(|rest| rest.starts_with(&start))
    };
    let count = (128..=256).find(|&count| (0..3).all(|row| starts_row(row, count)))?;
    Some(table.get(..3 * count)?.chunks(count).map(Vec::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_v8_that_we_cannot_read_is_told_by_its_cause() {
        for (abi, number, tagged, cause) in [
            (Abi::X86_64, [15, 1], 8, "V8 15.1"),
            (Abi::X86_64, [13, 6], 4, "V8 13.6 with pointer compression"),
            (Abi::I386, [10, 2], 4, "a 32-bit V8 10.2"),
            (Abi::Aarch64, [12, 4], 8, "V8 12.4 without its metadata for debuggers"),
        ] {
            let names = [VERSION[0], VERSION[1], "TaggedSize"].map(Box::from);
            let published = names.into_iter().zip([number[0], number[1], tagged]).collect();
            assert_eq!(layout(Some(abi), &published).err().unwrap(), cause);
        }
    }
}
