//! Builds, tests and benchmarks stackpulse: `cargo xtask --help`.

mod bench;
mod cross;
mod demo;
mod ebpf;
mod guest;
mod host;
mod kernel_lines;
mod lint;
mod package;
mod prepare;
mod readers;
mod runtimes;
mod shell;
mod soak;
mod test;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about)]
enum Task {
    /// Build the program, and make a flame graph of a busy redis
    Demo,
    /// Build the BPF objects that the program embeds
    BuildEbpf {
        /// Fail if the committed objects are stale, and change nothing
        #[arg(long)]
        check: bool,
    },
    /// Download and build, side by side, what the checks need
    Prepare,
    /// Install what the tests need, and run them on this host and in emulated guests
    Test(test::Args),
    /// Compare the kernel's lines with addr2line's, from Debian's debug package (a 330 MB download)
    KernelLines,
    /// Check the layout, the style and the types of all code
    Lint,
    /// Measure stackpulse beside its peers
    Bench(bench::Args),
    /// Check that the agent does not grow under many short-lived processes
    Soak(soak::Args),
    /// Build a .deb with the program, its manuals, shell completions and the systemd unit
    Package(package::Args),
}

fn main() -> anyhow::Result<()> {
    // `cargo run` has set these for us. Some build scripts watch them, and would run again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            // SAFETY: there is no other thread yet.
            unsafe { std::env::remove_var(name) };
        }
    }
    std::env::set_current_dir(shell::root())?;
    match Task::parse() {
        Task::Demo => demo::run(),
        Task::BuildEbpf { check } => ebpf::build(check),
        Task::Prepare => prepare::run(),
        Task::Test(args) => args.run(),
        Task::Soak(args) => args.run(),
        Task::Package(args) => args.run(),
        Task::KernelLines => kernel_lines::run(),
        Task::Lint => lint::run(),
        Task::Bench(args) => args.run(),
    }
}
