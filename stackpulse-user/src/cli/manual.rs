//! Holds the manual's commands and options against the parser. Nothing is run.

use std::collections::BTreeSet;
use std::ffi::OsString;

use clap::Parser;
use clap::error::ErrorKind;
use stackpulse_tests::manual::{Call, pages};

use super::{Cli, command, with_command};

const PROGRAM: &str = "stackpulse-user";
/// For a placeholder, and for two paths that the parser opens.
const STAND_INS: [(&str, &str); 3] = [("PID", "1"), ("build/", "."), ("./server", "abcd1234")];
/// The options of other programs that the manual names without their program.
const FOREIGN: [(&str, &[&str]); 5] = [
    ("cargo xtask", &["--days", "--guest", "--guests", "--host"]),
    ("docker", &["--cap-add", "--security-opt"]),
    ("node", &["--interpreted-frames-native-stack", "--perf-basic-prof", "--perf-prof"]),
    ("otelcol", &["--feature-gates"]),
    ("perf", &["--buildid-mmap", "--data", "--threads"]),
];

fn parse(call: &Call) -> Result<Cli, clap::Error> {
    let words = [PROGRAM.into()].into_iter().chain(call.with(&STAND_INS));
    Cli::try_parse_from(with_command(words.map(OsString::from).collect()))
}

#[test]
fn the_parser_accepts_each_command() {
    let (mut count, mut faults) = (0, Vec::new());
    for page in pages() {
        for call in page.commands(PROGRAM) {
            count += 1;
            faults.extend(parse(&call).err().map(|error| format!("{call}: {error}")));
        }
        for call in page.mentions(PROGRAM).iter().filter(|it| !it.arguments.is_empty()) {
            let allowed = [ErrorKind::MissingRequiredArgument, ErrorKind::DisplayHelp];
            let error = parse(call).err().filter(|error| !allowed.contains(&error.kind()));
            faults.extend(error.map(|error| format!("{call}: {error}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(count > 50, "only {count} commands were found");
}

fn long_options(command: &clap::Command) -> BTreeSet<String> {
    let names = command.get_arguments().flat_map(|option| {
        option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default())
    });
    names.map(|name| format!("--{name}")).collect()
}

/// An option after a command's name must be that command's. One that stands alone may be any one's.
#[test]
fn each_option_in_a_sentence_exists() {
    let mut program = command();
    program.build();
    let all: BTreeSet<_> = program.get_subcommands().flat_map(long_options).collect();
    let (mut count, mut faults) = (0, Vec::new());
    for page in pages() {
        for span in page.spans() {
            let first = span.split(' ').next().unwrap_or_default();
            let own = program.find_subcommand(first).map(long_options);
            let Some(known) = own.as_ref().or(first.starts_with('-').then_some(&all)) else {
                continue;
            };
            for option in span.split([' ', '=']).filter(|it| it.starts_with("--") && *it != "--") {
                count += 1;
                if !known.contains(option) && !FOREIGN.iter().any(|it| it.1.contains(&option)) {
                    faults.push(format!("{}: {option} in `{span}`", page.path.display()));
                }
            }
        }
    }
    assert!(faults.is_empty(), "unknown, and not in FOREIGN:\n{}", faults.join("\n"));
    assert!(count > 300, "only {count} options were found");
}
