/* The chain main;outer;inlined_step;middle;leaf;inlined_spin, for cases that vary only its build. */
#include "variant.h"

INLINE void inlined_spin(void)
{
    SPIN(1000000);
}

FRAME void leaf(double end)
{
    do
        inlined_spin();
    while (cpu_time() < end);
#ifdef NEVER_RETURN
    exit(0);
#endif
}

FRAME static void middle(double end)
{
    PAD(104);
    CALL(leaf(end));
}

INLINE void inlined_step(double end)
{
    CALL(middle(end));
}

FRAME void outer(double end)
{
    PAD(40);
    inlined_step(end);
}

int main(int argc, char **argv)
{
    CALL(outer(cpu_time() + SLICE));
    return 0;
}
