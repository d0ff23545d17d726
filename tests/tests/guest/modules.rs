//! Kernel modules. `xtask/vm/fixture` has the module, and says what its files are.

use std::fs;

use stackpulse_tests::lines::{self, Location};

use crate::machine::Machine;

/// Installs modules into an empty tree with `install`, which runs with `$TREE` set, and indexes them.
pub fn installed(install: &str) -> Machine {
    let mut machine = Machine::with("module");
    machine.cover("/lib/modules");
    machine.cover("/usr/lib/debug");
    machine.change(
        &format!("TREE=/lib/modules/$(uname -r)/extra; mkdir -p $TREE; {install}; /sbin/depmod"),
        "grep -o '^spin_[a-z]*' /proc/modules | xargs rmmod",
    );
    machine
}

/// Loads `spin-NAME.ko` for each name. Returns a script that keeps them busy in turn.
fn load(machine: &Machine, names: &str) -> String {
    machine.sh(&format!("for name in {names}; do insmod spin-$name.ko; done"));
    format!("for name in {names}; do echo 300 >/sys/module/spin_$name/parameters/cold; done")
}

/// The addresses that were sampled in a module. There must be some.
#[track_caller]
fn sampled(machine: &Machine, module: &str) -> Vec<Location> {
    let pprof = machine.path("cpu.pb.gz");
    if !pprof.exists() {
        machine.run("export -o cpu.pb.gz");
    }
    let mut all = lines::of_pprof(&pprof);
    all.retain(|location| location.image == format!("[{module}]"));
    assert!(!all.is_empty(), "no sample is in {module}:\n{}", machine.folded());
    all
}

/// Holds for every address in a copy of the fixture, which all have the same code.
#[track_caller]
fn assert_lines_of_addr2line(machine: &Machine, name: &str) {
    let sections = format!("/sys/module/spin_{name}/sections");
    for ours in sampled(machine, &format!("spin_{name}")) {
        let (section, offset) = lines::in_section(sections.as_ref(), ours.address);
        let theirs = fs::read_to_string(machine.path("lines").join(&section)).unwrap();
        let theirs = theirs.replace("spin-fixture.c", &format!("spin-{name}.c"));
        assert_eq!(ours.lines, lines::of_addr2line(&theirs)[&offset], "{section}+{offset:#x}");
    }
}

#[test]
fn every_section_has_the_lines_of_addr2line() {
    let machine = installed("cp spin-fixture.ko.xz $TREE");
    let script = "insmod spin-fixture.ko init_ms=1500; cd /sys/module/spin_fixture/parameters
                  echo 1000 >hot; echo 1000 >cold";
    let (folded, warnings) = machine.record_script("--no-user", script);
    assert_eq!(warnings, [""; 0]);
    for function in ["spin_hot", "spin_cold", "spin_init"] {
        folded.at_least(8.0, &format!(r"_\[k\];{function}_\[k\];outer_\[k\](;inner_\[k\])?$"));
    }
    assert_lines_of_addr2line(&machine, "fixture");
    for function in ["spin_hot", "spin_cold", "spin_init"] {
        // The module's file leaves its calls of the kernel to the loader.
        let text = machine.run(&format!("annotate {function}"));
        assert!(
            text.contains("The hottest loop") && text.contains("↳ outer at spin-fixture.c:"),
            "{text}"
        );
        assert!(text.contains(" <") && !text.contains("Not listed"), "{text}");
    }
    let report = machine.run("report --by address");
    assert!(
        report.lines().any(|row| row.contains("spin_hot+0x") && row.contains("[spin_fixture]")),
        "{report}"
    );
}

#[test]
fn dwarf_is_found_in_every_kind_of_file_and_place() {
    let machine = installed(
        "cp spin-fixture.ko spin-gz.ko.gz spin-zst.ko.zst $TREE
         mkdir -p /usr/lib/debug$TREE $TREE/.debug
         cp spin-tree.bare $TREE/spin-tree.ko; cp spin-tree.debug /usr/lib/debug$TREE/spin-tree.ko
         cp spin-link.linked $TREE/spin-link.ko; cp spin-link.debug $TREE/.debug
         by_id=/usr/lib/debug/.build-id/$(cut -c1-2 spin-id.id); mkdir -p $by_id
         cp spin-id.bare $TREE/spin-id.ko; cp spin-id.debug $by_id/$(cut -c3- spin-id.id).debug",
    );
    // Debian's depmod does not know gzip, so that module is listed in the text index alone.
    machine.sh("echo extra/spin-gz.ko.gz: >/lib/modules/$(uname -r)/modules.dep");
    let names = "fixture gz zst tree link id";
    let (_, warnings) = machine.record_script("--no-user", &load(&machine, names));
    assert_eq!(warnings, [""; 0]);
    names.split(' ').for_each(|name| assert_lines_of_addr2line(&machine, name));
}

#[test]
fn a_damaged_file_costs_only_its_own_lines_and_one_warning() {
    let machine = installed(
        "cp spin-fixture.ko.xz spin-zst.ko.zst $TREE; cp spin-tree.bare $TREE/spin-tree.ko
         cp spin-fixture.ko $TREE/spin-id.ko",
    );
    machine.sh(
        "cd /lib/modules/$(uname -r); truncate -s 14 modules.dep.bin; truncate -s 999 extra/*.zst",
    );
    let (_, warnings) =
        machine.record_script("--no-user", &load(&machine, "fixture zst id tree link"));
    for cause in ["modules.dep.bin is damaged", "spin-zst.ko.zst", "build ID"] {
        assert!(warnings.iter().any(|warning| warning.contains(cause)), "{warnings:#?}");
    }
    assert_eq!(warnings.len(), 3, "{warnings:#?}");
    assert_lines_of_addr2line(&machine, "fixture");
    // Cut, of another build, without DWARF, and not installed.
    for module in ["spin_zst", "spin_id", "spin_tree", "spin_link"] {
        let all = sampled(&machine, module);
        assert!(all.iter().any(|it| it.lines == ["spin_cold :0"]), "{all:#x?}");
        assert!(
            all.iter().all(|it| it.lines == ["spin_cold :0"] || it.lines == ["spin_set :0"]),
            "{all:#x?}"
        );
    }
}

#[test]
fn modules_may_come_and_go() {
    let machine = installed("cp spin-gz.ko spin-id.ko $TREE");
    let script = "for turn in 1 2; do
        insmod spin-gz.ko; echo 500 >/sys/module/spin_gz/parameters/hot; rmmod spin_gz
        insmod spin-id.ko; echo 500 >/sys/module/spin_id/parameters/cold; rmmod spin_id; done";
    let (folded, warnings) = machine.record_script("--no-user", script);
    assert_eq!(warnings, [""; 0]);
    for (module, own, other) in
        [("spin_gz", "spin_hot", "spin_cold"), ("spin_id", "spin_cold", "spin_hot")]
    {
        folded.at_least(15.0, &format!(r";{own}_\[k\];outer_\[k\]"));
        let all = sampled(&machine, module);
        assert!(
            !all.iter().flat_map(|it| &it.lines).any(|line| line.starts_with(other)),
            "{all:#x?}"
        );
    }
}
