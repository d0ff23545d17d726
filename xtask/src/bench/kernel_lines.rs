//! What it costs to take the kernel's lines from Debian's vmlinux, in the emulator.

use std::path::Path;

use anyhow::Result;

use super::cost::{spread, verdict};
use crate::kernel_lines::{Cost, check};

pub fn run(program: &Path) -> Result<()> {
    let costs = check(program)?;
    println!(
        "\n| Two recordings of 8 s with the kernel's lines | Both | The worse |\n|---|---|---|"
    );
    let print_row = |name: &str, part: fn(&Cost) -> f64, goal: Option<f64>| {
        let values: Vec<f64> = costs.iter().map(part).collect();
        let worse = values.iter().copied().fold(0.0, f64::max);
        let worse = goal.map_or_else(|| format!("{worse:.1}"), |goal| verdict(worse, goal));
        println!("| {name} | {} | {worse} |", spread(&values, 1));
    };
    print_row("From start to end, s", |it| it.elapsed_s, None);
    print_row("Our CPU time, s", |it| it.cpu_s, Some(3.7));
    print_row("Peak RSS, MB", |it| it.rss_mb, Some(200.0));
    Ok(())
}
