//! What `nobody` can record, with no capabilities, under each of the kernel's settings.

use std::fs;
use std::process::Command;

use stackpulse_tests::{Running, fail, fixture};

use crate::machine::Machine;

fn open_to_users(fixture: &str) -> Machine {
    let mut machine = Machine::with(fixture);
    machine.sh("chmod 777 .; ln -s $SP .");
    machine.sysctl("kernel.perf_event_paranoid", 2);
    machine
}

fn as_nobody(machine: &Machine, script: &str) -> Command {
    let mut command =
        machine.tool(&format!("{} 0 /bin/sh -ec", fixture::built("grant").join("run").display()));
    command.arg(format!("PATH=$PWD:$PATH\n{script}"));
    command
}

#[test]
fn a_user_records_their_own_program_and_is_told_what_stands_in_the_way() {
    let mut machine = open_to_users("pie");
    // The rings then have only what any user may lock.
    let record = "ulimit -l 0; stackpulse-user -q -F 199 -- ./run 0.4";
    let message = fail(&mut as_nobody(&machine, record), 0);
    let parts = ["without BPF", "time in the kernel", "sudo"];
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    machine.folded().at_least(90.0, "^run;_start;.*;main;outer;middle;leaf$");

    let roots = Running::start(&mut machine.tool("sleep 600"));
    for (arguments, part) in [
        (&*format!("-p {}", roots.pid()), "another user's"),
        ("--no-user -- true", "perf_event_paranoid=1"),
        ("--all", "the whole host cannot be recorded without BPF"),
    ] {
        let message = fail(&mut as_nobody(&machine, &format!("stackpulse-user {arguments}")), 1);
        assert!(message.contains(part) && message.lines().count() == 1, "{message}");
    }
    // Debian's default.
    machine.sysctl("kernel.perf_event_paranoid", 3);
    let message = fail(&mut as_nobody(&machine, record), 1);
    assert!(message.contains("sysctl kernel.perf_event_paranoid=2"), "{message}");
}

#[test]
fn the_manuals_gate_for_ci_fails_a_slower_benchmark() {
    let manual = include_str!("../../../docs/diff.md");
    let (_, rest) = manual.split_once("### Without root").unwrap();
    let recipe = rest.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let machine = open_to_users("pie");
    machine.sh(r"for side in old:0.05 new:0.1; do
        printf '#!/bin/sh\nexec ./run %s\n' ${side#*:} >bench-${side%:*}; done; chmod +x bench-*");
    fail(&mut as_nobody(&machine, recipe), 3);
    assert!(machine.sh("cat comment.md").contains("leaf"));
    machine.run("diff new old --fail-over 10%");
}

#[test]
fn a_commands_memory_is_read_where_only_an_ancestor_may() {
    let mut machine = open_to_users("jit");
    machine.sysctl("kernel.yama.ptrace_scope", 1);
    let mut recorder =
        Running::start(&mut as_nobody(&machine, "exec stackpulse-user -q -F 499 -- ./run gdb"));
    machine.wait_for_file("stackpulse.spool", &mut recorder);
    for function in ["first_pause", "second_pause"] {
        machine.wait_for_samples(1, function);
        fs::write(machine.path(function), "").unwrap();
    }
    assert!(recorder.wait().success());
    machine.folded().only("in_first").at_least(99.0, ";run;generated;in_first");
}

mod full {
    use super::*;

    #[test]
    fn the_copy_shrinks_to_the_stacks_when_samples_are_lost() {
        let machine = open_to_users("pie");
        let script = "ulimit -l 0; exec stackpulse-user -v -q -F 999 -- ./run 600 2>log";
        let mut recorder = Running::start(&mut as_nobody(&machine, script));
        machine.wait_for_file("stackpulse.spool", &mut recorder);
        stackpulse_tests::wait_until("the copy has shrunk", || {
            recorder.suspend();
            std::thread::sleep(std::time::Duration::from_millis(100));
            recorder.signal(libc::SIGCONT);
            std::thread::sleep(std::time::Duration::from_millis(300));
            machine.sh("cat log").contains("up to 8192 bytes of stack")
        });
        machine.wait_for_samples(machine.folded().total() + 1500, "leaf");
        recorder.signal(libc::SIGTERM);
        recorder.wait();
        machine.folded().at_least(95.0, "^run;_start;.*;main;outer;middle;leaf$");
    }
}
