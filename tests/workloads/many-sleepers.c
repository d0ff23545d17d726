/* usage: run THREADS SLEEPS MICROSECONDS
   Each thread sleeps SLEEPS times and exits. For each, it prints in microseconds the least and the
   most that its lifetime can be: from its first instruction to its last, and from its creation to
   the end of its join. */
#include "burn.h"
#include <pthread.h>
#include <unistd.h>

struct sleeper {
    pthread_t thread;
    pid_t tid;
    double created, lived;
};

static long sleeps, microseconds;

FRAME static void *doze(void *argument)
{
    struct sleeper *own = argument;
    double start = now();
    for (long i = 0; i < sleeps; i++)
        usleep(microseconds);
    own->tid = gettid();
    own->lived = now() - start;
    return NULL;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    int count = atoi(argv[1]);
    sleeps = atol(argv[2]), microseconds = atol(argv[3]);
    struct sleeper *all = calloc(count, sizeof *all);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    for (struct sleeper *it = all; it < all + count; it++) {
        it->created = now();
        REQUIRE(pthread_create(&it->thread, &small, doze, it) == 0);
    }
    for (struct sleeper *it = all; it < all + count; it++) {
        pthread_join(it->thread, NULL);
        printf("%d %.0f %.0f\n", it->tid, it->lived * 1e6, (now() - it->created) * 1e6);
    }
    return 0;
}
