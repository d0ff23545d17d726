/* Two threads take two mutexes in opposite orders. A third waits uninterruptibly, in vfork.
   It creates the file `stuck` once each is on its way there. */
#include "burn.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_mutex_t one = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;

FRAME void take(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both);
    CALL(pthread_mutex_lock(second));
}

FRAME void *credit(void *unused)
{
    prctl(PR_SET_NAME, "credit");
    take(&one, &other);
    return unused;
}

FRAME void *debit(void *unused)
{
    prctl(PR_SET_NAME, "debit");
    take(&other, &one);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&thread, NULL, credit, NULL);
    pthread_create(&thread, NULL, debit, NULL);
    /* In glibc, 2 means that a thread has asked for a mutex that is held. */
    while (one.__data.__lock != 2 || other.__data.__lock != 2)
        usleep(1000);
    if (vfork() == 0) {
        creat("stuck", 0600);
        pause();
    }
}
