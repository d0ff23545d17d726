// Calls that a return probe would break or miscount. It fails if one of them misbehaves.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <initializer_list>

#define KEEP __attribute__((noipa))
static volatile long sink;
static jmp_buf escape;
static ucontext_t scheduler, fibers[2];

namespace calls {
KEEP long recursive(int depth) { return depth ? (sink = recursive(depth - 1)) + 1 : 0; }

KEEP void throwing(int turn) {
    if (turn % 4 == 0) throw turn;
}

KEEP int catching(int turn) {
    try {
        throwing(turn);
    } catch (int) {
        return 1;
    }
    return 0;
}

KEEP void jumping(int turn) {
    if (turn % 4 == 0) longjmp(escape, 1);
}

KEEP void yielding(int fiber) { swapcontext(&fibers[fiber], &scheduler), sink += 1; }

KEEP int switching(int turn) {
    switch (turn % 6) {
    case 0: return sink + 3;
    case 1: return sink * 5;
    case 2: return sink ^ 9;
    case 3: return sink >> 1;
    case 4: return sink - turn;
    default: return sink & turn;
    }
}
}  // namespace calls

static void fiber(int own) {
    for (;;) calls::yielding(own);
}

// Kills the process for any system call but the few that it makes.
static bool confine() {
    static sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rt_sigprocmask, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    sock_fprog program = {5, rules};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int main() {
    static char stacks[2][1 << 16];
    static int caught, turn;
    for (turn = 0; turn < 100; turn++) caught += calls::catching(turn);
    if (!confine()) return 2;
    for (turn = 0; turn < 100; turn++)
        if (!setjmp(escape)) calls::jumping(turn);
    for (turn = 0; turn < 100; turn++) calls::switching(turn);
    for (int own : {0, 1}) {
        getcontext(&fibers[own]);
        fibers[own].uc_stack = {stacks[own], 0, sizeof stacks[own]};
        makecontext(&fibers[own], (void (*)())fiber, 1, own);
    }
    for (turn = 0; turn < 102; turn++) swapcontext(&scheduler, &fibers[turn % 2]);
    _exit(caught != 25 || calls::recursive(199) != 199);
}
