//! Where each version of Ruby keeps what we read, on 64-bit systems.
//!
//! `cargo xtask layouts ruby` writes the numbers, from `layout.c` and each version's headers.

use stackpulse_common::runtime::ruby::Layout;

#[rustfmt::skip]
pub const VERSIONS: &[&str] = &["3.1", "3.2", "3.3", "3.4", "4.0"];

#[rustfmt::skip]
pub fn layout(column: usize) -> Layout {
    Layout {
        context_stack: [0, 0, 0, 0, 0][column],
        context_stack_words: [8, 8, 8, 8, 8][column],
        context_frame: [16, 16, 16, 16, 16][column],
        context_tag: [24, 24, 24, 24, 24][column],
        frame_size: [64, 64, 56, 56, 56][column],
        frame_pc: [0, 0, 0, 0, 0][column],
        frame_iseq: [16, 16, 16, 16, 16][column],
        frame_environment: [32, 32, 32, 32, 32][column],
        frame_jit_return: [56, 56, 48, 48, 48][column],
        iseq_body: [16, 16, 16, 16, 16][column],
        body_size: [4, 4, 4, 4, 4][column],
        body_bytecode: [8, 8, 8, 8, 8][column],
        body_path: [64, 64, 64, 64, 64][column],
        body_label: [80, 80, 80, 80, 80][column],
        body_first_line: [88, 88, 88, 88, 88][column],
        first_line_shift: [1, 0, 0, 0, 0][column],
        body_lines: [120, 112, 112, 112, 112][column],
        body_line_count: [136, 128, 128, 128, 128][column],
        body_line_index: [144, 136, 136, 136, 136][column],
        line_size: [12, 12, 12, 12, 12][column],
        method_class: [8, 8, 8, 8, 8][column],
        method_definition: [16, 16, 16, 16, 16][column],
        definition_code: [8, 8, 8, 8, 8][column],
        definition_name: [32, 32, 32, 32, 32][column],
        definition_serial: [40, 40, 40, 40, 40][column],
        last_operator: [169, 169, 169, 170, 171][column],
        string_embedded: [16, 24, 24, 24, 24][column],
        singleton_bit: [12, 12, 12, 13, 13][column],
        class_path: [0, 0, 152, 152, 152][column],
        class_attached: [0, 0, 128, 128, 136][column],
        class_extension: [24, 0, 0, 0, 0][column],
        class_variables: [8, 32, 0, 0, 0][column],
    }
}
