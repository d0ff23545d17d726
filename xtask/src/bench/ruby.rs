//! What a Ruby sample costs, and which methods are hot, beside rbspy.

use std::fs;
use std::path::Path;

use anyhow::Result;
use stackpulse_tests::applications::{Application, Hottest, percent_whole};
use stackpulse_tests::{Folded, Runtime};

use super::cost::{measure, measure_reading, verdict};
use crate::runtimes;
use crate::shell::apt;

const SECONDS: u32 = 10;
/// The newest that rbspy knows.
const VERSION: &str = "3.4";

pub fn run(program: &Path) -> Result<()> {
    apt("time")?;
    runtimes::install_version(Runtime::Ruby, VERSION)?;
    let (spy, mut rdoc) = (runtimes::rbspy()?, Application::RDoc.start(VERSION));
    let both = rdoc.record_with_peer(program, SECONDS.into());
    let tool = |path: &Path, arguments: &str| {
        rdoc.session.tool(&format!("{} {arguments}", path.display()))
    };
    let target = format!("--pid {} -d {SECONDS}", rdoc.running.pid());

    let recording = measure(&tool(program, &format!("record -q -F 999 -o out {target}")))?;
    let (reading, folded, _) =
        measure_reading(&tool(program, "export out --format folded"), |output| {
            Ok(Folded::parse(&std::io::read_to_string(output)?))
        })?;
    let ours = (recording + reading).cpu_s * 1e6 / folded.only(r"\.rb\)").total() as f64;

    // It is charged only for the samples that it took.
    let options = "--silent --rate 999 --raw-file raw --format collapsed --file out";
    let cost = measure(&tool(&spy, &format!("record {options} {target}")))?;
    let samples = Folded::parse(&fs::read_to_string(rdoc.session.path("out"))?).total();
    let theirs = cost.cpu_s * 1e6 / samples as f64;

    println!(
        "| {SECONDS} s at 999 Hz | CPU per sample, µs | rbspy | Ratio | Whole, % | Of the 20 hottest, agree |"
    );
    println!("|---|---|---|---|---|---|");
    let (ratio, whole) = (verdict(ours / theirs, 0.1), percent_whole(&folded));
    let agreeing = Hottest::of(Runtime::Ruby, &both).agreeing();
    println!("| RDoc on {VERSION} | {ours:.1} | {theirs:.0} | {ratio} | {whole:.2} | {agreeing} |");
    Ok(())
}
