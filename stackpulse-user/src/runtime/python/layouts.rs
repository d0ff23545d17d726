//! Where each version of CPython keeps what we read, on 64-bit systems.
//!
//! `cargo xtask layouts python` writes the numbers, from `layout.c` and each version's headers.

use stackpulse_common::runtime::python::Layout;

#[rustfmt::skip]
pub const VERSIONS: &[&str] = &["3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t"];

#[rustfmt::skip]
pub fn layout(column: usize) -> Layout {
    Layout {
        runtime_interpreters: [32, 40, 40, 632, 808, 936, 632, 808][column],
        runtime_gil: [352, 360, 0, 0, 0, 0, 0, 0][column],
        interpreter_next: [0, 0, 0, 7264, 7272, 7264, 7264, 7272][column],
        interpreter_threads: [8, 16, 72, 7344, 7344, 7336, 7344, 7344][column],
        interpreter_gil: [0, 0, 384, 16, 16, 16, 16, 16][column],
        gil_holder: [8, 8, 8, 8, 8, 8, 16, 16][column],
        gil_condition: [32, 32, 32, 32, 32, 32, 40, 40][column],
        gil_is_optional: [0, 0, 0, 0, 0, 0, 1, 1][column],
        thread_next: [8, 8, 8, 8, 8, 8, 8, 8][column],
        thread_interpreter: [16, 16, 16, 16, 16, 16, 16, 16][column],
        thread_id: [176, 152, 136, 152, 152, 176, 152, 152][column],
        thread_frame: [24, 0, 0, 72, 72, 72, 72, 72][column],
        thread_base_frame: [0, 0, 0, 0, 0, 80, 0, 0][column],
        thread_cframe: [48, 56, 56, 0, 0, 0, 0, 0][column],
        cframe_frame: [0, 8, 0, 0, 0, 0, 0, 0][column],
        cframe_previous: [8, 16, 8, 0, 0, 0, 0, 0][column],
        frame_previous: [24, 48, 8, 8, 8, 8, 8, 8][column],
        frame_code: [32, 32, 0, 0, 0, 0, 0, 0][column],
        frame_instruction: [96, 56, 56, 56, 56, 56, 56, 56][column],
        frame_copy: [0, 0, 0, 0, 0, 0, 0, 72][column],
        frame_entry: [0, 68, 70, 70, 74, 74, 70, 78][column],
        least_entry: [0, 1, 3, 3, 3, 3, 3, 3][column],
        entry_is_shim: [0, 0, 1, 1, 1, 1, 1, 1][column],
        code_name: [112, 128, 128, 128, 128, 128, 144, 144][column],
        code_file: [104, 112, 112, 112, 112, 112, 128, 128][column],
        code_lines: [120, 136, 136, 136, 136, 136, 152, 152][column],
        code_first_line: [40, 72, 68, 68, 68, 68, 84, 84][column],
        code_version: [0, 0, 92, 92, 92, 92, 108, 108][column],
        code_bytecode: [0, 184, 192, 200, 208, 208, 216, 232][column],
        code_copies: [0, 0, 0, 0, 0, 0, 0, 224][column],
        object_length: [16, 16, 16, 16, 16, 16, 32, 32][column],
        bytes_data: [32, 32, 32, 32, 32, 32, 48, 48][column],
        ascii_data: [48, 48, 40, 40, 40, 40, 56, 56][column],
        unicode_data: [72, 72, 56, 56, 56, 56, 72, 72][column],
        string_kind_bit: [2, 2, 2, 2, 2, 2, 2, 8][column],
    }
}

/// What leads to the names of threads, in the manner of [`Layout`].
#[derive(Clone, Copy)]
pub struct ObjectLayout {
    pub interpreter_modules: u16,
    pub module_dict: u8,
    pub object_type: u8,
    /// The word before an instance that leads to its attributes.
    pub managed_dict: i8,
    pub type_size: u8,
    pub type_flags: u8,
    pub type_dict_offset: u16,
    pub type_keys: u16,
    pub dict_keys: u8,
    pub dict_values: u8,
    /// The logarithm of the indices' length in bytes. In 3.10, their number.
    pub keys_size: u8,
    pub keys_kind: u8,
    pub keys_count: u8,
    pub keys_indices: u8,
    pub values_first: u8,
}

