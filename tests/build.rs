//! Makes two tests of each folder in `cases`: one with BPF, and one without.

use std::fmt::Write;
use std::{env, fs, io};

/// The cases that the usual run also records without BPF.
const WITHOUT_BPF: [&str; 9] = [
    "deep-recursion",
    "deleted",
    "epilogue",
    "exec",
    "fork",
    "main-exited",
    "signal-altstack",
    "syscall",
    "threads-named",
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=cases");
    let usual = |name: &str| WITHOUT_BPF.contains(&name);
    let tests = format!(
        "{} mod without_bpf {{ {} mod full {{ {} }} }}",
        tests("bpf", |_| true)?,
        tests("perf", usual)?,
        tests("perf", |name| !usual(name))?
    );
    fs::write(env::var("OUT_DIR").map_err(io::Error::other)? + "/cases.rs", tests)
}

fn tests(capture: &str, is_wanted: impl Fn(&str) -> bool) -> io::Result<String> {
    let [mut exact, mut statistical, mut host_only] = [const { String::new() }; 3];
    for entry in fs::read_dir("cases")? {
        let path = entry?.path();
        let name = path.file_name().filter(|_| path.is_dir()).and_then(|it| it.to_str());
        let Some(name) = name.filter(|name| is_wanted(name)) else { continue };
        let test = format!("#[test] fn r#{}()", name.replace('-', "_"));
        let check = format!("crate::cases::check({name:?}, {capture:?})");
        let _ = if fs::read_to_string(path.join("expect"))?.contains("\n~") {
            writeln!(statistical, "{test} {{ stackpulse_tests::repeat_if_unlucky(|| {check}) }}")
        } else {
            let tests = if path.join("host-only").exists() { &mut host_only } else { &mut exact };
            writeln!(tests, "{test} {{ {check}.unwrap() }}")
        };
    }
    Ok(format!("{exact} mod statistical {{ {statistical} }} mod host_only {{ {host_only} }}"))
}
