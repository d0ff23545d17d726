#include "burn.h"
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define THREADS 4

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t log_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t jobs = PTHREAD_COND_INITIALIZER;
static int is_mutex;
static _Atomic int holding;
static _Atomic double asked[THREADS];
static double end, released, caused[THREADS];

#define LOCK(name) (is_mutex ? pthread_mutex_lock(&name##_mutex) : pthread_rwlock_wrlock(&name##_rwlock))
#define UNLOCK(name) (is_mutex ? pthread_mutex_unlock(&name##_mutex) : pthread_rwlock_unlock(&name##_rwlock))

static void hold(long own, int microseconds)
{
    asked[own] = 0;
    usleep(microseconds);
    double time = now();
    for (int other = 0; other < THREADS; other++) {
        double since = asked[other];
        if (since > 0)
            caused[own] += time - (since > released ? since : released);
    }
    released = time;
}

FRAME void rebuild(void)
{
    LOCK(table);
    hold(0, 20000);
    CALL(UNLOCK(table));
}

FRAME void lookup(long own)
{
    LOCK(table);
    hold(own, 1500);
    CALL(UNLOCK(table));
}

FRAME void *work(void *own)
{
    while (now() < end) {
        asked[(long)own] = now();
        own ? lookup((long)own) : rebuild();
        usleep(300);
    }
    return NULL;
}

FRAME void *audit(void *unused)
{
    for (;;)
        usleep(30000);
    return unused;
}

FRAME void *await_job(void *unused)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&own);
    for (;;)
        pthread_cond_wait(&jobs, &own);
    return unused;
}

FRAME void *transfer(void *is_log_first)
{
    is_log_first ? LOCK(log) : LOCK(table);
    for (holding++; holding < 2;)
        usleep(1000);
    holding++;
    is_log_first ? LOCK(table) : LOCK(log);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS], other;
    REQUIRE(argc == 3);
    is_mutex = !strcmp(argv[1], "mutex");
    if (!strcmp(argv[2], "deadlock")) {
        pthread_create(&other, NULL, transfer, NULL);
        pthread_create(&other, NULL, transfer, &other);
        while (holding < 4)
            usleep(1000);
        READY();
        pause();
    }
    end = now() + atof(argv[2]);
    pthread_create(&other, NULL, audit, NULL);
    pthread_create(&other, NULL, await_job, NULL);
    for (long own = 0; own < THREADS; own++)
        pthread_create(&threads[own], NULL, work, (void *)own);
    for (int own = 0; own < THREADS; own++)
        pthread_join(threads[own], NULL);
    printf("%f\n", caused[0] / (caused[0] + caused[1] + caused[2] + caused[3]));
    fflush(stdout);
    getchar();
}
