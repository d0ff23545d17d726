//! Where each version of PHP keeps what we read, on 64-bit systems.
//!
//! `cargo xtask layouts php` writes the numbers, from `layout.c` and each version's headers. No
//! package that the tests can install has 8.3, whose numbers are worked out from its source.

use stackpulse_common::runtime::php::Layout;

#[rustfmt::skip]
pub const VERSIONS: &[&str] = &["7.4", "8.0", "8.1", "8.2", "8.3", "8.4", "8.5"];

#[rustfmt::skip]
pub fn layout(column: usize) -> Layout {
    Layout {
        globals_frame: [488, 488, 488, 488, 488, 488, 512][column],
        function_opline_count: [60, 68, 68, 80, 76, 96, 96][column],
        function_oplines: [64, 72, 72, 88, 80, 104, 104][column],
        function_file: [136, 144, 144, 152, 144, 168, 168][column],
        function_first_line: [144, 152, 152, 160, 152, 176, 176][column],
        generator_frame: [64, 56, 56, 56, 56, 56, 56][column],
        generator_delegate: [160, 152, 152, 152, 152, 152, 152][column],
    }
}
