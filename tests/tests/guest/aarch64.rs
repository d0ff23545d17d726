//! What only AArch64 has.

use crate::machine::Machine;

const MAIN: &str = "^[^;]+;_start;([^;]+;){1,3}main";

/// The program fails unless its return addresses really are signed.
fn assert_whole_though_signed(program: &str) {
    let folded = Machine::with("aarch64").record(&format!("--no-kernel -- ./{program} 1"));
    folded.at_least(20.0, &format!("{MAIN};outer;middle;leaf"));
    folded.at_least(20.0, &format!("{MAIN};outer;middle;.*;[^;]*sigreturn;on_signal;leaf"));
    folded.only(";leaf").at_least(99.0, &format!("{MAIN};outer;middle;"));
    folded.at_most(0.0, r";\$[xd]");
}

#[test]
fn pointer_authentication() {
    assert_whole_though_signed("signed");
}

#[test]
fn pointer_authentication_with_the_b_key_and_in_leaves() {
    assert_whole_though_signed("signed-b");
}

#[test]
fn pointer_authentication_without_unwind_tables() {
    assert_whole_though_signed("no-tables");
}

#[test]
fn the_link_register_is_followed_in_leaves_and_prologues() {
    let folded = Machine::with("aarch64").record("--no-kernel -- ./prologues 1");
    assert!(folded.only(";leaf$").total() + folded.only(";small$").total() > 10, "{folded}");
    folded.only(";(large|small|leaf)").at_least(100.0, &format!("{MAIN};large(;small(;leaf)?)?$"));
}

#[test]
fn go_frames_of_each_kind() {
    let folded = Machine::with("aarch64").record("--no-kernel -- ./go-kinds 3");
    let main = r"^[^;]+;runtime\.goexit;runtime\.main;main\.main;main\.";
    folded.at_least(1.0, &format!(r"{main}large;main\.leaf"));
    folded.at_least(2.0, &format!(r"{main}clock;time\.Now;.*runtime\.nanotime1"));
    folded.at_least(0.2, &format!(r"{main}.*;runtime\.systemstack;"));
    folded.at_most(3.0, r"\[truncated\];");
}

#[test]
fn a_32_bit_process_gets_marked_stacks_and_a_note() {
    let machine = Machine::with("aarch64");
    let (folded, warnings) = machine.record_script("--no-kernel", "exec ./arm32 1");
    folded.only("^arm32;").at_least(100.0, r"^arm32;\[truncated\]$");
    assert!(machine.info()["truncated"]["unsupported"].as_u64() > Some(30));
    assert!(warnings.len() == 1 && warnings[0].contains("32-bit"), "{warnings:#?}");
}
