/* Functions that are little but prologue and epilogue, and a leaf that has only the link register. */
#include "burn.h"

FRAME void leaf(void)
{
}

FRAME void small(void)
{
    CALL(leaf());
}

FRAME void large(void)
{
    PAD(70000);
    CALL(small());
}

int main(int argc, char **argv)
{
    for (double end = cpu_time() + SECONDS; cpu_time() < end;)
        for (int i = 0; i < 100000; i++)
            large();
    return 0;
}
