#include "variant.h"

void tiny(void);

FRAME void caller(void)
{
    PAD(88);
#ifdef TAKE_ADDRESS
    __asm__ volatile("" : : "r"(tiny));
#endif
    for (int i = 0; i < 20000; i++)
        tiny();
}

int main(int argc, char **argv)
{
    slice = 2 * SLICE;
    REPEAT(caller());
    return 0;
}
