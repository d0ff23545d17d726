/* Reports its allocations itself, with arguments in memory, in a register and as a constant. */
#include "burn.h"

#define USDT(name, arguments, ...)                                                              \
    __asm__ volatile("990: nop\n.pushsection .note.stapsdt, \"\", \"note\"\n.balign 4\n"        \
                     ".4byte 8, 992f - 991f, 3\n.asciz \"stapsdt\"\n991: .8byte 990b, base, 0\n" \
                     ".asciz \"otel_memory\", \"" #name "\", \"" arguments "\"\n"               \
                     "992: .balign 4\n.popsection" ::__VA_ARGS__)

__attribute__((used, section(".stapsdt.base"))) static const char base;

FRAME static void *reported(int size)
{
    void *volatile block = malloc(size);
    USDT(alloc, "8@%0 -4@%1 8@%2", "m"(block), "r"(size), "n"(1000000));
    return block;
}

int main(void)
{
    for (int i = 0; i < 10; i++) {
        void *block = reported(250000);
        if (i < 3) continue;
        USDT(free, "8@%0", "r"(block));
        free(block);
    }
    return 0;
}
