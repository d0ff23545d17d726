/* Return addresses carry authentication codes, also across a signal's frame. */
#include "burn.h"
#include <signal.h>

FRAME void leaf(double end)
{
    BURN_UNTIL(end);
}

FRAME void on_signal(int sig)
{
    CALL(leaf(cpu_time() + 0.01));
}

/* Whether the return address that it has saved is signed. A code may be zero by chance. */
FRAME int middle(void)
{
    PAD(200);
    CALL(leaf(cpu_time() + 0.01));
    raise(SIGUSR1);
    return ((void **)__builtin_frame_address(0))[1] != __builtin_return_address(0);
}

FRAME int outer(double end)
{
    int is_signed = 0;
    for (int depth = 16; cpu_time() < end; depth = depth % 256 + 16) {
        char moves_the_stack[depth];
        __asm__ volatile("" : : "r"(moves_the_stack) : "memory");
        is_signed |= middle();
    }
    return is_signed;
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, on_signal);
    REQUIRE(outer(cpu_time() + SECONDS));
    return 0;
}
