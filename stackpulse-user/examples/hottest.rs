//! Records a process for two seconds, and prints its most frequent stack.
//!
//!     cargo build --release --example hottest
//!     sudo target/release/examples/hottest PID

use std::collections::HashMap;
use std::time::Duration;

use stackpulse_user::Recorder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pid = std::env::args().nth(1).ok_or("usage: hottest PID")?.parse()?;
    let recording = Recorder::attach(pid).frequency(499).record(Duration::from_secs(2))?;

    let mut counts = HashMap::<Vec<&str>, u32>::new();
    for sample in recording.samples().filter(|sample| sample.truncation().is_none()) {
        let names = sample.frames().map(|frame| frame.function.unwrap_or(frame.image));
        *counts.entry(names.collect()).or_default() += 1;
    }
    let (stack, count) = counts.into_iter().max_by_key(|&(_, count)| count).ok_or("it was idle")?;
    println!("{count} samples in {}", stack.join("\n  called by "));
    Ok(())
}
