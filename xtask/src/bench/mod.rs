//! Benchmarks. `docs/benchmarks.md` has their method and their results.

mod agent;
mod contest;
mod cost;
mod floor;
mod impact;
mod import;
mod limits;
mod profilers;
mod python;
mod readers;
mod scaling;
mod service;
mod slowdown;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::shell::{Run, command, is_root, root};
use profilers::Profilers;

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// CPU, memory and file size on redis, beside perf and the stackpulse crate
    Redis,
    /// CPU on PostgreSQL, make and rustc
    Services,
    /// The share of whole stacks on real programs
    Stacks,
    /// How long a sample stalls its target
    Stall,
    /// The time to the first sample
    StartUp,
    /// How much a target is slowed, on and off the CPU
    Slowdown,
    /// Growth with duration, threads, processes and libraries
    Scaling,
    /// From a large perf.data to stacks, beside `perf script`
    Import,
    /// The agent's share of the CPU time that it profiles
    Agent,
    /// Very brief processes, very many threads and very much DWARF
    Limits,
    /// CPU on Python, beside py-spy
    Python,
    /// Reports and exports of a large spool
    Readers,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: everything]
    parts: Vec<Part>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        ensure!(is_root(), "the benchmarks record, so run them as root");
        command("cargo build --quiet --release --locked --package stackpulse-user").run()?;
        let program = root().join("target/release/stackpulse-user");
        let profilers = || Profilers::build(&program);
        let parts = if self.parts.is_empty() { Part::value_variants() } else { &self.parts };
        for part in parts {
            match part {
                Part::Redis => contest::redis(&profilers()?),
                Part::Services => contest::cost(&profilers()?),
                Part::Stacks => contest::stacks(&profilers()?),
                Part::Stall => impact::stalls(&profilers()?),
                Part::StartUp => impact::start_up(&profilers()?),
                Part::Slowdown => slowdown::run(&profilers()?),
                Part::Scaling => scaling::run(&profilers()?),
                Part::Import => import::run(&program),
                Part::Agent => agent::run(&program),
                Part::Limits => limits::run(&program),
                Part::Python => python::run(&program),
                Part::Readers => readers::run(&program),
            }?;
            println!();
        }
        Ok(())
    }
}
