/* Preloaded into the profiler, it takes BALLAST bytes of memory for as long as the file `ballast` exists. */
#include "burn.h"
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static void *follow(void *unused)
{
    size_t len = atol(getenv("BALLAST"));
    while (access("ballast", F_OK) != 0)
        usleep(10000);
    void *memory = mmap(NULL, len, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    while (access("ballast", F_OK) == 0)
        usleep(10000);
    REQUIRE(munmap(memory, len) == 0);
    return unused;
}

/* The thread must not take the profiler's signals. */
__attribute__((constructor)) static void start(void)
{
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    REQUIRE(pthread_create(&thread, NULL, follow, NULL) == 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
