/* sites BYTES [HUGE_BYTES [wait]]: allocates about BYTES at each site, and prints for each its name,
 * the bytes and the objects that it has allocated, and the bytes that it keeps. */
#include "burn.h"
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static size_t bytes;

/* A block starts with the address of the one before it. */
static void **push(void **list, void **block)
{
    REQUIRE(block);
    *block = list;
    return block;
}

static void *free_all(void *list)
{
    for (void **block = list; block; block = list) {
        list = *block;
        free(block);
    }
    return NULL;
}

static size_t count_of(size_t size) { return bytes / size > 32 ? bytes / size & ~1ul : 32; }

static void tell(const char *site, size_t allocated, size_t objects, size_t live)
{
    printf("%s %zu %zu %zu\n", site, allocated, objects, live);
    fflush(stdout);
}

/* It keeps the first half of its blocks, and returns them. */
#define SITE(name, size, allocate)                              \
    FRAME static void **name(void)                              \
    {                                                           \
        size_t count = count_of(size);                          \
        void **kept = NULL, *block;                             \
        for (size_t i = 0; i < count; i++) {                    \
            allocate;                                           \
            __asm__ volatile("" : "+r"(block));                 \
            if (i < count / 2) kept = push(kept, block);        \
            else free(block);                                   \
        }                                                       \
        tell(#name, count * size, count, count / 2 * size);     \
        return kept;                                            \
    }

SITE(tiny, 16, block = malloc(16))
SITE(zeroed, 200, block = calloc(10, 20))
SITE(paged, 4096, REQUIRE(!posix_memalign(&block, 4096, 4096)))
SITE(cleared, 70000, block = calloc(7, 10000))
SITE(aligned, 131072, block = aligned_alloc(256, 131072))
SITE(large, 1048576, block = memalign(64, 1048576))

FRAME static void huge(size_t size)
{
    void *volatile block = malloc(size);
    REQUIRE(block);
    tell("huge", size, 1, size);
}

FRAME static void grown(void)
{
    for (int i = 0; i < 32; i++) {
        void *volatile block = NULL;
        block = realloc(block, 100000);
        REQUIRE(block = realloc(block, 300000));
    }
    tell("grown", 32 * 400000, 64, 32 * 300000);
}

FRAME static void **handed_over(void)
{
    void **list = NULL;
    for (int i = 0; i < 32; i++) list = push(list, malloc(100000));
    tell("handed_over", 32 * 100000, 32, 0);
    return list;
}

/* What a program holds is gone when it runs another. */
#define ONCE(name, size, live)                      \
    FRAME static void name(void)                    \
    {                                               \
        void *volatile block = malloc(size);        \
        REQUIRE(block);                             \
        tell(#name, size, 1, live);                 \
    }

ONCE(before_exec, 500000, 0)
ONCE(after_exec, 600000, 0)

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "child")) {
        after_exec();
        return 0;
    }
    bytes = atol(argv[1]);
    if (argc > 3) {
        READY();
        while (access("go", F_OK)) usleep(10000);
    }
    tiny(), zeroed(), paged(), cleared(), aligned(), grown();
    void **inherited = large();

    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, free_all, handed_over()) && !pthread_join(thread, NULL));

    int status;
    if (!fork()) {
        /* The parent still has its own. */
        free_all(inherited);
        before_exec();
        execl(argv[0], argv[0], "child", NULL);
        _exit(1);
    }
    REQUIRE(wait(&status) > 0 && !status);
    huge(argc > 2 ? atol(argv[2]) : 1 << 24);
    return 0;
}
