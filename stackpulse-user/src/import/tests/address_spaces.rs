use std::fs;

use stackpulse_tests::perf_data::PerfData;
use stackpulse_tests::{Session, succeed};

use crate::perf::{AddressSpaces, ReadError};

#[test]
fn each_process_has_its_bytes_at_each_time() {
    let session = Session::empty();
    for (name, text) in [("lower", "abcdefgh"), ("upper", "ABCDEFGH")] {
        fs::write(session.path(name), text).unwrap();
    }
    let mut data = PerfData::new("x86_64", 0);
    data.at(10).exec(1, "parent").map(1, 100..108, 0, &session.path("lower"));
    data.at(20).fork(1, 2);
    data.at(30).map(1, 102..104, 6, &session.path("upper"));
    data.map(1, 200..300, 4, &session.path("upper")).map(1, 300..400, 0, &session.path("gone"));
    data.map(1, 400..500, 0, "[vdso]".as_ref());
    data.at(40).exec(2, "child");
    data.save(&session.path("perf.data"));

    let mut spaces = AddressSpaces::open(session.path("perf.data")).unwrap();
    let mut read = |pid, time_ns, address| {
        let mut bytes = [0; 6];
        spaces.read(pid, time_ns, address, &mut bytes).map(|()| bytes)
    };
    assert_eq!(&read(1, 29, 101).unwrap(), b"bcdefg");
    assert_eq!(&read(1, 30, 101).unwrap(), b"bGHefg");
    assert_eq!(&read(2, 39, 101).unwrap(), b"bcdefg");
    for (pid, time_ns) in [(1, 9), (2, 19), (2, 40), (3, 30)] {
        assert!(matches!(read(pid, time_ns, 101), Err(ReadError::Unmapped { address: 101 })));
    }
    assert!(matches!(read(1, 30, 104), Err(ReadError::Unmapped { address: 108 })));
    assert!(matches!(read(1, 30, 200), Err(ReadError::ShortFile { address: 204, .. })));
    assert!(matches!(read(1, 30, 300), Err(ReadError::MissingFile { .. })));
    assert!(matches!(read(1, 30, 400), Err(ReadError::NotAFile { address: 400, .. })));
}

mod privileged {
    use super::*;

    #[test]
    fn a_real_samples_address_has_its_instruction_until_the_file_changes() {
        let session = Session::with("static");
        succeed(&mut session.tool("perf record -qN -o perf.data -e cpu-clock:u ./run 0.2"));
        let script =
            succeed(&mut session.tool("perf script -i perf.data --ns -F pid,time,ip,insn,dso"));
        let line = script.lines().rfind(|line| line.contains("/run)")).unwrap();
        let (sample, instruction) = line.split_once("insn:").unwrap();
        let words: Vec<&str> = sample.split_whitespace().collect();
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        let expected: Vec<u8> =
            instruction.split_whitespace().map(|byte| hex(byte) as u8).collect();
        let read = |mut spaces: AddressSpaces| {
            let (pid, time_ns) = (words[0].parse().unwrap(), words[1].replace(['.', ':'], ""));
            let mut bytes = vec![0; expected.len()];
            spaces.read(pid, time_ns.parse().unwrap(), hex(words[2]), &mut bytes).map(|()| bytes)
        };
        let open = || AddressSpaces::open(session.path("perf.data")).unwrap();
        assert!(!expected.is_empty() && read(open()).unwrap() == expected);

        succeed(&mut session.shell("mkdir -p root$PWD; mv run root$PWD; cp /bin/true run"));
        assert!(matches!(read(open()), Err(ReadError::MissingFile { .. })));
        assert_eq!(read(open().with_sysroot(session.path("root")).unwrap()).unwrap(), expected);
    }
}
