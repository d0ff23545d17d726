//! What the native functions of an interpreter's file do for it.

use std::ops::Range;

use crate::elf::Elf;
use crate::model::{ElfAddress, LoadBias};
use crate::runtime::interface::Native;
use crate::symbolize::{CodeFile, DebugFiles};

/// What a native frame does for the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is in another file.
    Foreign,
    /// One call of it runs a group of the language's frames.
    Evaluator,
    /// It only leads from one of the language's frames to the next, or into C. Views hide it.
    Plumbing,
    /// It repeats what the language's frames tell, and is left out.
    Redundant,
    Other,
}

pub struct Roles {
    /// The executable segments.
    code: Vec<Range<ElfAddress>>,
    /// The functions that were given a role, by address.
    functions: Vec<(Range<ElfAddress>, Role)>,
    /// That of the rest of the code.
    otherwise: Role,
}

impl Roles {
    /// Asks `role_of` about the name of each function in `symbols`.
    pub fn read(elf: &Elf, symbols: &Elf, role_of: impl Fn(&[u8]) -> Option<Role>) -> Self {
        let mut starts = Vec::new();
        symbols.each_symbol(|name, address, is_code| {
            // Compilers add suffixes such as `.cold` and `.lto_priv.0`.
            let name = name.split(|&byte| byte == b'.').next().filter(|_| is_code);
            starts.extend(name.and_then(&role_of).map(|role| (address, role)));
        });
        starts.sort_unstable_by_key(|&(address, _)| address);
        let with_end = |(start, role)| Some((function_at(symbols, start)?, role));
        let code = elf.segments.iter().filter(|segment| segment.is_executable);
        Self {
            code: code.map(|it| it.address..it.address + it.file_size).collect(),
            functions: starts.into_iter().filter_map(with_end).collect(),
            otherwise: Role::Other,
        }
    }

    /// The same for an interpreter whose private functions are nearly all plumbing. If only the
    /// exported ones have names, it takes all others for that.
    pub fn read_hiding_unnamed(
        elf: &Elf,
        symbols: &Elf,
        role_of: impl Fn(&[u8]) -> Option<Role>,
    ) -> Self {
        if symbols.section(".symtab").is_some() {
            return Self::read(elf, symbols, role_of);
        }
        let named = Self::read(elf, symbols, |name| role_of(name).or(Some(Role::Other)));
        Self { otherwise: Role::Plumbing, ..named }
    }

    /// Adds parts of the evaluator that have no symbol.
    pub fn with_evaluator(mut self, parts: Vec<Range<ElfAddress>>) -> Self {
        self.functions.extend(parts.into_iter().map(|part| (part, Role::Evaluator)));
        self.functions.sort_unstable_by_key(|(function, _)| function.start);
        self
    }

    /// Of a frame of a process that has loaded the file with `bias`.
    pub fn of(&self, native: &Native, bias: LoadBias) -> Role {
        self.at(bias.to_elf(native.pc).instruction(native.is_return))
    }

    /// Of the instruction at `address`.
    pub fn at(&self, address: ElfAddress) -> Role {
        let count = self.functions.partition_point(|(function, _)| function.start <= address);
        match self.functions[..count].last() {
            Some((function, role)) if function.contains(&address) => *role,
            _ if self.code.iter().any(|segment| segment.contains(&address)) => self.otherwise,
            _ => Role::Foreign,
        }
    }
}

/// The addresses of the function that starts at `start`, if its symbol has a size.
pub fn function_at(symbols: &Elf, start: ElfAddress) -> Option<Range<ElfAddress>> {
    Some(start..start.checked_add(symbols.symbol(start)?.size?)?)
}

/// Shows `read` the most symbols that `elf` has: those of its debug file, if it is stripped.
pub fn with_symbols<T>(file: &CodeFile, elf: &Elf, read: impl FnOnce(&Elf) -> T) -> T {
    let debug = elf.section(".symtab").is_none().then(|| DebugFiles::default().find(file));
    let debug = debug.flatten().filter(|debug| debug.elf.section(".symtab").is_some());
    read(debug.as_ref().map_or(elf, |debug| &debug.elf))
}
