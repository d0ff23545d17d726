#include "variant.h"
#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

FRAME void looping(void)
{
    /* The frame's address is an expression that jumps to itself. */
    __asm__ volatile(".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff");
    SPIN(1000000);
}

FRAME void circular(void)
{
    __asm__ volatile(".cfi_def_cfa rsp, 0; .cfi_same_value rip");
    SPIN(1000000);
}

#define FIVE(text) text text text text text
void endless(void) __asm__("_Z" FIVE(FIVE("CI1")));

FRAME void endless(void)
{
    SPIN(1000000);
}

int main(int argc, char **argv)
{
    slice = SLICE;
    void (*shrinking)(void) = dlsym(dlopen("./libshrink.so", RTLD_NOW), "shrinking");
    struct stat file;
    REQUIRE(shrinking && stat("libshrink.so", &file) == 0);
    VARIANT("looping", looping());
    REQUIRE(truncate("libshrink.so", file.st_size - 2048) == 0);
    VARIANT("shrinking", shrinking());
    VARIANT("circular", circular());
    VARIANT("endless", endless());
    return 0;
}
