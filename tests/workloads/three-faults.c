// Burns CPU time under a lock that another thread wants, and leaks, for so many seconds of CPU time.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned long sink;
static char *volatile leaked;

FRAME void burn_cpu(void) {
    for (int round = 0; round < 2000000; round++)
        sink += round;
}

FRAME void leak_block(void) {
    leaked = malloc(16384);
    memset(leaked, 1, 16384);
    sink++;
}

FRAME void hold_lock(void) {
    pthread_mutex_lock(&lock);
    burn_cpu();
    leak_block();
    pthread_mutex_unlock(&lock);
    sink++;
}

FRAME void *want_lock(void *unused) {
    for (;;) {
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
        usleep(200);
    }
    return unused;
}

int main(int count, char **words) {
    double seconds = count > 1 ? atof(words[1]) : 0.3;
    pthread_t other;
    pthread_create(&other, NULL, want_lock, NULL);
    while ((double)clock() / CLOCKS_PER_SEC < seconds) {
        hold_lock();
        usleep(200);
    }
}
