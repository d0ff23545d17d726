#include "burn.h"
#include <pthread.h>

static void *nothing(void *unused)
{
    return unused;
}

FRAME void spawn(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, nothing, NULL) == 0);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    for (double end = cpu_time() + SECONDS / 2; cpu_time() < end;) CALL(spawn());
    return 0;
}
