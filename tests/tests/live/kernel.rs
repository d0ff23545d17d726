//! Kernel frames.

use std::collections::BTreeMap;
use std::fs;

use stackpulse_tests::{Session, addresses, lines};

#[test]
fn neither_a_new_spool_nor_any_export_of_it_has_an_address_of_the_kernel() {
    let list = fs::read_to_string("/proc/kallsyms").unwrap();
    let code = list.lines().filter(|line| matches!(&line[17..18], "t" | "T"));
    let mut code = code.map(|line| u64::from_str_radix(&line[..16], 16).unwrap());
    assert!(code.all(|address| addresses::KERNEL.contains(&address)), "the search would miss some");

    let session = Session::with("syscall");
    session.record("--no-lines -- ./run 0.3").at_least(10.0, r"_\[k\]");
    addresses::assert_none_in_spool(&session, "stackpulse.spool");
    addresses::assert_none_comes_out(&session, "stackpulse.spool");
}

#[test]
fn a_kernel_frame_is_an_offset_from_the_start_of_the_text() {
    let session = Session::with("syscall");
    session.run("--no-lines -- ./run 0.5");
    session.run("export -o cpu.pb.gz");
    let locations = lines::of_pprof(&session.path("cpu.pb.gz"));
    assert!(locations.iter().all(|it| it.address >> 32 == 0), "{locations:#x?}");

    let (list, mut symbols) = (fs::read_to_string("/proc/kallsyms").unwrap(), BTreeMap::new());
    for line in list.lines() {
        let address = u64::from_str_radix(&line[..16], 16).unwrap();
        symbols.entry(address).or_insert_with(Vec::new).push(&line[19..]);
    }
    let (text, _) = symbols.iter().find(|(_, names)| names.contains(&"_stext")).unwrap();
    let core: Vec<_> = locations.iter().filter(|it| it.image == "[kernel]").collect();
    assert!(core.len() >= 5, "{locations:#x?}");
    for location in core {
        let (_, aliases) = symbols.range(..=text + location.address).next_back().unwrap();
        let is_ours = |name: &&str| {
            location.lines == [format!("{} :0", name.strip_prefix("__pfx_").unwrap_or(name))]
        };
        assert!(aliases.iter().any(is_ours), "{location:x?} is in {aliases:?}");
    }
}
