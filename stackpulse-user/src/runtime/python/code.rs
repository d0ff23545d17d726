//! A code object, from the texts that BPF copied.

use std::sync::Arc;

use stackpulse_common::runtime::interpreter::Link;

use super::import_roots::ImportRoots;
use super::lines;
use crate::model::Symbol;
use crate::runtime::interpreter::{Description, Text};

pub struct Code {
    name: Arc<str>,
    file: Arc<str>,
    /// The interpreter's version, on which the form of `lines` depends.
    minor: u8,
    first_line: u32,
    lines: Box<[u8]>,
}

impl Code {
    pub fn new(
        link: &Link,
        [name, file, lines]: [Text<'_>; 3],
        minor: u8,
        roots: &ImportRoots,
    ) -> Option<Self> {
        let (name, file) = (string(name)?, string(file)?);
        let module = roots.module_path(&file);
        Some(Self {
            // Readers add the name of a file that is in no package.
            name: if module.contains('/') { format!("{name} ({module})").into() } else { name },
            file,
            minor,
            first_line: link.first_line,
            lines: lines.bytes.into(),
        })
    }
}

impl Description for Code {
    const IMAGE: &str = "[python]";

    fn symbol(&self, instruction: i32) -> Symbol {
        let line = lines::line(self.minor, &self.lines, self.first_line, instruction);
        Symbol {
            file: Some(self.file.clone()),
            line,
            start_line: self.first_line,
            ..Symbol::named(self.name.clone())
        }
    }

    /// From 3.13 on, a frame of such code lies under each inlined call of `__init__`.
    fn is_hidden(&self) -> bool {
        self.first_line == 0 && self.name == self.file
    }

    fn bytes(&self) -> usize {
        self.name.len() + self.file.len() + self.lines.len()
    }
}

/// Latin-1, UCS-2 or UCS-4.
pub fn string(Text { unit, bytes }: Text<'_>) -> Option<Arc<str>> {
    let character = |bytes: &[u8]| {
        let code = bytes.iter().rfold(0, |code, &byte| code << 8 | u32::from(byte));
        char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    let characters = || bytes.chunks_exact(unit as usize).map(character).collect::<String>().into();
    matches!(unit, 1 | 2 | 4).then(characters)
}
