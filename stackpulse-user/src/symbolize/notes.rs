//! What the user is told when a file gives fewer names than it should: the file, the cause and the cure.

use std::path::Path;

use super::code_file::CodeFile;
use super::debug_files::{Found, supplement_link};
use super::dwarf::Gap;
use crate::elf;

pub fn bad_table(path: &Path, table: &str, error: &elf::Error) -> String {
    format!("the {table} of {} gives no names: {error}; {}", path.display(), error.cure())
}

pub fn bad_dwarf(path: &Path, error: &elf::Error) -> String {
    format!("{} gives no lines or inlined frames: {error}; {}", path.display(), error.cure())
}

pub fn of_own_tables(file: &CodeFile) -> Option<String> {
    let (elf, path) = (file.elf.as_ref()?, file.path.display());
    if elf.has_lost_sections {
        Some(format!(
            "{path} has corrupt section headers, so only what it exports has names; install it again"
        ))
    } else if elf.is_go && elf.go().is_none() {
        Some(format!(
            "the Go function table of {path} is damaged or of an unknown version, so its stacks \
             may be truncated; build it with Go 1.18 or later"
        ))
    } else {
        None
    }
}

/// `None` if `debug` needs none.
pub fn no_supplement(debug: &Found) -> Option<String> {
    let (wanted, _) = supplement_link(&debug.elf)?;
    Some(format!(
        "{} lacks inlined frames without its dwz supplement {}; put that in a --symbol-dir",
        debug.path.display(),
        wanted.display()
    ))
}

pub fn of_gap(file: &CodeFile, gap: Option<&Gap>, has_unnamed: bool) -> Option<String> {
    let path = file.path.display();
    match gap {
        Some(Gap::Corrupt(offset)) => Some(format!(
            "some frames of {path} lack lines: its DWARF is corrupt in the unit at {offset:#x}; \
             build or install it again"
        )),
        Some(Gap::Unread(error)) => {
            Some(format!("some frames of {path} lack lines: {error}; {}", error.cure()))
        }
        Some(Gap::NoSplitFile(split)) => Some(format!(
            "some frames of {path} lack inlined frames: {} is missing or of another build; \
             put the .dwo files or the .dwp in a --symbol-dir",
            split.display()
        )),
        None => (has_unnamed && file.elf.as_ref()?.has_changed()).then(|| {
            format!(
                "{path} was overwritten while in use, so some frames lack names and callers; \
                 run `symbolize` with a copy of the old file in a --symbol-dir"
            )
        }),
    }
}
