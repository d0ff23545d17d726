//! The runtime of a command, as far as its file shows it before the launch.
//!
//! BPF then has that runtime's code from the first sample on. A runtime that is missed here is
//! loaded when it is mapped, so an error is no reason to tell the user: the launch has its own.

use std::ffi::OsStr;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use stackpulse_common::runtime::Kinds;

use crate::elf::Elf;
use crate::sys::root::open_regular;

/// The most of a `#!` line that the kernel reads: `BINPRM_BUF_SIZE`.
const FIRST_LINE: usize = 256;

pub fn of_command(program: &OsStr) -> Kinds {
    let Some((path, Ok(file))) = find(program).map(|path| (path.clone(), open_regular(path)))
    else {
        return Kinds::empty();
    };
    let mut start = [0; FIRST_LINE];
    let len = file.read_at(&mut start, 0).unwrap_or(0);
    let mut kinds = Kinds::empty();
    if is_python(&path) || names_python(&start[..len]) {
        kinds |= Kinds::PYTHON;
    } else if let Ok(elf) = Elf::open(file) {
        kinds.set(Kinds::GO, elf.is_go);
        kinds.set(Kinds::PYTHON, elf.section(".PyRuntime").is_some());
    }
    kinds
}

/// The file that `execvp` would run.
fn find(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(program.into());
    }
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(&std::env::var_os("PATH")?).map(|it| it.join(program)).find(is_program)
}

/// By the name, since the interpreter may be in a library, or behind a version manager's script.
fn is_python(path: &Path) -> bool {
    let version = path.file_name().and_then(|name| name.to_str()?.strip_prefix("python"));
    version.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'))
}

/// Whether a file starts with a `#!` line that runs Python, maybe through `env`.
fn names_python(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    line.split_whitespace().map(Path::new).any(is_python)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_is_told_by_a_name_or_a_first_line() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("python3.12", "#!/bin/sh\n", Kinds::PYTHON),
            ("direct", "#!/usr/bin/python3 -u\n", Kinds::PYTHON),
            ("through-env", "#!/usr/bin/env python\n", Kinds::PYTHON),
            ("python3-config", "#!/bin/sh\n# python\n", Kinds::empty()),
            ("empty", "", Kinds::empty()),
        ];
        for (name, text, expected) in files {
            let path = folder.path().join(name);
            std::fs::write(&path, text).unwrap();
            assert_eq!(of_command(path.as_os_str()), expected, "{name}");
        }
        assert_eq!(
            ["sh", "no such program"].map(|it| of_command(it.as_ref())),
            [Kinds::empty(); 2]
        );
    }
}
