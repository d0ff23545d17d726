//! Makes a test of each folder in `cases`.

use std::fmt::Write;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=cases");
    let mut tests = String::new();
    for entry in fs::read_dir("cases")? {
        let path = entry?.path();
        if let Some(name) = path.file_name().filter(|_| path.is_dir()).and_then(|it| it.to_str()) {
            let function = name.replace('-', "_");
            let _ = writeln!(tests, "#[test] fn r#{function}() {{ check({name:?}) }}");
        }
    }
    fs::write(env::var("OUT_DIR").map_err(io::Error::other)? + "/cases.rs", tests)
}
