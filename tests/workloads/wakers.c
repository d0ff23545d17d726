/* usage: run kinds | shares ROUNDS MICROSECONDS | stall WAITS | ping-pong SECONDS

   kinds      The main thread waits 20 times each for a timer, a pipe, a semaphore, a loopback socket and
              a child's line. It prints the semaphore's address.
   shares     Four threads take turns at a mutex. `culprit` holds it for 12 times MICROSECONDS, and each
              `decoy` for one. It prints the culprit's percentage of the time that others waited for a holder.
   stall      The main thread waits for 50 µs WAITS times, and at the same place once for 200 ms. It prints
              when that began, in microseconds since 1970, and its length.
   ping-pong  Two threads wake each other through pipes. `count` in the current folder counts the rounds. */
#include "burn.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_t start(void *(*run)(void *), long argument)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, run, (void *)argument));
    return thread;
}

static void put(int file) { REQUIRE(write(file, "x", 1) == 1); }
static void get(int file) { REQUIRE(read(file, &(char){0}, 1) == 1); }

enum { TIMES = 20 };
static int pipes[2][2], sockets[2];
static sem_t turn;

/* Returns a while after the main thread has gone to sleep. */
static void await_sleep(pid_t pid)
{
    char path[64], state = 0;
    sprintf(path, "/proc/%d/task/%d/stat", pid, pid);
    while (usleep(2000), state != 'S') {
        FILE *stat = fopen(path, "r");
        REQUIRE(stat && fscanf(stat, "%*d %*s %c", &state) == 1);
        fclose(stat);
    }
}

FRAME void napping(void) { CALL(usleep(2000)); }
FRAME void reading(void) { CALL(get(pipes[0][0])); }
FRAME void writing(void) { CALL(put(pipes[0][1])); }
FRAME void taking(void) { CALL(sem_wait(&turn)); }
FRAME void posting(void) { CALL(sem_post(&turn)); }
FRAME void receiving(void) { CALL(get(sockets[0])); }
FRAME void sending(void) { CALL(put(sockets[1])); }
FRAME void listening(void) { CALL(get(pipes[1][0])); }
FRAME void telling(void) { CALL(put(pipes[1][1])); }

static void *helper(void *unused)
{
    prctl(PR_SET_NAME, "helper");
    void (*wakers[])(void) = {writing, posting, sending};
    for (int i = 0; i < 3 * TIMES; i++) {
        await_sleep(getpid());
        wakers[i / TIMES]();
    }
    return unused;
}

static void connect_sockets(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *place = (struct sockaddr *)&address;
    for (int i = 0; i < 2; i++)
        sockets[i] = socket(AF_INET, SOCK_DGRAM, 0);
    /* A test's machine may have no loopback. */
    if (bind(sockets[0], place, sizeof address) ||
        getsockname(sockets[0], place, &(socklen_t){sizeof address}) ||
        connect(sockets[1], place, sizeof address))
        REQUIRE(!socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
}

static void kinds(void)
{
    connect_sockets();
    for (int i = 0; i < TIMES; i++)
        napping();
    pthread_t thread = start(helper, 0);
    void (*waits[])(void) = {reading, taking, receiving};
    for (int i = 0; i < 3 * TIMES; i++)
        waits[i / TIMES]();
    pthread_join(thread, NULL);
    pid_t child = fork();
    if (!child)
        prctl(PR_SET_NAME, "child");
    for (int i = 0; i < TIMES; i++)
        if (child)
            listening();
        else
            await_sleep(getppid()), telling();
    if (child)
        printf("%p\n", (void *)&turn);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long rounds, hold_us;
/* By thread: since when it has wanted the lock, or 0. */
static volatile double wanted[4];
static double caused[2];

INLINE void hold(long thread, long microseconds)
{
    wanted[thread] = now();
    pthread_mutex_lock(&lock);
    wanted[thread] = 0;
    double begin = now();
    usleep(microseconds);
    double end = now();
    for (int other = 0; other < 4; other++) {
        double since = wanted[other];
        if (since && since < end)
            caused[thread == 0] += end - (since > begin ? since : begin);
    }
    rounds -= thread == 0;
    CALL(pthread_mutex_unlock(&lock));
}

FRAME void culprit(void) { hold(0, 12 * hold_us); }
FRAME void decoy(long thread) { hold(thread, hold_us); }

static void *contend(void *thread)
{
    while (rounds > 0) {
        thread ? decoy((long)thread) : culprit();
        /* Or it would take the lock again before the one that it woke. */
        usleep(hold_us);
    }
    return NULL;
}

static void shares(void)
{
    pthread_t threads[4];
    for (long i = 0; i < 4; i++)
        threads[i] = start(contend, i);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    printf("%.1f\n", 100 * caused[1] / (caused[0] + caused[1]));
}

FRAME void prompt(void) { usleep(50); CALL(posting()); }
FRAME void tardy(void) { usleep(200000); CALL(posting()); }

static sem_t asked;

static void *answer(void *waits)
{
    prctl(PR_SET_NAME, "helper");
    for (long i = 0; i <= (long)waits; i++) {
        sem_wait(&asked);
        if (i == (long)waits * 2 / 3)
            await_sleep(getpid()), tardy();
        else
            prompt();
    }
    return NULL;
}

static void stall(long waits)
{
    sem_init(&asked, 0, 0);
    pthread_t thread = start(answer, waits);
    for (long i = 0; i <= waits; i++) {
        struct timespec day;
        clock_gettime(CLOCK_REALTIME, &day);
        double begin = now();
        sem_post(&asked);
        taking();
        if (i == waits * 2 / 3)
            printf("%ld %.0f\n", day.tv_sec * 1000000 + day.tv_nsec / 1000, (now() - begin) * 1e6);
    }
    pthread_join(thread, NULL);
}

static void *pong(void *unused)
{
    for (;;)
        reading(), telling();
    return unused;
}

static void ping(double seconds)
{
    int file = open("count", O_RDWR | O_CREAT, 0644);
    REQUIRE(!ftruncate(file, 8));
    volatile long *count = mmap(NULL, 8, PROT_WRITE, MAP_SHARED, file, 0);
    start(pong, 0);
    READY();
    for (double end = now() + seconds; now() < end; ++*count)
        writing(), listening();
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1 && !pipe(pipes[0]) && !pipe(pipes[1]) && !sem_init(&turn, 0, 0));
    prctl(PR_SET_TIMERSLACK, 1);
    if (!strcmp(argv[1], "kinds"))
        kinds();
    else if (!strcmp(argv[1], "shares") && argc == 4)
        rounds = atol(argv[2]), hold_us = atol(argv[3]), shares();
    else if (!strcmp(argv[1], "stall") && argc == 3)
        stall(atol(argv[2]));
    else if (!strcmp(argv[1], "ping-pong") && argc == 3)
        ping(atof(argv[2]));
    else
        REQUIRE(!"usage");
    return 0;
}
