#include "burn.h"

FRAME void leaf(double end)
{
    BURN_UNTIL(end);
}

FRAME void one_frame(double end)
{
    PAD(96 << 10);
    CALL(leaf(end));
}

FRAME void other_frame(double end)
{
    PAD(96 << 10);
    CALL(leaf(end));
}

FRAME void second_half(double end)
{
    PAD(56 << 10);
    CALL(leaf(end));
}

FRAME void first_half(double end)
{
    PAD(48 << 10);
    CALL(second_half(end));
}

/* One call site, so that its return address is the same for every job. */
FRAME void serve(void (*job)(double), double end)
{
    PAD(64 << 10);
    CALL(job(end));
}

int main(int argc, char **argv)
{
    void (*volatile jobs[])(double) = {one_frame, other_frame, first_half, one_frame};
    double start = cpu_time();
    for (volatile int i = 0; i < 4; i++)
        CALL(serve(jobs[i], start + SECONDS * (i + 1) / 4));
    return 0;
}
