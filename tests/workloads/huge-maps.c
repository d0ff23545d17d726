/* usage: run PROCESSES MEGABYTES [scattered]
   Each process has a perf map of that size in /tmp, and now and then runs the one function in it that
   exists. The maps are links to one file. It makes the file `ready` when all are there. */
#include "burn.h"
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE 256

__attribute__((noipa, optimize("no-omit-frame-pointer"))) static void model(void (*back)(void))
{
    CALL(back());
}

FRAME static void called_back(void) { SPIN(500000); }

static void write_map(void *code, long bytes, int is_scattered)
{
    FILE *map = fopen("/tmp/shared.map", "w");
    REQUIRE(map);
    /* Scattered lines lie on both sides of the code, and never on it. */
    unsigned long base = (unsigned long)code - (1ul << 36);
    for (long line = 0, written = 0, is_listed = 0; written < bytes; line++) {
        unsigned long address = base + 512 * (is_scattered ? random() % (1 << 28) : line);
        if (address != (unsigned long)code)
            written += fprintf(map, "%lx 1c0 JS:*filler%ld /srv/app/lib/module.js:1:1\n", address, line);
        if (written >= bytes / 2 && !is_listed++)
            fprintf(map, "%p %x generated\n", code, SIZE);
    }
    REQUIRE(fclose(map) == 0);
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 3);
    char *code = mmap(NULL, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(code != MAP_FAILED);
    memcpy(code, (void *)model, SIZE);
    __builtin___clear_cache(code, code + SIZE);
    write_map(code, atol(argv[2]) << 20, argc > 3);

    int processes = atoi(argv[1]), is_first = 1;
    for (int i = 0; i < processes && is_first; i++) {
        char path[64];
        pid_t pid = i == 0 ? getpid() : fork();
        snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
        is_first = pid != 0;
        REQUIRE(!is_first || link("/tmp/shared.map", path) == 0);
    }
    /* A map that is older than its process would be ignored. */
    if (is_first) {
        REQUIRE(utimensat(AT_FDCWD, "/tmp/shared.map", NULL, 0) == 0);
        READY();
    }
    for (;;) {
        ((typeof(model) *)code)(called_back);
        usleep(1000 * processes);
    }
}
