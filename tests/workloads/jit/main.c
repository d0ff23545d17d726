/* A JIT that announces its code in the way that its argument says. The native function that the
   code calls tells what the code's name must be at that time. */
#include "burn.h"
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE 256

typedef void code(void (*back)(void));

static _Alignas(8) char object[1 << 16];
static size_t object_size;

FRAME void in_first(void) { SPIN(1000000); }
FRAME void in_second(void) { SPIN(1000000); }
FRAME void in_third(void) { SPIN(1000000); }

FRAME void run(void *address, void (*back)(void))
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        ((code *)address)(back);
}

/* The test makes a file of a pause's name when the spool has a sample of it, and so all before it. */
FRAME static void first_pause(void)
{
    while (access("first_pause", F_OK) != 0)
        SPIN(1000000);
}

FRAME static void second_pause(void)
{
    while (access("second_pause", F_OK) != 0)
        SPIN(1000000);
}

/* Copies the code of an object file to a new page, and gives its sections their addresses. */
static char *generate(const char *path)
{
    int file = open(path, O_RDONLY), access = PROT_READ | PROT_WRITE | PROT_EXEC;
    object_size = read(file, object, sizeof object);
    char *page = mmap(NULL, 4096, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(file >= 0 && page != MAP_FAILED);
    Elf64_Ehdr *header = (void *)object;
    Elf64_Shdr *sections = (void *)(object + header->e_shoff);
    for (Elf64_Shdr *it = sections; it < sections + header->e_shnum; it++) {
        if (it->sh_flags & SHF_EXECINSTR)
            it->sh_addr = (uintptr_t)memcpy(page, object + it->sh_offset, it->sh_size);
        else if (it->sh_flags & SHF_ALLOC)
            it->sh_addr = (uintptr_t)page + 2048;
    }
    __builtin___clear_cache(page, page + SIZE);
    return page;
}

static FILE *open_map(void)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    REQUIRE(map && setvbuf(map, NULL, _IONBF, 0) == 0 && symlink(path, "perf.map") == 0);
    return map;
}

/* A name in time, a name after its code has run, and a name that a child inherits. */
static void perf_map(void)
{
    char *first = generate("framed.o"), *second = generate("framed.o");
    char *third = generate("framed.o");
    FILE *map = open_map();
    fprintf(map, "%p %x first\nnonsense\n%p %x sec", first, SIZE, second, SIZE);
    run(first, in_first);
    run(second, in_second);
    CALL(second_pause());
    fprintf(map, "ond\n%p %x third\n%p", third, SIZE, first);
    if (fork() == 0)
        run(third, in_third);
    wait(NULL);
}

static void foreign_map(void)
{
    char *first = generate("framed.o");
    FILE *map = open_map();
    REQUIRE(fchown(fileno(map), 65534, 65534) == 0);
    fprintf(map, "%p %x first\n", first, SIZE);
    run(first, in_first);
}

/* Many processes at once, each with a perf map of its own. */
static void crowd(void)
{
    int done[2], hold[2];
    char byte, path[64], *first = generate("framed.o");
    REQUIRE(pipe(done) == 0 && pipe(hold) == 0);
    for (int i = 0; i < 80; i++) {
        if (fork() == 0) {
            snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
            dprintf(creat(path, 0600), "%p %x first\n", first, SIZE);
            while (clock() < CLOCKS_PER_SEC / 100)
                ((code *)first)(in_first);
            close(hold[1]);
            REQUIRE(write(done[1], "", 1) == 1);
            _exit(read(hold[0], &byte, 1));
        }
        REQUIRE(read(done[0], &byte, 1) == 1);
    }
    CALL(first_pause());
    close(hold[1]);
    while (wait(NULL) > 0)
        ;
}

static void record(FILE *dump, uint32_t kind, const uint64_t *words, size_t count, const char *text)
{
    uint64_t size = 16 + 8 * count + strlen(text) + 1, head[] = {size << 32 | kind, now() * 1e9};
    fwrite(head, 8, 2, dump);
    fwrite(words, 8, count, dump);
    fwrite(text, 1, strlen(text) + 1, dump);
    REQUIRE(fflush(dump) == 0);
}

/* Code that moves, and other code in its old place. */
static void jitdump(void)
{
    enum { LOAD, MOVE, LINES };
    char *old = generate("framed.o"), *new = generate("framed.o"), path[64];
    uint64_t from = (uintptr_t)old, to = (uintptr_t)new, header[] = {0x14a695444, 40, 0, 0, 0};
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    FILE *dump = fopen(path, "w+");
    REQUIRE(dump && fwrite(header, 8, 5, dump) == 5);
    REQUIRE(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED);
    record(dump, LINES, (uint64_t[]){from, 1, from, 42}, 4, "/source/first.js");
    record(dump, LOAD, (uint64_t[]){0, from, from, SIZE, 1}, 5, "first");
    record(dump, LOAD, (uint64_t[]){0}, 1, "short");
    run(old, in_first);
    record(dump, MOVE, (uint64_t[]){0, to, from, to, SIZE, 1}, 6, "");
    record(dump, LOAD, (uint64_t[]){0, from, from, SIZE, 2}, 5, "second");
    run(old, in_second);
    run(new, in_third);
}

struct entry {
    struct entry *next, *previous;
    const char *object;
    uint64_t size;
};

volatile struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {1, 0, NULL, NULL};

/* Code without frame pointers, and then the same entry for other code. */
static void gdb(void)
{
    static struct entry entry = {.object = object};
    char *first = generate("bare.o");
    entry.size = object_size;
    __jit_debug_descriptor.first = &entry;
    run(first, in_first);
    CALL(first_pause());
    char *second = generate("bare.o");
    run(second, in_second);
    CALL(second_pause());
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    if (strcmp(argv[1], "perf-map") == 0)
        CALL(perf_map());
    if (strcmp(argv[1], "foreign-map") == 0)
        CALL(foreign_map());
    if (strcmp(argv[1], "crowd") == 0)
        CALL(crowd());
    if (strcmp(argv[1], "jitdump") == 0)
        CALL(jitdump());
    if (strcmp(argv[1], "gdb") == 0)
        CALL(gdb());
    return 0;
}
