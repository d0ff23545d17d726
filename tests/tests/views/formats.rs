//! Every release opens the spools of all earlier ones. `tests/formats` has one of each version.

use std::fs;
use std::path::Path;

use serde_json::Value;
use stackpulse_tests::Session;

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
