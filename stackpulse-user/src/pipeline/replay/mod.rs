//! Recorded events and memory go through the unwinder and the runtimes, with no privileges.
//!
//! [`trace`] steps a child of ours through `programs.c`, and takes a sample at every instruction. The
//! child is gone by the time [`player`] gives those to a pipeline.

mod player;
mod runtimes;
mod stalls;
mod trace;

use std::fs::File;
use std::process::Command;
use std::sync::Arc;

use crate::elf::Elf;
use crate::model::RuntimeAddress;
use crate::unwind::Table;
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
fn emptied_caches_cost_no_frame_and_no_name() {
    for scene in ["native", "generated", "dumped"] {
        let trace = Trace::record(scene, "-O2");
        let mut player = Player::new(&trace);
        player.exec(1, &trace);
        for instants in trace.instants.chunks(trace.instants.len() / 4) {
            player.pipeline.empty_caches();
            instants.iter().for_each(|instant| player.sample(1, instant, &[]));
        }
        assert_eq!(player.end().stacks, Player::new(&trace).play_all().stacks, "{scene}");
    }
}

#[test]
fn so_it_has_with_only_an_sframe() {
    for flags in ["-O2", "-O0"] {
        let trace = Trace::record("native", &format!("{flags} -Wa,--gsframe"));
        let program = trace.folder.path().join("native");
        stackpulse_tests::succeed(Command::new("objcopy").arg("-R.eh_frame*").arg(&program));
        Player::new(&trace).play_all().check_callers(&trace);

        // The instructions alone would also have led to those callers.
        let elf = Arc::new(Elf::open(File::open(&program).unwrap()).unwrap());
        let code = trace.regions.iter().find(|region| region.path == program).unwrap();
        let bias = elf.bias(code.start, code.offset, code.size()).unwrap();
        let table = Table::new(elf).unwrap();
        let pcs = trace.instants.iter().map(|instant| RuntimeAddress(instant.pc));
        let own: Vec<_> = pcs.filter(|pc| (code.start..code.end).contains(pc)).collect();
        assert!(own.len() > 100);
        assert!(own.iter().all(|&pc| table.stated_rule(bias.to_elf(pc)).is_some()), "{flags}");
    }
}

#[test]
fn generated_code_without_a_frame_pointer_is_stepped_by_its_jitdump() {
    let trace = Trace::record("dumped", "-O2");
    let played = Player::new(&trace).play_all();
    played.check_callers(&trace);
    assert!(played.has(&["main", "dumped", "frameless"], "callee"));
}

#[test]
fn generated_code_is_stepped_by_its_bytes_and_named_by_its_map() {
    let trace = Trace::record("generated", "-O2");
    let played = Player::new(&trace).play_all();
    played.check_callers(&trace);
    assert!(played.has(&["main", "generated", "made_at_run_time"], "callee"));
}
