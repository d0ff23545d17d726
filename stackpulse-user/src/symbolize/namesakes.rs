//! Longer names for the functions of a file that would otherwise share one: `encode(int)` and
//! `parse (json.c)`.
//!
//! Whether a name is shared is asked of the file's symbol table, never of the samples. So a function
//! has one name in all recordings of a build.

use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::demangle::{Overload, original, with_parameters};
use crate::elf::{self, Elf};
use crate::model::{ElfAddress, until_nul};

/// How many functions of one name are compared at most.
const MAX_COMPARED: usize = 16;
/// Longer names are told apart only when they are compared.
const MAX_HASHED: usize = 1024;

/// A function that was sampled.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sampled {
    /// As it is shown if it has no namesake.
    pub name: Arc<str>,
    /// As a symbol table would have it.
    pub symbol: Arc<str>,
    /// `None` unless it is local to that file.
    pub file: Option<SourceFile>,
    /// Its start, unless it is inlined.
    pub address: Option<ElfAddress>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SourceFile {
    /// The path of its definition, by DWARF.
    Declared(Arc<str>),
    /// The name of the file that was compiled, by the symbol table.
    Compiled(Arc<str>),
}

/// Gives the file that defines the function at an address.
pub type FileAt<'a> = dyn FnMut(ElfAddress) -> Option<Arc<str>> + 'a;

#[derive(Default)]
pub struct Namesakes {
    /// The [`key`] and the number of each function of the table, sorted. It is made when first needed.
    index: Option<Vec<(u32, u32)>>,
    names: FxHashMap<Sampled, Arc<str>>,
}

impl Namesakes {
    pub fn bytes(&self) -> usize {
        self.index.as_deref().map_or(0, size_of_val)
    }

    pub fn name(&mut self, elf: &Elf, function: Sampled, file_at: &mut FileAt<'_>) -> Arc<str> {
        let name = self.names.entry(function).or_insert_with_key(|function| {
            let index = self.index.get_or_insert_with(|| index(elf));
            let key = key(function.symbol.as_bytes());
            let first = index.partition_point(|&(other, _)| other < key);
            let numbers = index[first..].iter().take_while(|&&(other, _)| other == key);
            let others = numbers
                .take(MAX_COMPARED)
                .filter_map(|&(_, number)| elf.symbols().other_than(elf, number, function.address));
            function.name_among(others, file_at)
        });
        name.clone()
    }
}

fn index(elf: &Elf) -> Vec<(u32, u32)> {
    let mut index = Vec::with_capacity(elf.symbols().count());
    elf.symbols().each_name(elf, MAX_HASHED, |number, name| {
        // Rust's names have their whole path.
        if !name.starts_with(b"_R") {
            index.push((key(until_nul(name)), number));
        }
    });
    // As one number, a pair compares without a branch.
    index.sort_unstable_by_key(|&(key, number)| u64::from(key) << 32 | u64::from(number));
    index.shrink_to_fit();
    index
}

/// It is equal for overloads, and for a function's copies and parts.
fn key(symbol: &[u8]) -> u32 {
    let symbol = &symbol[..symbol.len().min(MAX_HASHED)];
    let stem = || FxBuildHasher.hash_one(symbol.split(|byte| b".@".contains(byte)).next());
    Overload::of(symbol).map_or_else(stem, |overload| overload.family) as u32
}

impl Sampled {
    /// Each of `others` can cost a read of the file, so they are taken once, and only as far as
    /// needed.
    fn name_among(
        &self,
        mut others: impl Iterator<Item = elf::Symbol>,
        file_at: &mut FileAt<'_>,
    ) -> Arc<str> {
        let all: Vec<_> = if self.file.is_some() { others.by_ref().collect() } else { Vec::new() };
        let is_overloaded = Overload::of(self.symbol.as_bytes()).is_some_and(|own| {
            let competes = |other: &elf::Symbol| {
                Overload::of(other.name.as_bytes()).is_some_and(|it| own.competes_with(&it))
            };
            all.iter().any(competes) || others.any(|other| competes(&other))
        });
        let name = is_overloaded.then(|| with_parameters(&self.symbol)).flatten();
        let name = name.map_or_else(|| self.name.clone(), Into::into);
        match self.telling_file(&all, file_at) {
            Some(file) => format!("{name} ({file})").into(),
            None => name,
        }
    }

    /// As much of its file's path as tells it from the functions of its name in other files.
    fn telling_file(&self, others: &[elf::Symbol], file_at: &mut FileAt<'_>) -> Option<String> {
        match self.file.as_ref()? {
            SourceFile::Compiled(own) => {
                let is_rival =
                    |it: &elf::Symbol| it.name == *self.symbol && it.file.as_deref() != Some(own);
                others.iter().any(is_rival).then(|| own.rsplit('/').next().unwrap_or(own).into())
            }
            SourceFile::Declared(own) => {
                let rivals =
                    others.iter().filter(|it| original(&it.name) == original(&self.symbol));
                let files = rivals.map(|it| file_at(it.address).unwrap_or_default());
                let len = files.filter(|file| file != own).map(|it| telling_len(own, &it)).max()?;
                let parts: Vec<&str> = own.split('/').collect();
                Some(parts[parts.len().saturating_sub(len)..].join("/"))
            }
        }
    }
}

/// How many of the last parts of `own` tell it from `other`. A folder that holds both is never among
/// them, since it may be that of the build.
fn telling_len(own: &str, other: &str) -> usize {
    let same = |(own, other): &(&str, &str)| own == other;
    let shared_end = own.rsplit('/').zip(other.rsplit('/')).take_while(same).count();
    let shared_start = own.split('/').zip(other.split('/')).take_while(same).count();
    (shared_end + 1).min(own.split('/').count() - shared_start).max(1)
}

/// Whether each unit may have a copy of the file's functions. It would take the DWARF of all those
/// units to find that they are the same.
pub fn is_header(path: &str) -> bool {
    let extension = Path::new(path).extension();
    extension.is_none_or(|it| matches!(it.as_encoded_bytes(), [b'h', ..] | b"inl" | b"tcc"))
}
