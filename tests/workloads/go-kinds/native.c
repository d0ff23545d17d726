#include "burn.h"
#include <pthread.h>

void goBack(int turns);

FRAME void c_leaf(void)
{
    SPIN(2000000);
}

FRAME void c_outer(int turns)
{
    PAD(200);
    CALL(c_leaf());
    if (turns > 0)
        CALL(goBack(turns - 1));
}

FRAME void *c_worker(void *unused)
{
    for (int i = 0; i < 10; i++)
        CALL(c_outer(1));
    return unused;
}

void c_thread(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, c_worker, NULL) == 0 && pthread_join(thread, NULL) == 0);
}
