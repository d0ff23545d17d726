//! Programs with known stacks. `tests/cases/README.md` describes a case.

use std::fs;
use std::time::Duration;

use stackpulse_tests::{Session, in_guest};

include!(concat!(env!("OUT_DIR"), "/cases.rs"));

fn check(name: &str) {
    let session = Session::with(name);
    let expectations = fs::read_to_string(session.path("expect")).unwrap();
    let seconds = if in_guest() { 3 } else { 2 };
    // An emulator takes seconds to list the kernel's symbols.
    let needs_kernel = expectations.replace(r"(;.*_\[k\])?", "").contains(r"_\[k\]");
    let options = if in_guest() && !needs_kernel { "--no-kernel" } else { "" };
    let folded = if session.path("attach").exists() {
        let mut target = session.start_target();
        std::thread::sleep(Duration::from_secs(seconds) / 2);
        let folded = session.record(&format!("{options} --pid {} -d {seconds}", target.pid()));
        assert!(target.is_alive(), "the target ended early");
        folded
    } else {
        session.record(&format!("{options} -- ./run {seconds}"))
    };
    if let Ok(map) = fs::read_link(session.path("perf.map")) {
        let _ = fs::remove_file(map);
    }

    assert!(folded.total() >= 30, "too few samples:\n{folded}");
    // In an emulator, starting and ending programs and threads takes far more of the time.
    // Without kernel frames, some of those samples have no frame at all.
    let (slack, with_frames) =
        if in_guest() { (0.5, r"^[^;]*;(?!\[truncated\]$)") } else { (1.0, "") };
    let folded = folded.only(with_frames);
    let mut groups = vec![folded.only("")];
    for line in expectations.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (bound, pattern) = line.split_once('\t').unwrap();
        if bound == "each" {
            groups = pattern.split(' ').map(|name| folded.only(&format!("^{name};"))).collect();
        } else if let Some(most) = bound.strip_prefix("<=") {
            groups.iter().for_each(|group| group.at_most(most.parse().unwrap(), pattern));
        } else {
            groups
                .iter()
                .for_each(|group| group.at_least(slack * bound.parse::<f64>().unwrap(), pattern));
        }
    }
}
