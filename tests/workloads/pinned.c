/* The thread `left` works and naps on CPU 0, and `right` on CPU 1. It prints their ids. */
#include "burn.h"
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_barrier_t all_pinned;
static pid_t tids[2];

FRAME void *work(void *index)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((long)index, &cpus);
    REQUIRE(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    prctl(PR_SET_NAME, index ? "right" : "left");
    tids[(long)index] = gettid();
    pthread_barrier_wait(&all_pinned);
    for (;;) {
        SPIN(4000000);
        usleep(10000);
    }
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&all_pinned, NULL, 3);
    for (long index = 0; index < 2; index++)
        REQUIRE(pthread_create(&thread, NULL, work, (void *)index) == 0);
    pthread_barrier_wait(&all_pinned);
    printf("%d %d\n", tids[0], tids[1]);
    fflush(stdout);
    return pause();
}
