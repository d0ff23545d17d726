/* usage: run SECONDS HZ THREADS
   Each thread repeats a loop HZ times a second, and sleeps for 20% of each turn in `short_nap` and
   for 80% in `long_nap`. It prints the percentage of the time that it measured in `short_nap`. */
#include "burn.h"
#include <pthread.h>
#include <sys/prctl.h>

static double seconds, hz, start;
static _Atomic long in_short, in_long;

INLINE void sleep_until(double time)
{
    struct timespec until = {time, (time - (long)time) * 1e9};
    CALL(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL));
}

FRAME void short_nap(double until) { sleep_until(until); }
FRAME void long_nap(double until) { sleep_until(until); }

static void *repeat(void *unused)
{
    for (int turn = (now() - start) * hz + 1; turn < seconds * hz; turn++) {
        double first = now();
        short_nap(start + (turn + 0.2) / hz);
        double second = now();
        long_nap(start + (turn + 1.0) / hz);
        in_short += (long)((second - first) * 1e9);
        in_long += (long)((now() - second) * 1e9);
    }
    return unused;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    seconds = SECONDS, hz = atof(argv[2]), start = now();
    prctl(PR_SET_TIMERSLACK, 1);
    pthread_t threads[atoi(argv[3])];
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        REQUIRE(pthread_create(threads + i, NULL, repeat, NULL) == 0);
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_join(threads[i], NULL);
    printf("%.2f\n", 100.0 * in_short / (in_short + in_long));
    return 0;
}
