/* When it has read a line, maps more code than the kernel can report, and becomes another program. */
#include "burn.h"
#include <sys/mman.h>
#include <unistd.h>

FRAME void afterwards(void)
{
    for (;;)
        SPIN(1000000);
}

int main(int argc, char **argv)
{
    puts(argc > 1 ? "flooded" : "ready");
    fflush(stdout);
    getchar();
    if (argc > 1)
        CALL(afterwards());
    for (int i = 0; i < 100000; i++)
        munmap(mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    return execl(argv[0], argv[0], "again", NULL);
}
