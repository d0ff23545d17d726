/* run local|absent: calls functions that only the preloaded library lets it find. With `local`, two
 * allocators from `dlopen` have some of them. With `absent`, those come too late. */
#include "burn.h"
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum { ALIGNED_256 = 8, ZEROED = 0x40 };

#define CALL_NAMED(name, ...) ((char *(*)())dlsym(RTLD_DEFAULT, name))(__VA_ARGS__)

static int *load(const char *path) { return dlsym(dlopen(path, RTLD_NOW | RTLD_LOCAL), "live"); }

static const char *PAIRS[][2] = {
    {"_Znwm", "_ZdlPvm"},          {"_Znam", "_ZdaPvm"},           {"mallocx", "sdallocx"},
    {"mi_malloc", "mi_free_size"}, {"tc_malloc", "tc_free_sized"}, {"malloc", "free_sized"},
};
enum { COUNT = sizeof PAIRS / sizeof *PAIRS };

FRAME static void fallbacks(void)
{
    /* So that a block is not zero by luck. */
    char *volatile dirty = malloc(8192);
    CALL(memset(dirty, 1, 8192));
    free(dirty);
    char *block = CALL_NAMED("mallocx", 1000l, ALIGNED_256 | ZEROED);
    REQUIRE(block && (uintptr_t)block % 256 == 0 && !memchr(block, 1, 1000));
    block[999] = 7;
    REQUIRE((block = CALL_NAMED("rallocx", block, 2000l, 0)) && block[999] == 7);
    CALL_NAMED("dallocx", block, 0);
    block = CALL_NAMED("_ZnamSt11align_val_t", 1000l, 256l);
    REQUIRE(block && (uintptr_t)block % 256 == 0);
    CALL_NAMED("_ZdaPvmSt11align_val_t", block, 1000l, 256l);

    REQUIRE(CALL_NAMED("mi_zalloc", 3000000l));
    REQUIRE(block = CALL_NAMED("tc_calloc", 2l, 1000000l));
    CALL_NAMED("tc_free", block);
}

int main(int argc, char **argv)
{
    int is_local = argc > 1 && !strcmp(argv[1], "local");
    if (is_local) load("./libplain.so"), load("./libsized.so");
    else fallbacks();
    char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++) REQUIRE(blocks[i] = CALL_NAMED(PAIRS[i][0], 64l, 0));
    int *plain = load("./libplain.so"), *sized = load("./libsized.so");
    printf("%d %d, ", *plain, *sized);
    for (int i = 0; i < COUNT; i++) CALL_NAMED(PAIRS[i][1], blocks[i], 64l, 0);
    printf("%d %d", *plain, *sized);
    return 0;
}
