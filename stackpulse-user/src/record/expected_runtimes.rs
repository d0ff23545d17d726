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
    let mut kinds = by_name(&path) | by_first_line(&start[..len]);
    if kinds.is_empty()
        && let Ok(elf) = Elf::open(file)
    {
        kinds.set(Kinds::GO, elf.is_go);
        kinds.set(Kinds::OTEL, elf.may_export(crate::runtime::THREAD_VARIABLE));
        kinds.set(Kinds::PHP, elf.may_export("zend_execute_ex"));
        kinds.set(Kinds::PYTHON, elf.section(".PyRuntime").is_some());
    }
    kinds
}

/// The file that `execvp` would run.
pub fn find(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(program.into());
    }
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(&std::env::var_os("PATH")?).map(|it| it.join(program)).find(is_program)
}

/// By the name, since the interpreter may be in a library, or behind a version manager's script.
fn by_name(path: &Path) -> Kinds {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    // A free-threaded Python's name ends in `t`.
    let name = name.strip_suffix('t').unwrap_or(name);
    match name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') {
        "node" | "nodejs" => Kinds::V8,
        "php" => Kinds::PHP,
        "python" => Kinds::PYTHON,
        "ruby" => Kinds::RUBY,
        _ => Kinds::empty(),
    }
}

/// The interpreter that a file's `#!` line runs, maybe through `env`.
fn by_first_line(start: &[u8]) -> Kinds {
    let start = String::from_utf8_lossy(start);
    let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    line.split_whitespace().map(Path::new).map(by_name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_is_told_by_a_name_or_a_first_line() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("python3.12", "#!/bin/sh\n", Kinds::PYTHON),
            ("python3.14t", "#!/bin/sh\n", Kinds::PYTHON),
            ("direct", "#!/usr/bin/python3 -u\n", Kinds::PYTHON),
            ("through-env", "#!/usr/bin/env python\n", Kinds::PYTHON),
            ("artisan", "#!/usr/bin/env php\n", Kinds::PHP),
            ("rails", "#!/usr/bin/ruby3.1\n", Kinds::RUBY),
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
