//! `import` of a perf.data that has no build IDs.

use stackpulse_tests::{fail, succeed};

use crate::import::{WHOLE, import, recorded};

#[test]
fn a_changed_file_is_noticed_without_a_build_id() {
    for change in ["bash build.sh", "gcc -O2 main.c -o new; cat new >run"] {
        let session = recorded("pie", "--no-buildid");
        succeed(&mut session.shell(&format!(
            "sed -i 's/leaf/fake/; $a int changes_the_build_id = 1;' main.c; {change}"
        )));
        let (stacks, notes) = import(&session, "");
        stacks.at_most(0.0, "fake|leaf");
        assert!(notes.contains("it has changed"), "{notes}");
    }
}

#[test]
fn a_copy_or_a_pipe_is_checked_by_its_own_clock_or_has_a_note() {
    let change = "sed -i s/leaf/fake/ main.c; sleep 0.2; gcc -O2 main.c -o new; cat new >run";
    for (flags, note) in [
        ("-B -k monotonic", "it has changed"),
        ("-k monotonic -o - >perf.data", "it has changed"),
        ("-B", "could not be verified"),
    ] {
        let session = recorded("pie", flags);
        import(&session, "").0.at_least(80.0, WHOLE);
        succeed(&mut session.shell(&format!("{change}; touch perf.data")));
        for script in ["$SP report perf.data", "cat perf.data | $SP report -"] {
            let messages = fail(&mut session.shell(script), 0);
            assert_eq!(messages.matches(note).count(), 1, "{flags}: {messages}");
        }
    }
    assert!(!import(&recorded("pie", ""), "").1.contains("verified"));
}

#[test]
fn without_a_build_id_a_copy_is_found_by_its_name() {
    let session = recorded("pie", "-B");
    succeed(&mut session.shell("mkdir copies; mv run copies"));
    let (_, notes) = import(&session, "");
    assert!(
        ["it is missing", "--sysroot", "--symbol-dir"].iter().all(|it| notes.contains(it)),
        "{notes}"
    );
    let (stacks, notes) = import(&session, "--symbol-dir copies");
    stacks.at_least(80.0, WHOLE);
    assert!(notes.contains("copies/run is taken on trust"), "{notes}");
}
