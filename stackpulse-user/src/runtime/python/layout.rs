//! Where each version of CPython keeps what BPF reads, on 64-bit systems.

use stackpulse_common::runtime::python::Layout;

const V3_10: Layout = Layout {
    runtime_interpreters: 32,
    interpreter_next: 0,
    interpreter_threads: 8,
    thread_next: 8,
    thread_interpreter: 16,
    thread_id: 176,
    thread_frame: 24,
    thread_cframe: 48,
    cframe_frame: 0,
    cframe_previous: 8,
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 96,
    frame_entry: 0,
    least_entry: 0,
    entry_is_shim: 0,
    code_name: 112,
    code_file: 104,
    code_lines: 120,
    code_first_line: 40,
    code_version: 0,
    code_bytecode: 0,
    object_length: 16,
    bytes_data: 32,
    ascii_data: 48,
    unicode_data: 72,
    reserved: [0; 3],
};

/// One call of the evaluator now runs many frames, and code knows its qualified name.
const V3_11: Layout = Layout {
    runtime_interpreters: 40,
    interpreter_threads: 16,
    thread_id: 152,
    thread_frame: 0,
    thread_cframe: 56,
    cframe_frame: 8,
    cframe_previous: 16,
    frame_previous: 48,
    frame_instruction: 56,
    frame_entry: 68,
    least_entry: 1,
    code_name: 128,
    code_file: 112,
    code_lines: 136,
    code_first_line: 72,
    code_bytecode: 184,
    ..V3_10
};

/// Each call of the evaluator starts with a shim.
const V3_12: Layout = Layout {
    interpreter_threads: 72,
    thread_id: 136,
    cframe_frame: 0,
    cframe_previous: 8,
    frame_previous: 8,
    frame_code: 0,
    frame_entry: 70,
    least_entry: 3,
    entry_is_shim: 1,
    code_first_line: 68,
    code_version: 92,
    code_bytecode: 192,
    ascii_data: 40,
    unicode_data: 56,
    ..V3_11
};

/// The `cframe` is gone.
const V3_13: Layout = Layout {
    runtime_interpreters: 632,
    interpreter_next: 7264,
    interpreter_threads: 7344,
    thread_id: 152,
    thread_frame: 72,
    thread_cframe: 0,
    cframe_previous: 0,
    code_bytecode: 200,
    ..V3_12
};

const V3_14: Layout = Layout {
    runtime_interpreters: 808,
    interpreter_next: 7272,
    frame_entry: 74,
    code_bytecode: 208,
    ..V3_13
};

/// By minor version.
pub const LAYOUTS: [(u8, Layout); 5] =
    [(10, V3_10), (11, V3_11), (12, V3_12), (13, V3_13), (14, V3_14)];

/// From 3.13 on, `_PyRuntime` starts with a table of offsets. The large private structures can
/// change in any release, so we take `runtime_interpreters`, `interpreter_next` and
/// `interpreter_threads` from these places in it.
pub const PUBLISHED: [usize; 3] = [40, 64, 72];

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// `cargo xtask test` installs the five versions.
    #[test]
    fn each_layout_is_that_of_its_headers() {
        let folder = tempfile::tempdir().unwrap();
        let (program, home) = (folder.path().join("layout"), std::env::home_dir().unwrap());
        for (minor, layout) in LAYOUTS {
            let headers = format!(".cache/stackpulse/python-3.{minor}/include/python3.{minor}");
            let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/runtime/python/layout.c");
            let mut gcc = Command::new("gcc");
            gcc.args([source, "-o"]).arg(&program).arg("-I").arg(home.join(headers));
            assert!(gcc.status().unwrap().success(), "3.{minor}; is it installed?");
            let printed = String::from_utf8(Command::new(&program).output().unwrap().stdout);
            let published = if minor >= 13 { format!("{PUBLISHED:?}") } else { String::new() };
            assert_eq!(printed.unwrap(), format!("{layout:?}{published}"), "3.{minor}");
        }
    }
}
