//! Makes a test of each folder in `cases`.

use std::fmt::Write;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=cases");
    let (mut exact, mut statistical) = (String::new(), String::new());
    for entry in fs::read_dir("cases")? {
        let path = entry?.path();
        if let Some(name) = path.file_name().filter(|_| path.is_dir()).and_then(|it| it.to_str()) {
            let test = format!("#[test] fn r#{}()", name.replace('-', "_"));
            let _ = if fs::read_to_string(path.join("expect"))?.contains("\n~") {
                writeln!(
                    statistical,
                    "{test} {{ super::repeat_if_unlucky(|| super::check({name:?})) }}"
                )
            } else {
                writeln!(exact, "{test} {{ check({name:?}).unwrap() }}")
            };
        }
    }
    let tests = format!("{exact} mod statistical {{ {statistical} }}");
    fs::write(env::var("OUT_DIR").map_err(io::Error::other)? + "/cases.rs", tests)
}
