// Prints what any process loses to the kernel: the share of its time that interrupts take, and the
// seconds for one wait with its wake-up. Run it on one CPU.
#include "burn.h"
#include <pthread.h>
#include <unistd.h>

enum { BATCHES = 41, ROUNDS = 100 };
static int there[2], back[2];

// A shorter gap is a miss in a cache, and a longer one is another thread's turn.
static double interrupted_share(void)
{
    double lost = 0, had = 0;
    for (double last = now(), next; had < 0.1; last = next) {
        double gap = (next = now()) - last;
        if (gap < 50e-6) had += gap, lost += gap > 0.5e-6 ? gap : 0;
    }
    return lost / had;
}

static void *echo(void *unused)
{
    for (char byte;;) REQUIRE(read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1);
}

static int ascending(const void *one, const void *other)
{
    return (*(double *)one > *(double *)other) - (*(double *)one < *(double *)other);
}

static double seconds_for_a_wait(void)
{
    pthread_t thread;
    REQUIRE(pipe(there) == 0 && pipe(back) == 0 && pthread_create(&thread, NULL, echo, NULL) == 0);
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now();
        char byte = 0;
        for (int round = 0; round < ROUNDS; round++)
            REQUIRE(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
        times[batch] = (now() - start) / (2 * ROUNDS);
    }
    qsort(times, BATCHES, sizeof *times, ascending);
    return times[BATCHES / 2];
}

int main(void)
{
    double share = interrupted_share();
    printf("%g %g\n", share, seconds_for_a_wait());
}
