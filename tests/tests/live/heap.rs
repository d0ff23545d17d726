//! `--mode heap`, by each way that it has to see glibc's allocator.

use stackpulse_tests::heap::{self, Site};
use stackpulse_tests::{Session, fail};

/// Large blocks, `realloc`, frees by another thread and by a child, and `exec`.
#[track_caller]
fn check_exact_sites(session: &Session, mut sites: Vec<Site>) {
    sites.retain(Site::is_exact);
    assert_eq!(sites.len(), 8, "{sites:?}");
    heap::judge(session, &sites, "glibc").unwrap();
}

#[test]
fn a_command_with_a_dynamic_allocator_loads_our_library() {
    let session = Session::with("heap");
    check_exact_sites(&session, heap::launch(&session, "./dynamic 0"));
}

#[test]
fn a_static_allocator_gets_probes() {
    let session = Session::with("heap");
    check_exact_sites(&session, heap::launch(&session, "./static 0"));
}

#[test]
fn a_running_process_gets_probes() {
    let session = Session::with("heap");
    check_exact_sites(&session, heap::attach(&session, "./dynamic 0 16000000"));
}

#[test]
fn a_program_that_samples_itself_is_taken_at_its_word() {
    let session = Session::with("heap");
    let record = "record -q --mode heap -- ./own-probes";
    if std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap().starts_with("5.10.") {
        let said = fail(&mut session.command(record), 1);
        return assert!(said.contains("needs Linux 6.1"), "{said}");
    }
    session.run(record);
    for (name, bytes) in [("allocated", 10_000_000), ("live", 3_000_000)] {
        let stream = heap::stream(&session, name);
        assert_eq!(
            [stream.total(), stream.only(";main;reported$").total()],
            [bytes; 2],
            "{stream}"
        );
    }
}

#[test]
fn it_is_refused_without_bpf() {
    let said = fail(&mut Session::empty().command("record --mode heap --capture perf -- true"), 1);
    assert!(said.contains("--mode heap") && said.contains("BPF"), "{said}");
}
