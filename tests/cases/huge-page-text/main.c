#include "variant.h"
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE (2ul << 20)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

typedef void function(void);
enum way { PROTECTED, WRITABLE, REMAPPED };

/* The hot functions lie in the middle of a text segment of more than 4 MiB. */
__asm__(".text; .skip 0x200000, 0xcc");
#include "library.c"
__asm__(".text; .skip 0x200000, 0xcc");

/* Puts anonymous memory with the contents of `from` at `start`. */
FRAME void replace(char *start, const char *from, size_t size, enum way way)
{
    char *room = mmap(NULL, size, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    REQUIRE(room != MAP_FAILED);
    memcpy(room, from, size);
    if (way == REMAPPED) {
        REQUIRE(mprotect(room, size, PROT_READ | PROT_EXEC) == 0);
        REQUIRE(mremap(room, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
        return;
    }
    int access = PROT_READ | PROT_WRITE | (way == WRITABLE ? PROT_EXEC : 0);
    REQUIRE(mmap(start, size, access, ANONYMOUS | MAP_FIXED, -1, 0) == start);
    /* Some samples come while the memory is executable and still empty. */
    for (double end = cpu_time() + 0.02; cpu_time() < end;) SPIN(100000);
    memcpy(start, room, size);
    REQUIRE(way == WRITABLE || mprotect(start, size, PROT_READ | PROT_EXEC) == 0);
}

FRAME function *moved(function *code, size_t size, enum way way)
{
    char *start = (char *)((uintptr_t)code & -size);
    replace(start, start, size, way);
    return code;
}

FRAME function *moved_library(const char *path, enum way way)
{
    return moved(dlsym(dlopen(path, RTLD_NOW), "outer"), getpagesize(), way);
}

/* After so many files in a row, the profiler opens the next only when it needs to. */
FRAME const char *after_many_files(const char *path)
{
    for (int count = 0; count < 400; count++) {
        int file = memfd_create("empty", 0);
        REQUIRE(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED);
        close(file);
    }
    return path;
}

/* Other code, at the very address of a function that is gone. */
FRAME function *generated(void)
{
    /* push rbp; mov rbp, rsp; mov ecx, 1000000; dec ecx; jnz; pop rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\xb9\x40\x42\x0f\x00\xff\xc9\x75\xfc\x5d\xc3";
    static char page[4096];
    void *library = dlopen("./libunloaded.so", RTLD_NOW);
    char *gone = dlsym(library, "outer");
    size_t offset = (uintptr_t)gone % sizeof page;
    REQUIRE(dlclose(library) == 0);
    REQUIRE(mmap(gone - offset, sizeof page, PROT_NONE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED);
    memcpy(page + offset, code, sizeof code);
    replace(gone - offset, page, sizeof page, PROTECTED);
    return (function *)gone;
}

int main(int argc, char **argv)
{
    const char *names[] = {"program", "protected", "writable", "remapped", "generated", "late"};
    function *functions[] = {
        moved(outer, HUGE, PROTECTED),
        moved_library("./libprotected.so", PROTECTED),
        moved_library("./libwritable.so", WRITABLE),
        moved_library("./libremapped.so", REMAPPED),
        generated(),
        moved_library(after_many_files("./liblate.so"), PROTECTED),
    };
    READY();
    slice = 0.02;
    for (double end = cpu_time() + SECONDS; cpu_time() < end;)
        for (int index = 0; index < 6; index++) VARIANT(names[index], functions[index]());
    return 0;
}
