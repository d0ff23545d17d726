//! Every release opens the spools of all earlier ones. `tests/formats` has one of each version.

use std::fs;
use std::path::Path;

use serde_json::Value;
use stackpulse_tests::synthetic::{Mode, Spool};
use stackpulse_tests::{Session, addresses};

const LATEST: u32 = 2;

#[test]
fn a_spool_of_each_version_reads_as_it_did() {
    let (session, folder) =
        (Session::empty(), Path::new(env!("CARGO_MANIFEST_DIR")).join("formats"));
    for version in 1..=LATEST {
        let sample = |extension: &str| folder.join(format!("v{version}.{extension}"));
        let read = |extension: &str| fs::read_to_string(sample(extension)).unwrap();
        fs::copy(sample("spool"), session.path("stackpulse.spool")).unwrap();
        assert_eq!(session.run("export --format folded"), read("folded"));
        // Later releases may add fields.
        let (info, expected) = (session.info(), serde_json::from_str(&read("json")).unwrap());
        assert_within(&expected, &info);
    }
}

#[test]
fn the_kernels_addresses_in_format_1_go_no_further() {
    let session = Session::empty();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/v1.spool");
    fs::copy(&sample, session.path("old.spool")).unwrap();
    assert!(!addresses::in_spool(&sample).is_empty(), "the search cannot fail");
    addresses::assert_none_comes_out(&session, "old.spool");
    let folded = |spool: &str| session.run(&format!("export {spool} --format folded"));
    assert_eq!(folded("copy.spool"), folded("old.spool"));
}

#[test]
fn an_address_of_the_kernel_is_one_place_in_all_spools_of_format_1() {
    let session = Session::empty();
    for (delay, frames) in [(0, ["81000010", "c0123020"]), (60, ["c0123020", "81400010"])] {
        let mut spool = Spool::new(Mode::Cpu, delay);
        let thread = spool.thread(1, 1, "shop");
        frames.iter().for_each(|low| spool.run(thread, &format!("k:0xffffffff{low}"), 1));
        spool.write(&session.path(format!("{delay}.spool"))).unwrap();
    }
    let expected = [(0x7000_1010, 1), (0x7000_2020, 2), (0x7000_3010, 1)]
        .map(|(address, count)| format!("shop;[kernel]+{address:#x}_[k] {count}\n"));
    assert_eq!(session.run("export 0.spool 60.spool --format folded"), expected.concat());
}

#[track_caller]
fn assert_within(expected: &Value, found: &Value) {
    match expected {
        Value::Object(fields) => fields.iter().for_each(|(key, it)| assert_within(it, &found[key])),
        Value::Array(items) => {
            assert_eq!(Some(items.len()), found.as_array().map(Vec::len));
            items.iter().enumerate().for_each(|(index, it)| assert_within(it, &found[index]));
        }
        _ => assert_eq!(expected, found),
    }
}
