//! Python, whose frames BPF finds through the thread's own data, on each kernel and architecture.

use stackpulse_tests::python;

use crate::machine::Machine;

const PROGRAM: &str = "
import _thread, time
def leaf():
    end = time.thread_time() + 1
    while time.thread_time() < end: sum(range(2000))
def in_thread(): leaf()
def in_main(): leaf()
_thread.start_new_thread(in_thread, ())
in_main()
";

#[test]
fn both_threads_have_their_frames() {
    let machine = Machine::with("grant");
    std::fs::write(machine.path("busy.py"), PROGRAM).unwrap();
    let folded = machine.record("--no-kernel -- python3.11 -IS busy.py");
    folded.at_least(5.0, r"^[^;]+;_start;.*;<module> \([^;]*\);in_main \([^;]*busy.py\);leaf ");
    folded.at_least(5.0, r"^[^;]+;[^\[].*;in_thread \([^;]*busy.py\);leaf ");
}

const RIVALS: &str = "
import threading
def work():
    while True: sum(range(2000))
for name in 'ab': threading.Thread(target=work, name=f'a rival with a long name {name}').start()
print(flush=True)
";

#[test]
fn both_rivals_for_the_lock_have_their_names_and_waits() {
    let machine = Machine::with("grant");
    std::fs::write(machine.path("rivals.py"), RIVALS).unwrap();
    let target = python::start(&machine, "python3.11 -IS rivals.py");
    let folded = machine.record_work(&target, 1.0, "--mode wall --no-kernel");
    let asleep = folded.only(r";work \(.*\[(sleeping|gil-wait)\]$");
    asleep.at_least(99.0, r"^a rival with a long name [ab];.*\[gil-wait\]$");
}
