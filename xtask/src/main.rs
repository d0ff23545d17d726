//! Builds, tests and benchmarks stackpulse: `cargo xtask --help`.

mod ebpf;
mod shell;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about)]
enum Task {
    /// Build the BPF objects that the program embeds
    BuildEbpf {
        /// Fail if the committed objects are stale, and change nothing
        #[arg(long)]
        check: bool,
    },
}

fn main() -> anyhow::Result<()> {
    std::env::set_current_dir(shell::root())?;
    match Task::parse() {
        Task::BuildEbpf { check } => ebpf::build(check),
    }
}
