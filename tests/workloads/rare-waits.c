/* usage: run MICROSECONDS
   Three times, it waits briefly a thousand times and then once for MICROSECONDS. Both kinds of wait
   have the same stack pointer. It prints the time that it measured in the long ones, in microseconds. */
#include "burn.h"
#include <sys/prctl.h>
#include <unistd.h>

FRAME void briefly(long time) { CALL(usleep(time)); }
FRAME void rarely(long time) { CALL(usleep(time)); }

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    prctl(PR_SET_TIMERSLACK, 1);
    double spent = 0;
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 1000; i++)
            briefly(20);
        double start = now();
        rarely(atol(argv[1]));
        spent += now() - start;
    }
    printf("%.0f\n", spent * 1e6);
    return 0;
}
