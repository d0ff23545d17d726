//! The summary that ends a recording.

use stackpulse_tests::{Session, fail, succeed};

#[test]
fn stacks_that_are_all_new_are_summed_up_in_little_memory() {
    // Small rings keep the number of CPUs out of the peak.
    let script = "env time -f %M -o peak $SP --no-kernel --no-lines -F 999 --max-stack 256K \
        -- ./run 3 2>&1; cat peak";
    let summary = succeed(&mut Session::with("random-stacks").shell(script));
    let peak_kb: u32 = summary.lines().last().unwrap().parse().unwrap();
    assert!(
        summary.contains("right") && summary.contains("Wrote") && peak_kb < 50_000,
        "{summary}"
    );
}

#[test]
fn if_it_fails_the_counts_are_given_and_the_status_is_the_commands() {
    let command = "./run 0.5; until [ -s stackpulse.spool ]; do :; done
        printf garbage | dd of=stackpulse.spool conv=notrunc; exit 7";
    let script = format!("exec $SP --no-kernel -F 499 -- sh -c '{command}'");
    let message = fail(&mut Session::with("pie").shell(&script), 7);
    assert!(message.contains("with complete stacks") && message.contains("Wrote"), "{message}");
}
