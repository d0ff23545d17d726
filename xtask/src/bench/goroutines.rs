//! What it costs to record the wall time of very many goroutines.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use stackpulse_tests::{Folded, Running, Session, succeed};

use super::cost::{measure, verdict};
use crate::shell::apt;

const SHORT: Duration = Duration::from_secs(2);
const LONG: Duration = Duration::from_secs(22);

pub fn run(program: &Path) -> Result<()> {
    apt("time")?;
    println!("| Goroutines | Percent of a CPU, without the start | Share of the six in eight |");
    println!("|---|---|---|");
    for count in [8, 10_000, 100_000] {
        let session = Session::with("goroutines");
        let mut target = Running::start(&mut session.tool(&format!("./run workers 600 {count}")));
        session.wait_for_file("ready", &mut target);
        let tool = |arguments: &str| session.tool(&format!("{} {arguments}", program.display()));
        let cpu_s = |time: Duration| {
            let line =
                format!("record -q --mode wall --pid {} -d {}s", target.pid(), time.as_secs());
            measure(&tool(&line)).map(|cost| cost.cpu_s)
        };
        let (short, long) = (cpu_s(SHORT)?, cpu_s(LONG)?);
        let percent = 100.0 * (long - short) / LONG.saturating_sub(SHORT).as_secs_f64();
        let folded = Folded::parse(&succeed(&mut tool("export --format folded --hide-idle")));
        println!("| {count} | {} | {:.1}% |", verdict(percent, 2.0), folded.percent("queryDB"));
    }
    Ok(())
}
