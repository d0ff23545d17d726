//! Recorded events and memory go through the unwinder and the runtimes, with no privileges.
//!
//! [`trace`] steps a child of ours through `programs.c`, and takes a sample at every instruction. The
//! child is gone by the time [`player`] gives those to a pipeline.

mod player;
mod runtimes;
mod stalls;
mod trace;

use player::Player;
use trace::Trace;

#[test]
fn every_instruction_of_native_code_has_its_true_stack() {
    for flags in ["-O2", "-O0", "-O2 -static"] {
        let trace = Trace::record("native", flags);
        let played = Player::new(&trace).play_all();
        assert!(played.stacks.len() > 1000, "{flags}");
        played.check_callers(&trace);
        assert!(played.has(&["main", "native", "sized_at_run_time", "sort"], "compare"), "{flags}");
    }
}

#[test]
fn generated_code_is_stepped_by_its_bytes_and_named_by_its_map() {
    let trace = Trace::record("generated", "-O2");
    let played = Player::new(&trace).play_all();
    played.check_callers(&trace);
    assert!(played.has(&["main", "generated", "made_at_run_time"], "callee"));
}
