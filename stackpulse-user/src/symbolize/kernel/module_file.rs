//! The file of a loaded module, and its DWARF.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files::{debug_tree_paths, read_file};
use super::modules::LoadedModule;
use super::naming::{Function, scopes};
use crate::elf::Elf;
use crate::model::{ElfAddress, RuntimeAddress};
use crate::symbolize::code_file::CodeFile;
use crate::symbolize::debug_files::{DebugFiles, has_dwarf, open_each};
use crate::symbolize::dwarf::{Dwarf, Scope};

pub struct ModuleFile {
    elf: Arc<Elf>,
    dwarf: Option<Dwarf>,
}

impl ModuleFile {
    /// `path` is where depmod has the module. Only a file with the loaded module's build ID is used.
    pub fn open(
        module: &LoadedModule,
        path: Option<PathBuf>,
        debug_files: &DebugFiles,
        lines: bool,
        notes: &mut Vec<String>,
    ) -> Option<Self> {
        let id = module.details().build_id.clone()?;
        let mut warn = |path: &Path, problem: &dyn std::fmt::Display| {
            notes.push(format!(
                "{} is not used for module {}: {problem}",
                path.display(),
                module.name
            ));
        };
        let installed = path.as_deref().and_then(|path| match read_file(path) {
            Ok(elf) if elf.build_id.as_ref() == Some(&id) => Some(Arc::new(elf)),
            other => {
                let other_build = "its build ID is not the loaded module's; reload the module";
                warn(
                    path,
                    &other
                        .err()
                        .map_or(other_build.into(), |error| format!("{error}; install it again")),
                );
                None
            }
        });
        let file = CodeFile {
            elf: installed,
            path: path.unwrap_or_default(),
            build_id: Some(id),
            root: None,
        };
        let in_tree = || {
            let found = open_each(&file, debug_tree_paths(&file.path)).map(|found| found.elf);
            found.into_iter().find(|elf| elf.build_id == file.build_id && has_dwarf(elf))
        };
        let debug = file.elf.clone().filter(|elf| has_dwarf(elf)).or_else(in_tree);
        let elf = debug.or_else(|| Some(debug_files.find(&file)?.elf)).or(file.elf.clone())?;
        let dwarf = (lines && has_dwarf(&elf))
            .then(|| Dwarf::open(&elf, None).inspect_err(|error| warn(&file.path, error)).ok());
        Some(Self { elf, dwarf: dwarf.flatten() })
    }

    pub fn has_dwarf(&self) -> bool {
        has_dwarf(&self.elf)
    }

    /// The function and the scopes at each address.
    pub fn look_up(
        &mut self,
        module: &LoadedModule,
        addresses: &[RuntimeAddress],
    ) -> (Vec<Option<Function>>, Option<Vec<Vec<Scope>>>) {
        // The kernel places each section on its own, so only an offset in a section means something.
        let in_file = |address: &RuntimeAddress| {
            module.details().sections.iter().find_map(|(name, start)| {
                let mut sections = self.elf.sections.iter();
                let section = sections.find(|it| it.name == *name && it.is_code())?;
                let offset = address.offset_from(*start).filter(|&offset| offset < section.size)?;
                Some(section.address + offset)
            })
        };
        let addresses: Vec<Option<ElfAddress>> = addresses.iter().map(in_file).collect();
        let function = |&address: &Option<ElfAddress>| {
            let symbol = self.elf.symbol(address?)?;
            Some(Function { name: symbol.name, offset: address? - symbol.address })
        };
        let functions = addresses.iter().map(function).collect();
        // DWARF has no code at address 0.
        let addresses = addresses.into_iter().map(Option::unwrap_or_default);
        (functions, self.dwarf.as_mut().map(|dwarf| scopes(dwarf, addresses)))
    }
}
