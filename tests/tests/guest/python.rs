//! Python, whose frames BPF finds through the thread's own data, on each kernel and architecture.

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
