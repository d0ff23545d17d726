/* One thread sleeps for 1.5 s in `first_nap`, is in `work` for 1 s, and sleeps for 1.5 s in `second_nap`. */
#include "burn.h"
#include <unistd.h>

FRAME void first_nap(void) { CALL(usleep(1500000)); }
FRAME void second_nap(void) { CALL(usleep(1500000)); }

FRAME void work(void)
{
    for (double end = now() + 1; now() < end;)
        SPIN(100000);
}

int main(void)
{
    first_nap();
    work();
    second_nap();
    return 0;
}
