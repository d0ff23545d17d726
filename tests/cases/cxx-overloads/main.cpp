#include "burn.h"

FRAME void burn(double end) { BURN_UNTIL(end); }
FRAME void burn(int) {}

FRAME void encode(double end) { CALL(burn(end)); }
FRAME void encode(const char *, double end) { CALL(burn(end)); }

FRAME void serve(double seconds)
{
    CALL(encode(cpu_time() + 0.75 * seconds));
    CALL(encode("one", cpu_time() + 0.25 * seconds));
}

int main(int argc, char **argv)
{
    CALL(serve(SECONDS));
    return 0;
}
