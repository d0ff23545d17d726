/* usage: run SECONDS MICROSECONDS
   The thread `worker` works, sleeps, waits for a mutex and reads a pipe in turn, each for about
   MICROSECONDS. Two sleeps of different lengths have the same stack pointer. It prints the time
   that it measured in each function, and its lifetime, in microseconds. */
#include "burn.h"
#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t wanted, held;
static int pipe_ends[2];
static long unit;
static double seconds;

FRAME void working(void)
{
    for (double end = now() + 2 * unit / 1e6; now() < end;)
        SPIN(200);
}

FRAME void napping(void) { CALL(usleep(unit)); }
FRAME void sleeping(void) { CALL(usleep(3 * unit)); }

FRAME void locking(void)
{
    sem_post(&wanted);
    sem_wait(&held);
    pthread_mutex_lock(&mutex);
    CALL(pthread_mutex_unlock(&mutex));
}

FRAME void reading(void)
{
    char byte;
    REQUIRE(read(pipe_ends[0], &byte, 1) == 1);
}

static void *help(void *unused)
{
    prctl(PR_SET_NAME, "helper");
    for (;;) {
        sem_wait(&wanted);
        pthread_mutex_lock(&mutex);
        sem_post(&held);
        usleep(unit);
        pthread_mutex_unlock(&mutex);
        usleep(2 * unit);
        REQUIRE(write(pipe_ends[1], "", 1) == 1);
    }
    return unused;
}

static void *work(void *unused)
{
    static void (*const steps[])(void) = {working, napping, sleeping, locking, reading};
    static const char *const names[] = {"working", "napping", "sleeping", "locking", "reading"};
    double spent[5] = {0}, start = now(), last = start;
    prctl(PR_SET_NAME, "worker");
    while (last < start + seconds)
        for (int i = 0; i < 5; i++) {
            double before = last;
            steps[i]();
            spent[i] += (last = now()) - before;
        }
    for (int i = 0; i < 5; i++)
        printf("%s %.0f\n", names[i], spent[i] * 1e6);
    printf("lifetime %.0f\n", (last - start) * 1e6);
    return unused;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3 && pipe(pipe_ends) == 0);
    seconds = SECONDS, unit = atol(argv[2]);
    prctl(PR_SET_TIMERSLACK, 1);
    /* Waits for a CPU that others hold would be few and long, and so far harder to estimate. */
    REQUIRE(setpriority(PRIO_PROCESS, 0, -20) == 0);
    sem_init(&wanted, 0, 0), sem_init(&held, 0, 0);
    pthread_t helper, worker;
    pthread_create(&helper, NULL, help, NULL);
    pthread_create(&worker, NULL, work, NULL);
    return pthread_join(worker, NULL);
}
