// Burns CPU at the end of a random path of calls, so that nearly every sample has a new stack.
// usage: wander DEPTH
#include "burn.h"

static void step(int depth);

FRAME static void left(int depth) { CALL(step(depth)); }
FRAME static void right(int depth) { CALL(step(depth)); }
FRAME static void arrive(void) { SPIN(200000); }

FRAME static void step(int depth)
{
    if (depth == 0) CALL(arrive());
    else if (rand() & 1) CALL(left(depth - 1));
    else CALL(right(depth - 1));
}

int main(int argc, char **argv)
{
    for (;;) step(argc > 1 ? atoi(argv[1]) : 0);
}
