//! Builds, tests and benchmarks stackpulse: `cargo xtask --help`.

mod applications;
mod bench;
mod cross;
mod demo;
mod ebpf;
mod ebpf_stack;
mod guest;
mod host;
mod kernel_lines;
mod layouts;
mod lint;
mod mix;
mod package;
mod php;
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
    BuildEbpf(ebpf::Args),
    /// Download and build, side by side, what the checks need
    Prepare,
    /// Install what the tests need, and run them on this host and in emulated guests
    Test(test::Args),
    /// Compare the kernel's lines with addr2line's, from Debian's debug package (a 330 MB download)
    KernelLines,
    /// Regenerate a runtime's table of offsets from the headers of its builds
    Layouts(layouts::Args),
    /// Check the layout, the style and the types of all code
    Lint,
    /// Measure stackpulse beside its peers
    Bench(bench::Args),
    /// Check that the agent does not grow under seven runtimes and many short-lived processes
    Soak(soak::Args),
    /// Build a .deb with the manuals and the systemd unit, static programs, and a container image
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
        Task::BuildEbpf(args) => ebpf::build(&args),
        Task::Prepare => prepare::run(),
        Task::Test(args) => args.run(),
        Task::Soak(args) => args.run(),
        Task::Package(args) => args.run(),
        Task::KernelLines => kernel_lines::run(),
        Task::Layouts(args) => args.run(),
        Task::Lint => lint::run(),
        Task::Bench(args) => args.run(),
    }
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;
    use stackpulse_tests::manual::{Call, pages};

    use super::*;

    #[test]
    fn the_parser_accepts_each_command_of_the_manual() {
        let error_of = |call: &Call| {
            Task::try_parse_from(["xtask".into()].iter().chain(&call.arguments)).err()
        };
        let (mut count, mut faults) = (0, Vec::new());
        for page in pages() {
            let in_sentences = [ErrorKind::MissingRequiredArgument, ErrorKind::DisplayHelp];
            for (calls, allowed) in [
                (page.commands("cargo xtask"), &[][..]),
                (page.mentions("cargo xtask"), &in_sentences),
            ] {
                for call in calls.iter().filter(|it| !it.arguments.is_empty()) {
                    count += 1;
                    let error = error_of(call).filter(|error| !allowed.contains(&error.kind()));
                    faults.extend(error.map(|error| format!("{call}: {error}")));
                }
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        assert!(count > 10, "only {count} commands were found");
    }
}
