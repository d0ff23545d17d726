/* Starts as many threads as its argument says, prints a line, and sleeps in all of them. */
#include "burn.h"
#include <pthread.h>
#include <unistd.h>

static void *rest(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    for (int i = 1; i < atoi(argv[1]); i++)
        REQUIRE(pthread_create(&thread, NULL, rest, NULL) == 0);
    puts("ready");
    fflush(stdout);
    return pause();
}
