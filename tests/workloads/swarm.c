// Starts short-lived processes at an even pace, and then waits. Every fifth runs a new file that is
// deleted afterwards, and every twentieth runs OTHER.
// usage: swarm SECONDS COUNT OTHER
#include "burn.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

static void run(char *program)
{
    pid_t child;
    int status;
    REQUIRE(posix_spawn(&child, program, NULL, NULL, (char *[]){program, "0", NULL}, environ) == 0);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static char *copy_name(long number)
{
    static char name[32];
    snprintf(name, sizeof name, "./copy-%ld", number);
    return name;
}

// Whether a profiler can open a file that is deleted at once is a race, and the odds change with the
// machine and its load. So most copies outlast their process, and the count of open ones is steady.
static void run_copy(long number)
{
    enum { DELAY = 30, AT_ONCE = 20 };
    char *name = copy_name(number);
    int from = open("/proc/self/exe", O_RDONLY), to = creat(name, 0700);
    REQUIRE(sendfile(to, from, NULL, 1 << 30) > 0 && close(from) == 0 && close(to) == 0);
    run(name);
    if (number % AT_ONCE == 0) REQUIRE(unlink(name) == 0);
    long old = number - DELAY;
    if (old >= 0 && old % AT_ONCE != 0) REQUIRE(unlink(copy_name(old)) == 0);
}

FRAME static void live_briefly(void) { SPIN(300000); }

int main(int argc, char **argv)
{
    if (argc != 4) return live_briefly(), 0;
    double start = now(), seconds = atof(argv[1]);
    long count = atol(argv[2]);
    for (long number = 0; number < count; number++) {
        double early = start + seconds * number / count - now();
        if (early > 0) usleep(early * 1e6);
        if (number % 5 == 0) run_copy(number / 5);
        else run(number % 20 == 1 ? argv[3] : argv[0]);
    }
    REQUIRE(creat("done", 0600) >= 0);
    pause();
}
