//! Debian's runtimes, on each kernel and architecture. `tests/workloads/languages` has their programs.

use std::io::Read;
use std::process::Stdio;

use stackpulse_tests::{CallGraph, Folded, Running};

use crate::machine::Machine;

struct Program {
    command: &'static str,
    /// Matches a frame of the program, and captures its name.
    own_frame: &'static str,
}

const JAVA: Program = Program {
    command: if cfg!(target_arch = "aarch64") {
        "/usr/lib/jvm/java-17-openjdk-arm64/bin/java Work"
    } else {
        "/usr/lib/jvm/java-17-openjdk-amd64/bin/java Work"
    },
    own_frame: r"^Work\.(\w+)",
};
const NODE: Program = Program { command: "node work.js", own_frame: r"^(\w+) \(work\.js" };
const PHP: Program = Program { command: "php8.2 -n work.php", own_frame: r"^(\w+) \(work\.php" };
const PYTHON: Program =
    Program { command: "python3.11 -IS work.py", own_frame: r"^(\w+) \(work\.py" };
const RUBY: Program =
    Program { command: "ruby3.1 --disable-gems work.rb", own_frame: r"^Object#(\w+) \(work\.rb" };

impl Program {
    /// Returns when it is warm.
    fn start(&self, machine: &Machine) -> Running {
        let mut program = Running::start(machine.tool(self.command).stdout(Stdio::piped()));
        program.0.stdout.as_mut().unwrap().read_exact(&mut [0]).expect(self.command);
        program
    }

    #[track_caller]
    fn check(&self, folded: &Folded, percent_whole: f64) {
        let paths = ["main;heavy;spin", "main;light;callback;spin"];
        let verdict = CallGraph::new(self.own_frame, &paths).judge(folded);
        println!("{}: {verdict}", self.command);
        verdict.check(percent_whole);
        // The others can be a compiler's.
        assert!(verdict.whole.total() > verdict.outside.total(), "{}", verdict.outside);
        paths.iter().for_each(|path| verdict.whole.at_least(1.0, path));
    }

    fn check_alone(&self) {
        let machine = Machine::with("languages");
        self.check(&machine.record_work(&self.start(&machine), 1.5, "--no-lines"), 99.0);
    }
}

mod full {
    use std::fs;

    use stackpulse_tests::{Agent, fixture, php};

    use super::*;

    #[test]
    fn java() {
        JAVA.check_alone();
    }

    #[test]
    fn node() {
        NODE.check_alone();
    }

    #[test]
    fn php() {
        PHP.check_alone();
    }

    #[test]
    fn php_with_both_jits_fibers_and_patterns() {
        let machine = Machine::with("php");
        for jit in ["tracing", "function"] {
            let target =
                php::start(&machine, &format!("{} mixed_work 600", php::work("debian", jit)));
            let folded = machine.record_work(&target, 2.0, "--no-lines");
            php::check_mixed(&folded, true, 95.0);
            php::check_jit(&machine);
        }
    }

    #[test]
    fn python() {
        PYTHON.check_alone();
    }

    #[test]
    fn ruby() {
        RUBY.check_alone();
    }

    #[test]
    fn one_agent_names_seven_languages_in_150_mb() {
        let machine = Machine::with("languages");
        let programs = [JAVA, NODE, PHP, PYTHON, RUBY];
        let compiled = [("pie", ";main;outer;middle;leaf"), ("go-stripped", r"middle;main\.leaf")];
        let run = |name| format!("{} 600", fixture::built(name).join("run").display());
        // On one CPU, each would slow the start of the next.
        let targets: Vec<Running> = (programs.iter().map(|it| it.start(&machine)))
            .chain(compiled.iter().map(|it| Running::start(&mut machine.tool(&run(it.0)))))
            .inspect(Running::suspend)
            .collect();

        let agent = Agent::start(&machine, "--all -F 199");
        for target in &targets {
            target.signal(libc::SIGCONT);
            target.let_work(1.0);
            target.suspend();
        }
        agent.rotate(&machine);
        let status = fs::read_to_string(format!("/proc/{}/status", agent.running.pid())).unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        println!("the agent's peak RSS is {peak} kB\n{}", agent.stop());

        let stacks_of = |target: &Running| {
            let export = format!("export history --format folded --pid {}", target.pid());
            Folded::parse(&machine.run(&export))
        };
        for (program, target) in programs.iter().zip(&targets) {
            program.check(&stacks_of(target), 95.0);
        }
        for ((_, chain), target) in compiled.iter().zip(&targets[programs.len()..]) {
            stacks_of(target).at_least(80.0, chain);
        }
        assert!(peak.parse::<u64>().unwrap() * 1024 < 150_000_000, "the peak RSS is {peak} kB");
    }
}
