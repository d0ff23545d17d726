#undef _GNU_SOURCE
#include "variant.h"
#include <dlfcn.h>
#include <setjmp.h>

static jmp_buf target;

FRAME void late()
{
    VARIANT("at-exit", SPIN(1000000));
}

FRAME void thrower()
{
    throw 1;
}

FRAME void catcher()
{
    for (int i = 0; i < 100; i++) {
        try {
            thrower();
        } catch (int) {
        }
    }
}

FRAME void jump()
{
    longjmp(target, 1);
}

FRAME void jumper()
{
    for (volatile int i = 0; i < 10000; i = i + 1)
        if (!setjmp(target))
            jump();
}

FRAME void loader()
{
    dlclose(dlopen("./libempty.so", RTLD_NOW));
    CALL(cpu_time());
}

int main(int argc, char **argv)
{
    slice = 2 * SLICE;
    atexit(late);
    VARIANT("throw", catcher());
    VARIANT("longjmp", jumper());
    VARIANT("dlopen", loader());
    return 0;
}