#[rustfmt::skip]
pub fn objects(column: usize) -> ObjectLayout {
    ObjectLayout {
        interpreter_modules: [856, 888, 944, 7656, 7688, 7592, 7664, 7712][column],
        module_dict: [16, 16, 16, 16, 16, 16, 32, 32][column],
        object_type: [8, 8, 8, 8, 8, 8, 24, 24][column],
        managed_dict: [0, -24, -24, -24, -24, -24, -8, -8][column],
        type_size: [32, 32, 32, 32, 32, 32, 48, 48][column],
        type_flags: [168, 168, 168, 168, 168, 168, 184, 184][column],
        type_dict_offset: [288, 288, 288, 288, 288, 288, 304, 304][column],
        type_keys: [872, 872, 880, 880, 880, 888, 896, 896][column],
        dict_keys: [32, 32, 32, 32, 32, 32, 48, 48][column],
        dict_values: [40, 40, 40, 40, 40, 40, 56, 56][column],
        keys_size: [8, 9, 9, 9, 9, 9, 9, 9][column],
        keys_kind: [0, 10, 10, 10, 10, 10, 10, 10][column],
        keys_count: [32, 24, 24, 24, 24, 24, 24, 24][column],
        keys_indices: [40, 32, 32, 32, 32, 32, 32, 32][column],
        values_first: [0, 0, 0, 8, 8, 8, 8, 8][column],
    }
}

/// What leads to asyncio's tasks and their coroutines, likewise.
#[derive(Clone, Copy)]
pub struct TaskLayout {
    /// Where the members of any object start.
    pub object_size: u8,
    pub type_name: u8,
    pub type_base: u16,
    pub thread_dict: u8,
    /// In 3.13, the running loop follows.
    pub thread_size: u16,
    pub list_items: u8,
    pub tuple_items: u8,
    pub set_mask: u8,
    pub set_table: u8,
    pub function_name: u8,
    pub function_closure: u8,
    pub generator_state: u8,
    pub generator_frame: u8,
    /// The states between these two are the suspended ones.
    pub state_created: i8,
    pub state_running: i8,
    pub frame_top: u8,
    pub frame_slots: u8,
    /// Of the awaited object in the stack of values, from 1.
    pub awaited_depth: u8,
}

#[rustfmt::skip]
pub fn tasks(column: usize) -> TaskLayout {
    TaskLayout {
        object_size: [16, 16, 16, 16, 16, 16, 32, 32][column],
        type_name: [24, 24, 24, 24, 24, 24, 40, 40][column],
        type_base: [256, 256, 256, 256, 256, 256, 272, 272][column],
        thread_dict: [152, 128, 112, 128, 128, 152, 128, 128][column],
        thread_size: [0, 0, 0, 0, 0, 0, 0, 0][column],
        list_items: [24, 24, 24, 24, 24, 24, 40, 40][column],
        tuple_items: [24, 24, 24, 24, 32, 32, 40, 48][column],
        set_mask: [32, 32, 32, 32, 32, 32, 48, 48][column],
        set_table: [40, 40, 40, 40, 40, 40, 56, 56][column],
        function_name: [40, 40, 40, 40, 40, 40, 56, 56][column],
        function_closure: [72, 72, 72, 72, 72, 72, 88, 88][column],
        generator_state: [0, 75, 67, 67, 67, 67, 83, 83][column],
        generator_frame: [0, 80, 72, 72, 72, 72, 88, 88][column],
        state_created: [0, -2, -2, -3, -3, 0, -3, -3][column],
        state_running: [0, 0, 0, 0, 0, 4, 0, 0][column],
        frame_top: [0, 64, 64, 64, 64, 64, 64, 64][column],
        frame_slots: [0, 72, 72, 72, 80, 80, 72, 80][column],
        awaited_depth: [0, 1, 1, 1, 1, 2, 1, 1][column],
    }
}

/// From 3.13 on, `_PyRuntime` starts with a table of offsets. The large private structures can
/// change in any release, so we take their members from these places in it.
#[expect(clippy::struct_field_names, reason = "all rows of this file need names of their own")]
pub struct Published {
    pub published_interpreters: usize,
    pub published_next: usize,
    pub published_threads: usize,
    pub published_modules: usize,
    pub published_gil: usize,
    pub published_thread_size: usize,
}

#[rustfmt::skip]
pub fn published(column: usize) -> Published {
    Published {
        published_interpreters: [0, 0, 0, 40, 40, 40, 40, 40][column],
        published_next: [0, 0, 0, 64, 64, 64, 64, 64][column],
        published_threads: [0, 0, 0, 72, 72, 72, 72, 72][column],
        published_modules: [0, 0, 0, 88, 96, 96, 88, 96][column],
        published_thread_size: [0, 0, 0, 152, 176, 176, 152, 176][column],
        published_gil: [0, 0, 0, 112, 120, 120, 112, 120][column],
    }
}
