#include "variant.h"
#include <alloca.h>
#include <string.h>

void popped_return(void), kept_return(void), loaded_base(void), red_zone(void);

FRAME void leaf(void)
{
    SPIN(1000000);
}

FRAME void growing(void (*callee)(void), int turns)
{
    for (int i = 1; i <= turns; i++) {
        char *buffer = alloca(100 * i);
        __asm__ volatile("" : : "r"(buffer) : "memory");
        CALL(callee());
    }
}

FRAME void realigned(void)
{
    _Alignas(4096) PAD(64);
    CALL(growing(leaf, 3));
}

__attribute__((cold)) FRAME void rare(void)
{
    CALL(leaf());
}

FRAME void split(int is_rare)
{
    PAD(72);
    if (is_rare) {
        CALL(rare());
        CALL(rare());
    }
    CALL(cpu_time());
}

FRAME void huge(int is_touched)
{
    PAD(600000);
    if (is_touched)
        memset(pad, 1, sizeof pad);
    for (int i = 0; i < 20; i++)
        CALL(leaf());
}

FRAME void recurse(int depth)
{
    PAD(1000);
    if (depth > 1)
        CALL(recurse(depth - 1));
    else
        for (int i = 0; i < 20; i++)
            CALL(leaf());
}

FRAME void *huge_thread(void *unused)
{
    REPEAT(huge(0));
    return unused;
}

FRAME void *deep_thread(void *unused)
{
    REPEAT(recurse(700));
    return unused;
}

int main(int argc, char **argv)
{
    slice = SLICE;
    VARIANT("popped", popped_return());
    VARIANT("kept", kept_return());
    VARIANT("loaded", loaded_base());
    VARIANT("red-zone", growing(red_zone, 3));
    VARIANT("realigned", realigned());
    VARIANT("cold", split(1));
    VARIANT("absent", huge(0));
    VARIANT("huge", huge(1));
    VARIANT("deep", recurse(700));
    THREAD_VARIANT("huge-thread", huge_thread, NULL);
    THREAD_VARIANT("deep-thread", deep_thread, NULL);
    return 0;
}
