//! What a Python sample costs, beside `py-spy record --native`.

use std::fs;
use std::path::Path;

use anyhow::Result;
use stackpulse_tests::{Folded, Session, python};

use super::cost::{measure, measure_reading, verdict};
use crate::runtimes;
use crate::shell::apt;

const SECONDS: u32 = 10;

pub fn run(program: &Path) -> Result<()> {
    apt("python3 time")?;
    let (spy, session) = (runtimes::py_spy()?, Session::with("python"));
    let target = python::start(&session, "/usr/bin/python3 real.py");
    let tool =
        |path: &Path, arguments: &str| session.tool(&format!("{} {arguments}", path.display()));
    println!("| CPU per Python sample in µs, {SECONDS} s | Ours | py-spy --native | Ratio |");
    println!("|---|---|---|---|");
    for (hz, label) in [(999, "999"), (4999, "4,999")] {
        let common = format!("--pid {} -d {SECONDS} -o out", target.pid());
        let recording = measure(&tool(program, &format!("record -q -F {hz} {common}")))?;
        let (reading, samples, _) =
            measure_reading(&tool(program, "export out --format folded"), |output| {
                Ok(Folded::parse(&std::io::read_to_string(output)?).only(r"\(real\.py\)").total())
            })?;
        let ours = (recording + reading).cpu_s * 1e6 / samples as f64;

        // It falls behind at such rates, and is charged only for the samples that it took.
        let cost = measure(&tool(&spy, &format!("record --native -f raw -r {hz} {common}")))?;
        let samples = Folded::parse(&fs::read_to_string(session.path("out"))?).total();
        let theirs = cost.cpu_s * 1e6 / samples as f64;
        println!("| {label} Hz | {ours:.1} | {theirs:.0} | {} |", verdict(ours / theirs, 0.05));
    }
    Ok(())
}
