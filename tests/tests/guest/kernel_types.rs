//! A kernel without BTF, which here is one whose BTF is covered. It gets the legacy object.

use std::fs;

use crate::machine::Machine;

/// Returns the BTF, which it leaves in the file `types`.
fn hide_types(machine: &mut Machine) -> Vec<u8> {
    let types = fs::read("/sys/kernel/btf/vmlinux").unwrap();
    machine.sh("cat /sys/kernel/btf/vmlinux >types");
    machine.cover("/sys/kernel/btf");
    types
}

#[test]
fn a_file_stands_in_for_the_kernels_btf() {
    let mut machine = Machine::with("syscall");
    hide_types(&mut machine);
    let (folded, warnings) = machine.record_script("--capture bpf --btf types", "exec ./run 0.5");
    assert!(warnings.is_empty(), "{warnings:#?}");
    folded.only(r";drain;.*_\[k\]").at_least(80.0, r";main;.*;ksys_read_\[k\];vfs_read_\[k\]");

    let refusal = machine.sh("! $SP --btf types --mode wall -- ./run 0 2>&1");
    assert!(refusal.contains("need a kernel that has BTF built in"), "{refusal}");
    let refusal = machine.sh("! $SP --btf types --max-stack 3M -- ./run 0 2>&1");
    assert!(refusal.contains("lower --max-stack"), "{refusal}");
}

#[test]
fn missing_damaged_and_foreign_types_are_told_apart() {
    let mut machine = Machine::with("syscall");
    let mut types = hide_types(&mut machine);
    // Another build has its members in other places. Here two of `mm_struct` trade their names.
    let [stack, other] = ["\0start_stack\0", "\0map_count\0"]
        .map(|name| types.windows(name.len()).position(|it| it == name.as_bytes()).unwrap() + 1);
    let word = |at: usize| u32::from_le_bytes(types[at..at + 4].try_into().unwrap()) as usize;
    let (start, strings) = (word(4), word(4) + word(16));
    let [stack, other] = [stack, other].map(|at| ((at - strings) as u32).to_le_bytes());
    for word in types[start..strings].as_chunks_mut::<4>().0 {
        if [stack, other].contains(word) {
            *word = if *word == stack { other } else { stack };
        }
    }
    fs::write("/tmp/foreign.btf", types).unwrap();

    for (flags, expected) in [
        ("--capture bpf", "name a BTF file of this kernel with --btf"),
        ("--btf /etc/passwd", "/etc/passwd: its format is unknown"),
        ("--btf /tmp/foreign.btf", "/tmp/foreign.btf has the types of another kernel"),
    ] {
        let refusal = machine.sh(&format!("! $SP {flags} -- ./run 0 2>&1"));
        assert!(refusal.contains(expected), "{refusal}");
    }
}
