//! The flame graph's page of real recordings, against `report`. `readers/agreement.js` has the checks.

use std::fs;
use std::path::Path;

use serde_json::Value;
use stackpulse_tests::{Session, program, reader, succeed};

/// Takes rustc through its own passes and LLVM's.
const CRATE: &str = "
pub fn count(text: &str) -> Vec<String> {
    let mut counts = std::collections::BTreeMap::<&str, usize>::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    counts.iter().map(|pair| format!(\"{pair:?}\")).collect()
}";

#[test]
fn every_name_finds_itself_and_every_number_is_that_of_the_report() {
    let [rust, python, wall] = [Session::empty(), Session::with("python"), Session::with("waits")];
    fs::write(rust.path("words.rs"), CRATE).unwrap();
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    let mut compile = rust.recorder("-F 1999 --no-lines --");
    succeed(compile.arg(rustc).args(["-O", "--crate-type=lib", "words.rs"]));
    succeed(&mut python.recorder("--no-lines -- /usr/bin/python3 -S work.py mixed 0.5"));
    succeed(&mut wall.recorder("--mode wall --no-lines -- ./run 1 20000"));

    let spools = [&rust, &python, &wall].map(|it| it.path("stackpulse.spool"));
    let told = succeed(reader("node $R/agreement.js").arg(program()).arg("3").args(spools));
    println!("{told}");
    let counts: Vec<Value> = told.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(counts.len(), 3);
    for (count, names) in counts.iter().zip([1000, 20, 15]) {
        assert!(count["names"].as_u64() >= Some(names), "{count}");
        assert!(count["boxes"].as_u64() >= Some(20), "{count}");
    }
}
