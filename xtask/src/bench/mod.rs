//! Benchmarks. `docs/benchmarks.md` has their method and their results.

mod agent;
mod annotate;
mod applications;
mod contest;
mod cost;
mod events;
mod floor;
mod goroutines;
mod heap;
mod host;
mod impact;
mod import;
mod interval;
mod kernel_lines;
mod limits;
mod probes;
mod profilers;
mod python;
mod readers;
mod resident;
mod ruby;
mod scaling;
mod serve;
mod service;
mod slowdown;
mod turns;
mod twins;
mod wakers;

use std::path::PathBuf;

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
    /// CPU and whole stacks as `nobody`, beside the crate; needs `kernel.perf_event_paranoid` 2
    WithoutRoot,
    /// How long a sample stalls its target
    Stall,
    /// What an event costs, beside perf and an empty program; and floods
    Events,
    /// The time to the first sample
    StartUp,
    /// How much a target is slowed, on and off the CPU
    Slowdown,
    /// What wakers cost two threads and PostgreSQL, beside bpftrace
    Wakers,
    /// How much `--mode resident` slows redis and a compiler
    Resident,
    /// How much `--mode heap` slows redis and GCC, beside heaptrack and bpftrace
    Heap,
    /// Growth with duration, samples, threads, processes, libraries and history
    Scaling,
    /// From a large perf.data to stacks, beside `perf script`
    Import,
    /// The shares of instructions and the time to show them, beside `perf annotate`
    Annotate,
    /// The agent's share of the CPU time that it profiles
    Agent,
    /// The same, and its memory, with CPU, waits and resident memory of seven runtimes
    Host,
    /// Very brief processes, very many threads and very much DWARF
    Limits,
    /// Time and memory for the kernel's lines, in an emulator; a 330 MB download
    KernelLines,
    /// CPU in wall mode with very many goroutines
    Goroutines,
    /// CPU on Python, beside py-spy
    Python,
    /// Whole stacks and hot methods on each JDK, beside async-profiler
    Java,
    /// What Tomcat loses, and our memory, beside async-profiler
    JavaCost,
    /// Whole stacks, names and hot functions on each Node, beside --cpu-prof
    Node,
    /// What Fastify loses, beside --cpu-prof
    NodeCost,
    /// CPU and hot methods on Ruby, beside rbspy
    Ruby,
    /// Reports and exports of a large spool
    Readers,
    /// The first start of `serve` on a busy host's history, and its queries; 90 MB of disk a day
    Serve,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// Measure this build, instead of making one
    #[arg(long)]
    program: Option<PathBuf>,
    /// The length of the history for `serve`
    #[arg(long, default_value_t = 30.0)]
    days: f64,
}

impl Args {
    pub fn run(self) -> Result<()> {
        ensure!(is_root(), "the benchmarks record, so run them as root");
        let program = if let Some(program) = self.program {
            program.canonicalize()?
        } else {
            command("cargo build --quiet --release --locked --package stackpulse-user").run()?;
            root().join("target/release/stackpulse-user")
        };
        let profilers = || Profilers::build(&program);
        let parts = if self.parts.is_empty() { Part::value_variants() } else { &self.parts };
        for part in parts {
            match part {
                Part::Redis => contest::redis(&profilers()?),
                Part::Services => contest::cost(&profilers()?),
                Part::Stacks => contest::stacks(&profilers()?),
                Part::WithoutRoot => contest::without_root(&profilers()?.of_nobody()?),
                Part::Stall => impact::stalls(&profilers()?),
                Part::Events => events::run(&program),
                Part::StartUp => impact::start_up(&profilers()?),
                Part::Slowdown => slowdown::run(&program),
                Part::Resident => resident::run(&program),
                Part::Wakers => wakers::run(&program),
                Part::Heap => heap::run(&program),
                Part::Scaling => scaling::run(&program),
                Part::Import => import::run(&program),
                Part::Annotate => annotate::run(&program),
                Part::Agent => agent::run(&program),
                Part::Host => host::run(&program),
                Part::KernelLines => kernel_lines::run(&program),
                Part::Limits => limits::run(&program),
                Part::Goroutines => goroutines::run(&program),
                Part::Python => python::run(&program),
                Part::Java => applications::java(&program),
                Part::JavaCost => twins::java(&program),
                Part::Node => applications::node(&program),
                Part::NodeCost => twins::node(&program),
                Part::Ruby => ruby::run(&program),
                Part::Readers => readers::run(&program),
                Part::Serve => serve::run(&program, self.days),
            }?;
            println!();
        }
        Ok(())
    }
}
