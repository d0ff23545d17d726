//! A perf.data of either architecture unwinds on whichever this is.

use stackpulse_tests::perf_data::PerfData;
use stackpulse_tests::{Folded, Session};

const START: u64 = 0x41_0000;
const OUTER: u64 = START + 64;
const LEAF: u64 = START + 128;
const SP: u64 = 0x7fff_0000;

fn folded(arch: &str, mask: u64, add_samples: impl FnOnce(&mut PerfData)) -> Vec<(String, u64)> {
    let (session, mut data) = (Session::with("foreign"), PerfData::new(arch, mask));
    data.at(1).exec(7, "run").map(7, START..START + 4096, 0x1_0000, &session.path(arch));
    add_samples(&mut data);
    data.save(&session.path("perf.data"));
    Folded::parse(&session.run("export perf.data --format folded")).0
}

#[test]
fn perf_data_of_aarch64() {
    let mut registers = [0; 33];
    (registers[19], registers[30], registers[31], registers[32]) = (SP + 16, OUTER + 20, SP, LEAF);
    let stack = [1, 2, 3, 0x005a << 48 | (START + 4)];
    let stacks = folded("aarch64", (1 << 33) - 1, |data| {
        data.sample(7, 2, &registers, &stack).sample(7, 2, &registers, &stack);
        // 32-bit Arm.
        data.sample(7, 1, &registers, &stack);
    });
    assert_eq!(stacks, [("run;_start;outer;leaf".into(), 2), ("run;[truncated]".into(), 1)]);
}

#[test]
fn perf_data_of_x86_64() {
    let mut registers = [0; 20];
    (registers[1], registers[7], registers[8]) = (SP + 24, SP, LEAF);
    let stacks = folded("x86_64", 0xff_0fff, |data| {
        data.sample(7, 2, &registers, &[OUTER + 12, 1, 2, 3, START + 5]);
    });
    assert_eq!(stacks, [("run;_start;outer;leaf".into(), 1)]);
}
