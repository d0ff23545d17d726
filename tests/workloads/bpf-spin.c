/* run NAME SECONDS: burns CPU in a BPF program of that name. Makes the file NAME once it is loaded. */
#include "burn.h"
#include <linux/bpf.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LEN = 2000 };

int main(int argc, char **argv)
{
    static struct bpf_insn code[LEN] = {{.code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = BPF_REG_1}};
    for (int i = 1; i < LEN - 1; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_X};
    code[LEN - 1].code = BPF_JMP | BPF_EXIT;

    static union bpf_attr load, test;
    REQUIRE(argc == 3);
    /* Linux 5.10 counts all of root's programs and maps against this. */
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insn_cnt = LEN;
    load.insns = (unsigned long)code;
    load.license = (unsigned long)"MIT";
    strncpy(load.prog_name, argv[1], sizeof load.prog_name - 1);
    int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    REQUIRE(program >= 0);
    REQUIRE(fopen(argv[1], "w"));

    static char packet[64];
    test.test.prog_fd = program;
    test.test.data_in = (unsigned long)packet;
    test.test.data_size_in = sizeof packet;
    test.test.repeat = 5000;
    for (double end = cpu_time() + atof(argv[2]); cpu_time() < end; test.test.data_size_out = 0)
        REQUIRE(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &test, sizeof test) == 0);
    return 0;
}
