//! Code that the kernel has generated.

use std::fs;

use stackpulse_tests::{Running, Session, addresses, lines, succeed, wait_until};

/// Sends datagrams to itself through a long BPF filter.
const PROGRAM: &str = r#"
#include <linux/bpf.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <fcntl.h>
#include <unistd.h>
int main(void) {
    static struct bpf_insn code[2000] = {{BPF_LDX | BPF_MEM | BPF_W, 0, 1}};
    for (int i = 1; i < 1999; i++) code[i] = (struct bpf_insn){BPF_ALU | BPF_MUL | BPF_K, .imm = 3};
    code[1999].code = BPF_JMP | BPF_EXIT;
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .prog_name = "slow"};
    load.insn_cnt = 2000, load.insns = (long)code, load.license = (long)"MIT";
    int pair[2], filter = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
    if (setsockopt(pair[1], SOL_SOCKET, SO_ATTACH_BPF, &filter, sizeof filter)) return 1;
    creat("ready", 0600);
    for (char byte; write(pair[0], "x", 1) == 1 && read(pair[1], &byte, 1) == 1;) {}
}"#;

#[test]
fn a_bpf_program_is_an_image_whether_it_came_before_the_recording_or_during_it() {
    let session = Session::empty();
    fs::write(session.path("main.c"), PROGRAM).unwrap();
    succeed(&mut session.tool("gcc -O2 main.c -o run"));
    let check = |target: &str| {
        session.run(&format!("-F 999 -d 1s {target}"));
        session.run("export -o cpu.pb.gz");
        let mut all = lines::of_pprof(&session.path("cpu.pb.gz"));
        all.retain(|location| location.image.ends_with("_slow]"));
        assert!(!all.is_empty(), "{}", session.folded());
        addresses::assert_none_in_spool(&session, "stackpulse.spool");
        for location in all {
            // No instruction of it takes more than 8 bytes.
            assert!(location.address < 2000 * 8, "{location:x?}");
            assert_eq!(location.lines, [format!("{} :0", location.image.trim_matches(['[', ']']))]);
        }
    };
    let target = Running::start(&mut session.tool("./run"));
    wait_until("the filter is attached", || session.path("ready").exists());
    check(&format!("--pid {}", target.pid()));
    drop(target);
    check("-- ./run");
}
