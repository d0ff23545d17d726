//! A target that is killed for lack of memory.

use stackpulse_tests::{MB, Obedient};

use crate::machine::Machine;

#[test]
fn an_oom_kill_is_told_with_what_was_resident_then() {
    const GROUP: &str = "/sys/fs/cgroup/small";
    let mut machine = Machine::with("resident");
    let limit = format!(
        "echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        mkdir {GROUP}; echo {} >{GROUP}/memory.max",
        32 * MB
    );
    machine.change(&limit, &format!("rmdir {GROUP}"));
    let script = format!("echo $$ >{GROUP}/cgroup.procs; exec ./run");
    let mut target = Obedient::start(&mut machine.shell(&script));
    let pid = target.running.pid();
    let mut recorder = machine.start_recording(&format!("--mode resident --pid {pid}"));
    assert_eq!(target.tell("exhaust"), None);
    assert!(recorder.wait().success());
    target.running.wait();

    let notes = machine.info()["notes"].to_string();
    assert!(notes.contains(&format!("run (pid {pid}) was OOM-killed")), "{notes}");
    assert!(machine.run("report").contains("of resident memory at the OOM kill"));
    machine.folded().assert_megabytes(&[("without_end", 31)]);
}
