//! Probes on the kernel's functions, events of the whole host, and the counters that QEMU emulates.

use stackpulse_tests::fail;

use crate::machine::Machine;

#[test]
fn a_kernel_function_is_counted_with_its_argument() {
    let machine = Machine::with("known-events");
    let folded =
        machine.record("--all -e kprobe:ksys_write --weight arg2:bytes -c 1 -- ./run 100 0");
    let bytes = |name| {
        let pattern = format!(r"^run;_start;.*;main;{name};.*write;.*;ksys_write_\[k\]$");
        folded.only(&pattern).total()
    };
    let totals = ["small_writes", "large_write", "failed_write"].map(bytes);
    assert_eq!(totals, [30_000, 409_600, 7], "{folded}");
    let message = fail(&mut machine.command("-e kprobe:ksys_wrte -- true"), 1);
    assert!(message.contains("did you mean ksys_write"), "{message}");
}

#[cfg(target_arch = "aarch64")]
#[test]
fn emulated_counters_give_instructions_per_cycle() {
    let machine = Machine::with("pie");
    let folded = machine.record("-e cycles,instructions -c 1000000 -- ./run 0.5");
    folded.at_least(50.0, "^run;_start;.*;main;");
    let report = machine.run("report --json -n 1");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert!(report["rows"][0]["ipc"]["self"].as_f64() > Some(0.0), "{report}");
}
