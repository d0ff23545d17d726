#include "variant.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child's slice is a twelfth of this. */
static char *const arguments[] = {"child", "0.06", NULL};

FRAME void *work(void *unused)
{
    for (double end = cpu_time() + 0.005; cpu_time() < end;)
        SPIN(200000);
    return unused;
}

static void reap(pid_t pid)
{
    int status;
    REQUIRE(waitpid(pid, &status, 0) == pid && status == 0);
}

FRAME void forked(void)
{
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_NAME, "forked");
        CALL(work(NULL));
        _exit(0);
    }
    reap(pid);
}

FRAME void spawned(const char *path)
{
    pid_t pid;
    REQUIRE(posix_spawn(&pid, path, NULL, NULL, arguments, NULL) == 0);
    reap(pid);
}

static int copy_child(int to)
{
    int from = open("child", O_RDONLY);
    REQUIRE(from >= 0 && to >= 0 && sendfile(to, from, NULL, 1 << 30) > 0 && close(from) == 0);
    return to;
}

FRAME void *exec_from_thread(void *unused)
{
    execv("threaded", arguments);
    return unused;
}

int main(int argc, char **argv)
{
    REQUIRE(symlink("child", "threaded") == 0 && symlink("/proc/self/fd/9", "memory") == 0);
    REQUIRE(dup2(copy_child(memfd_create("odd;name\n", 0)), 9) == 9);
    for (int i = 0; i < 20 * SECONDS; i++) {
        THREAD_VARIANT("thread", work, NULL);
        forked();
        spawned("./child");
        spawned("./memory");
        close(copy_child(open("fleeting", O_CREAT | O_WRONLY, 0700)));
        spawned("./fleeting");
        unlink("fleeting");
        pid_t pid = fork();
        if (pid == 0)
            in_thread(exec_from_thread, NULL);
        reap(pid);
    }
    return unlink("threaded") || unlink("memory");
}
