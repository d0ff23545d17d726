//! A kernel that hides its addresses.

use std::fmt::Write;
use std::fs;

use stackpulse_tests::Folded;

use crate::machine::Machine;

/// The stacks below the case's `read`, and the only warning.
#[track_caller]
fn record_hidden(machine: &mut Machine) -> (Folded, String) {
    machine.sysctl("kernel.kptr_restrict", 2);
    let (folded, mut warnings) = machine.record_script("", "exec ./run 0.5");
    assert!(warnings.len() == 1 && warnings[0].contains("kernel.kptr_restrict"), "{warnings:#?}");
    (folded.only(r";drain;.*_\[k\]"), warnings.remove(0))
}

#[test]
fn debians_stub_of_a_map_gives_plain_offsets() {
    let mut machine = Machine::with("syscall");
    assert!(machine.sh("cat /boot/System.map-*").contains("The real System.map"));
    let (folded, warning) = record_hidden(&mut machine);
    assert!(warning.contains("show as offsets"), "{warning}");
    folded.at_least(100.0, r";drain;([^;\[]+;)*(\[kernel\]\+0x[0-9a-f]{1,7}_\[k\];?)+$");
}

#[test]
fn a_map_is_moved_to_where_the_kernel_runs() {
    // Debian's own map comes in a 300 MB package, which `cargo xtask kernel-lines` uses. The running
    // kernel's list, moved elsewhere, has the same symbols.
    let mut machine = Machine::with("syscall");
    let mut map = String::new();
    for line in
        fs::read_to_string("/proc/kallsyms").unwrap().lines().filter(|it| !it.ends_with(']'))
    {
        let address = u64::from_str_radix(&line[..16], 16).unwrap();
        writeln!(map, "{:016x}{}", address.wrapping_sub(0x60_0000), &line[16..]).unwrap();
    }
    machine.cover("/boot");
    fs::write(format!("/boot/System.map-{}", machine.sh("uname -r").trim()), map).unwrap();
    let (folded, warning) = record_hidden(&mut machine);
    assert!(warning.contains("names come from /boot/System.map-"), "{warning}");
    folded.at_least(80.0, r";ksys_read_\[k\];vfs_read_\[k\]");
}
