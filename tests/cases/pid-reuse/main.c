#include "variant.h"
#include <errno.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

FRAME void plain(void)
{
    SPIN(1000000);
}

int main(int argc, char **argv)
{
    pid_t pid = 0;
    slice = 0.02;
    for (int i = 0; i < 15 * SECONDS; i++) {
        struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = pid ? (size_t)&pid : 0, .set_tid_size = pid != 0};
        pid_t child = syscall(SYS_clone3, &how, sizeof how);
        if (child == 0 && i % 3 == 2) {
            VARIANT("plain", plain());
            _exit(0);
        }
        if (child == 0)
            return execl(i % 3 ? "blue" : "red", "child", "0.24", NULL);
        /* Some other process may have taken the id. */
        REQUIRE(child > 0 ? waitpid(child, NULL, 0) == child : errno == EEXIST);
        pid = child > 0 ? child : 0;
    }
    return 0;
}
