//! A recording counts once, however many of its spools are given.

use std::fs;
use std::path::Path;

use stackpulse_tests::synthetic::{Mode, Spool};

use crate::scene::Scene;

/// All have one header, and so one id in format 1.
fn spool(frames: &str, samples: u64) -> Spool {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread(1, 1, "shop");
    spool.run(thread, frames, samples);
    spool
}

#[test]
fn a_spool_beside_its_symbolized_copy_counts_once_in_either_format() {
    let scene = Scene::shop();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/v2.spool");
    fs::copy(sample, scene.path("v2.spool")).unwrap();
    for name in ["v2.spool", "stackpulse.spool"] {
        scene.run(&format!("symbolize {name} -o copy.spool"));
        let both = format!("info {name} copy.spool {name}");
        assert_eq!(scene.json(&both), scene.json(&format!("info {name}")));
        let message = scene.message(&both, 0);
        assert!(
            message
                .contains(&format!("copy.spool is left out: it is the same recording as {name}"))
        );
    }
}

#[test]
fn the_copy_with_the_best_names_is_kept_unless_it_lacks_samples() {
    let scene = Scene::new(spool("main|?", 10));
    scene.add("named.spool", spool("main|work", 10));
    scene.add("lines.spool", spool("main|work@work.c:1 + step@work.c:2", 10));
    let folded = |spools| scene.run(&format!("export -f folded {spools}"));
    assert_eq!(folded("stackpulse.spool named.spool"), "shop;main;work 10\n");
    assert_eq!(folded("named.spool stackpulse.spool"), "shop;main;work 10\n");
    assert_eq!(folded("."), "shop;main;work;step 10\n");
    scene.add("whole.spool", spool("main|work", 12));
    assert_eq!(folded("."), "shop;main;work 12\n");
}

#[test]
fn recordings_of_format_1_that_only_share_a_header_are_no_copies() {
    let scene = Scene::new(spool("main|work", 10));
    scene.add("other.spool", spool("main|rest|nap", 10));
    assert_eq!(scene.json("info .")["samples"], 20);
    assert_eq!(scene.message("info .", 0), "");
}
