//! The waits of a cgroup that is out of CPU time.

use crate::machine::Machine;

/// Two threads share a CPU, so one is in its queue as the quota runs out. The limit is the parent's.
/// Without that weight, the recorder's start would leave them less than their quota.
#[test]
fn throttled_time_is_told_from_the_run_queue() {
    let mut machine = Machine::with("pie");
    machine.change(
        "cd /sys/fs/cgroup; echo +cpu >cgroup.subtree_control; mkdir -p limited/inner
         echo +cpu >limited/cgroup.subtree_control; echo 20000 200000 >limited/cpu.max
         echo 10000 >limited/cpu.weight",
        "cd /sys/fs/cgroup; rmdir limited/inner limited; echo -cpu >cgroup.subtree_control",
    );
    let pair = "taskset 1 ./run 0.1 & taskset 1 ./run 0.1; wait";
    let record =
        |script: &str| machine.record_script("--mode off-cpu", script).0.only(";middle;leaf");
    let limited = record(&format!("echo $$ >/sys/fs/cgroup/limited/inner/cgroup.procs; {pair}"));
    limited.at_least(80.0, r"\[throttled\]$");
    record(pair).at_most(0.0, r"\[throttled\]");
}
