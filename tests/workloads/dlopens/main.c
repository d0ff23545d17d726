/* usage: run LIBRARIES SECONDS keep|close
   Loads copies of a library, 5,000 a second at most, and works in each in turn until it has used that
   much CPU time. It makes the file `ready` after the first round. */
#include "burn.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void copy_library(int count)
{
    static char bytes[1 << 18];
    ssize_t len = read(open("lib.so", O_RDONLY), bytes, sizeof bytes);
    for (int i = 0; i < count; i++) {
        char path[64];
        sprintf(path, "lib%d.so", i);
        int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0755);
        REQUIRE(file < 0 || (write(file, bytes, len) == len && close(file) == 0));
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    int count = atoi(argv[1]), keeps = strcmp(argv[3], "keep") == 0;
    void **handles = calloc(count, sizeof *handles);
    copy_library(count);
    double start = now(), end = cpu_time() + atof(argv[2]);
    for (long turn = 0; turn <= count || cpu_time() < end; turn++) {
        char path[64];
        sprintf(path, "./lib%ld.so", turn % count);
        void **handle = &handles[turn % count];
        REQUIRE(*handle || (*handle = dlopen(path, RTLD_NOW)));
        ((void (*)(long))dlsym(*handle, "work"))(keeps && turn > count ? 1000000 : 10000);
        if (!keeps)
            dlclose(*handle), *handle = NULL;
        if (turn == count)
            READY();
        if (now() < start + turn / 5000.0)
            usleep(1000);
    }
}
