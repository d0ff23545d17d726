//! The running kernel's image with debug information, where one is installed.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::files::vmlinux_paths;
use crate::elf::{Elf, build_id_in};
use crate::model::BuildId;
use crate::symbolize::code_file::CodeFile;
use crate::symbolize::debug_files::{DebugFiles, has_dwarf, open_each};

pub fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into()
}

pub fn build_id() -> Option<BuildId> {
    build_id_in(&std::fs::read("/sys/kernel/notes").ok()?)
}

pub fn find(debug_files: &DebugFiles) -> Option<Arc<Elf>> {
    with_build_id(&build_id()?, debug_files)
}

pub fn with_build_id(id: &BuildId, debug_files: &DebugFiles) -> Option<Arc<Elf>> {
    let kernel = CodeFile { elf: None, path: PathBuf::new(), build_id: None, root: None };
    let installed = open_each(&kernel, vmlinux_paths(&release()));
    let mut candidates =
        installed.chain(debug_files.with_build_id(&kernel, id)).map(|found| found.elf);
    candidates.find(|elf| elf.build_id.as_ref() == Some(id) && has_dwarf(elf))
}

/// What the build would have written to `System.map`: all code, and the data that is `wanted`.
pub fn system_map(vmlinux: &Elf, wanted: impl Fn(&str) -> bool) -> String {
    let mut map = String::new();
    vmlinux.each_symbol(|name, address, is_code| {
        let name = String::from_utf8_lossy(name);
        if is_code || wanted(&name) {
            let _ = writeln!(map, "{address:016x} {} {name}", if is_code { 'T' } else { 'D' });
        }
    });
    map
}
