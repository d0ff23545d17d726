//! A perf.data and the spools that were imported from it.

use stackpulse_tests::succeed;

use crate::import::{RECORD, recorded};

#[test]
fn a_perf_data_beside_its_imports_counts_once() {
    let session = recorded("musl", "-e page-faults/period=1/");
    let script = "cp perf.data moved.data
        $SP import -q -o all.spool
        $SP import -q -e cpu-clock -o clock.spool - <perf.data
        $SP import -q -e page-faults -o faults.spool";
    succeed(&mut session.shell(script));
    let samples = |inputs: &str| {
        let count = |stream| {
            let info = session.run(&format!("info --json --stream {stream} {inputs}"));
            serde_json::from_str::<serde_json::Value>(&info).unwrap()["samples"].as_u64().unwrap()
        };
        ["cpu", "page-faults"].map(count)
    };
    let once = samples("all.spool");
    assert!(once[0] > 100 && once[1] > 0, "{once:?}");
    assert_eq!(samples("all.spool moved.data clock.spool"), once);
    assert_eq!(samples("clock.spool faults.spool"), once);
    succeed(&mut session.shell(&format!("{RECORD} ./run 0.2")));
    assert!(samples("all.spool perf.data")[0] > once[0]);
}
