//! The public API, on this very process. It needs root.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use stackpulse_user::{CaptureMethod, Recorder};

#[inline(never)]
fn spin(has_begun: &AtomicBool, is_done: &AtomicBool) {
    has_begun.store(true, Ordering::Relaxed);
    while !black_box(is_done).load(Ordering::Relaxed) {}
}

#[test]
fn a_recording_has_whole_named_stacks() {
    let recorder = Recorder::attach(std::process::id()).frequency(499);
    check(&recorder, false);
    check(&recorder.capture(CaptureMethod::Perf), true);
}

fn check(recorder: &Recorder, lacks_bpf: bool) {
    let (has_begun, is_done) = (AtomicBool::new(false), AtomicBool::new(false));
    let recording = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("spinner".into());
        thread.spawn_scoped(scope, || spin(&has_begun, &is_done)).unwrap();
        stackpulse_tests::wait_until("it spins", || has_begun.load(Ordering::Relaxed));
        let recording = recorder.record(Duration::from_secs(1));
        is_done.store(true, Ordering::Relaxed);
        recording.unwrap()
    });
    let samples: Vec<_> = recording.samples().filter(|it| it.thread_name == "spinner").collect();
    assert!(samples.len() > 20 && (lacks_bpf || recording.lost() == 0));
    assert_eq!(recording.notes().any(|note| note.contains("without BPF")), lacks_bpf);
    for sample in samples {
        assert_eq!((sample.pid, sample.truncation()), (std::process::id(), None));
        let own = sample.frames().find(|frame| frame.function == Some("library::spin")).unwrap();
        assert!(!own.is_inlined && !own.is_kernel && own.file.is_some(), "{own:?}");
    }
}

#[test]
fn an_error_names_its_cause() {
    let error = Recorder::attach(u32::MAX).record(Duration::ZERO).unwrap_err();
    assert!(error.to_string().starts_with("there is no process 4294967295"), "{error}");
}

#[test]
fn events_come_with_their_streams_and_weights() {
    let is_done = AtomicBool::new(false);
    let write = || {
        while !is_done.load(Ordering::Relaxed) {
            std::fs::write("/dev/null", [0; 123]).unwrap();
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    let recording = std::thread::scope(|scope| {
        std::thread::Builder::new().name("scribe".into()).spawn_scoped(scope, write).unwrap();
        let recorder = Recorder::attach(std::process::id()).event("syscalls:sys_enter_write");
        let recording = recorder.one_in(1).weight("count").record(Duration::from_secs(1));
        is_done.store(true, Ordering::Relaxed);
        recording.unwrap()
    });
    let own = recording.samples().filter(|it| it.thread_name == "scribe");
    let mut kinds: Vec<_> = own.map(|it| (it.stream, it.weight, it.unit)).collect();
    kinds.dedup();
    assert_eq!(kinds, [("syscalls:sys_enter_write", 123, "bytes")]);
}
