//! Programs that pass for PHP. `tests/workloads/php/engine.c` has them.

use stackpulse_tests::Session;

#[test]
fn php_with_damaged_frames_is_recorded_within_bounds() {
    let session = Session::with("php");
    let folded = session.record("--no-lines -F 999 -- ./hostile 0.9");
    let whole = r"^hostile;_start;.*;main;(work \(a\.php\);){3}intact";
    folded.only(";intact").at_least(50.0, whole);
    let damaged = folded.only(";damage");
    assert!(damaged.0.len() > 3, "{damaged}");
    assert!(damaged.0.iter().all(|(stack, _)| stack.split(';').count() < 2100), "{damaged}");
}

#[test]
fn php_that_we_cannot_read_gives_native_frames_and_one_note() {
    let session = Session::with("php");
    for (program, kind) in [
        ("future", "is PHP 9.0,"),
        ("patched", "is an unknown build of PHP 8.2,"),
        ("thread-safe", "is a thread-safe build of PHP 8.2,"),
    ] {
        let folded = session.record(&format!("--no-lines -- ./{program} 0.15"));
        folded.only(";intact|;damage").at_least(100.0, ";main;execute_ex;(intact|damage)");
        let notes = session.info()["notes"].to_string();
        assert_eq!(notes.matches(kind).count(), 1, "{notes}");
    }
}
