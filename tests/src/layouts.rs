//! Keeps a runtime's table of offsets equal to what its builds say.
//!
//! The runtime's folder has two files for this. `layout.sh PREFIX` prints `version NAME` for the
//! build that is installed there, and then `MEMBER VALUE` for each member that it has. For a build
//! that can tell nothing, it prints nothing. `layouts.rs` is Rust in which these lines are rewritten:
//!
//! ```text
//! pub const VERSIONS: &[&str] = &["3.10", "3.11"];
//!     frame_code: [32, 32][column],
//! ```
//!
//! A new member starts as `name: [][column],`. The columns of other versions stay as they are.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::{Captures, Regex};

use crate::succeed;

/// The file with the table of a runtime, such as `python`.
pub fn table_path(runtime: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../stackpulse-user/src/runtime");
    folder.join(runtime).join("layouts.rs")
}

/// That file's text with the columns of the builds at `prefixes`, and how many of those gave one.
pub fn regenerate(runtime: &str, prefixes: &[PathBuf]) -> (String, usize) {
    let path = table_path(runtime);
    let print = |prefix: &PathBuf| {
        succeed(Command::new("sh").arg(path.with_file_name("layout.sh")).arg(prefix))
    };
    let columns: Vec<String> = prefixes.iter().map(print).filter(|it| !it.is_empty()).collect();
    let table = fs::read_to_string(&path).expect("a runtime with a table");
    (columns.iter().fold(table, |table, printed| with_column(&table, printed)), columns.len())
}

/// Fails unless the table has what the builds at `prefixes` say.
#[track_caller]
pub fn check(runtime: &str, prefixes: impl IntoIterator<Item = PathBuf>) {
    let (expected, count) = regenerate(runtime, &Vec::from_iter(prefixes));
    assert!(count > 0, "no build of {runtime} has printed its layout");
    let table = fs::read_to_string(table_path(runtime)).expect("the table");
    for (line, expected) in table.lines().zip(expected.lines()) {
        assert_eq!(line, expected, "run `cargo xtask layouts {runtime}`");
    }
}

fn with_column(table: &str, printed: &str) -> String {
    let mut values: BTreeMap<&str, &str> =
        printed.lines().map(|line| line.split_once(' ').expect("a name and a value")).collect();
    let version = format!("{:?}", values.remove("version").expect("a version"));
    let [head, row] = [r"(VERSIONS: &\[&str\] = &)\[(.*)\]", r"(?m)^( *(\w+): )\[(.*)\]\[column\]"]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"));
    let cells = |list: &str| -> Vec<String> {
        list.split(", ").filter(|cell| !cell.is_empty()).map(Into::into).collect()
    };
    let mut versions = cells(&head.captures(table).expect("a line with VERSIONS")[2]);
    let column = versions.iter().position(|known| *known == version).unwrap_or_else(|| {
        versions.push(version);
        versions.len() - 1
    });
    let table = head.replace(table, format!("${{1}}[{}]", versions.join(", ")));
    let table = row.replace_all(&table, |row: &Captures<'_>| {
        let mut cells = cells(&row[3]);
        cells.resize(versions.len(), "0".into());
        cells[column] = values.remove(&row[2]).unwrap_or("0").into();
        format!("{}[{}][column]", &row[1], cells.join(", "))
    });
    assert!(values.is_empty(), "the table has no rows for {values:?}");
    table.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_replaces_its_column_or_adds_one() {
        let table = |versions: &str, a: &str, b: &str| {
            format!(
                "VERSIONS: &[&str] = &[{versions}];\n  a: [{a}][column],\n  b: [{b}][column],\n"
            )
        };
        let old = table(r#""1", "2""#, "8, 16", "");
        assert_eq!(
            with_column(&old, "version 2\na 24\nb 1\n"),
            table(r#""1", "2""#, "8, 24", "0, 1")
        );
        assert_eq!(
            with_column(&old, "version 3\nb 4\n"),
            table(r#""1", "2", "3""#, "8, 16, 0", "0, 0, 4")
        );
    }
}
